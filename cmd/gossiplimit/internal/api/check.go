package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

type checkAnswer struct {
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason"`
	// Status is the one that the middleware would refuse with.
	Status     int             `json:"status,omitempty"`
	Limit      string          `json:"limit,omitempty"`
	Remaining  *int64          `json:"remaining,omitempty"`
	RetryAfter float64         `json:"retry_after_seconds,omitempty"`
	Receipt    []byte          `json:"receipt,omitempty"`
	Headers    responseHeaders `json:"headers"`
}

// responseHeaders is a struct, which encodes in a fraction of a map's time.
type responseHeaders struct {
	Policy     string `json:"RateLimit-Policy,omitempty"`
	RateLimit  string `json:"RateLimit,omitempty"`
	Limit      string `json:"X-RateLimit-Limit,omitempty"`
	Remaining  string `json:"X-RateLimit-Remaining,omitempty"`
	Reset      string `json:"X-RateLimit-Reset,omitempty"`
	RetryAfter string `json:"Retry-After,omitempty"`
}

func (h *handler) check(ctx context.Context, body *checkBody) (*checkAnswer, error) {
	var req node.Request
	p := h.node.Policy()
	if err := body.read(p, &req); err != nil {
		return nil, err
	}
	res, err := h.node.Check(ctx, req)
	if err != nil {
		return nil, h.blame(ctx, body, req, err)
	}
	h.audit(p, &req, res)

	answer := &checkAnswer{Allowed: res.Allowed, Reason: res.Reason.String(), Limit: res.Name, Headers: headersOf(res)}
	if res.Name != "" {
		answer.Remaining = new(max(0, res.Remaining))
	}
	if res.Allowed {
		answer.Receipt = res.Receipt()
		return answer, nil
	}
	answer.Status = http.StatusTooManyRequests
	if res.Reason.Unavailable() {
		answer.Status = http.StatusServiceUnavailable
	}
	// It is rounded up, so that a caller who waits this long is admitted.
	answer.RetryAfter = float64((res.RetryAfter + time.Millisecond - 1).Milliseconds()) / 1000
	return answer, nil
}

func headersOf(res *node.Result) responseHeaders {
	h := http.Header{}
	httplimit.SetHeaders(h, res)
	return responseHeaders{
		Policy: h.Get("Ratelimit-Policy"), RateLimit: h.Get("Ratelimit"), RetryAfter: h.Get("Retry-After"),
		Limit: h.Get("X-Ratelimit-Limit"), Remaining: h.Get("X-Ratelimit-Remaining"), Reset: h.Get("X-Ratelimit-Reset"),
	}
}

// blame finds the field behind a check's error, by asking about each limit alone.
func (h *handler) blame(ctx context.Context, body *checkBody, req node.Request, err error) error {
	if !errors.Is(err, node.ErrUnknownLimit) && !errors.Is(err, node.ErrBadTerms) {
		return unavailable(err)
	}
	type suspect struct{ field, limit string }
	var suspects []suspect
	for _, name := range slices.Sorted(maps.Keys(req.Terms)) {
		suspects = append(suspects, suspect{termsField(name), name})
	}
	for _, name := range slices.Sorted(maps.Keys(req.DefaultRates)) {
		suspects = append(suspects, suspect{defaultRateField(name), name})
	}
	for i, name := range body.Limits {
		suspects = append(suspects, suspect{fmt.Sprintf("limits[%d]", i), name})
	}
	for i, name := range body.Also {
		suspects = append(suspects, suspect{fmt.Sprintf("also[%d]", i), name})
	}
	for _, s := range suspects {
		if err := adapter.Try(ctx, h.node, req, s.limit); err != nil {
			return jsonapi.Invalid(s.field, err.Error())
		}
	}
	return err
}

// audit reports a check that meets no limit, or that does not say whom to count.
func (h *handler) audit(p *compiled.Policy, req *node.Request, res *node.Result) {
	if len(res.Limits) == 0 && len(req.Limits)+len(req.Also) == 0 && (req.Path == "" || len(p.Limits) == 0) {
		if route := p.Match(nil, req.Method, req.Host, req.Path); len(route.Hits) == 0 && !route.Exempt {
			h.node.ReportMistake("api_no_limit", "", "a check through the HTTP API meets no limit; "+
				"give the method and path that the policy matches on, or limits, or terms")
		}
	}
	for i := range res.Limits {
		h.auditClient(p, req, res.Limits[i].Name)
	}
}

func (h *handler) auditClient(p *compiled.Policy, req *node.Request, name string) {
	if req.Addr.IsValid() {
		return
	}
	l, listed := p.LimitNamed(name)
	if listed && !adapter.TellsApart(p, l, req) || !listed && req.Key == "" && req.Client == "" {
		h.node.ReportMistake("api_no_client", name, "a call to the HTTP API gives nothing that this limit is sure to count by, "+
			"so such calls may share one counter; give client, key or addr")
	}
}
