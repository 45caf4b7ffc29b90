package httplimit

import (
	"net/http"

	"github.com/gossiplimit/gossiplimit/node"
)

const (
	problemType   = `{"type":"https://iana.org/assignments/http-problem-types#`
	quotaExceeded = problemType + `quota-exceeded","title":"Too Many Requests","status":429`
	reduced       = problemType + `temporary-reduced-capacity","title":"Service Unavailable","status":503`
)

// Refuse is the default refusal: 429, or 503 if the reason is the service's own,
// with an RFC 9457 problem that names the limits in "violated-policies", hidden ones
// excepted. A function given to [WithRefusal] may call it, say after logging.
func Refuse(w http.ResponseWriter, _ *http.Request, res *node.Result) {
	status, problem := http.StatusTooManyRequests, quotaExceeded
	if res.Reason.Unavailable() {
		status, problem = http.StatusServiceUnavailable, reduced
	}
	b := append(make([]byte, 0, 256), problem...)
	b = append(b, `,"detail":`...)
	b = appendQuoted(b, detail(res))
	b = append(b, `,"violated-policies":[`...)
	for i := range res.Limits {
		if d := &res.Limits[i]; !d.Allowed && !d.Hidden {
			if b[len(b)-1] != '[' {
				b = append(b, ',')
			}
			b = appendQuoted(b, d.Name)
		}
	}
	h := w.Header()
	h.Del("Content-Length")
	h.Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_, _ = w.Write(append(b, "]}\n"...)) // it fails only if the client has gone
}

func detail(res *node.Result) string {
	switch {
	case res.Reason == node.ReasonTooCostly:
		return "The request costs more than the limit ever allows."
	case res.Reason == node.ReasonBlocked:
		return "The client is blocked."
	case res.Reason == node.ReasonBanned:
		return "The client is shut out for a time."
	case res.Reason == node.ReasonShed:
		return "The remaining capacity is kept for more important requests."
	case res.Reason.Unavailable():
		return "The limit cannot be confirmed at the moment."
	case res.Concurrent:
		return "Too many requests are in flight."
	}
	return "The quota is used up."
}
