package retry

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

const (
	// forever stands for any longer wait, so that no sum of waits overflows.
	forever = 100 * 365 * 24 * time.Hour
	// maxRateLimitField caps the bytes that a server can make a caller parse.
	maxRateLimitField = 8 << 10
)

// report is what a response says of waiting.
type report struct {
	wait time.Duration // before this request is repeated
	// quotas are those that the request drew on, the exhausted ones first.
	quotas []quota
	// complete says that RateLimit-Policy lists them. RateLimit may give only the lowest.
	complete bool
}

type quota struct {
	name, partition string
	exhausted       bool
	reset           time.Duration
}

// readReport follows draft-ietf-httpapi-ratelimit-headers-10, in which Retry-After
// outranks RateLimit. A malformed field is ignored.
func readReport(h http.Header) (r report) {
	// A response from a cache tells of a quota as it once was.
	if age := h.Get("Age"); age == "" || age == "0" {
		policies := readQuotas(h.Values("RateLimit-Policy"))
		r.quotas, r.complete = append(readQuotas(h.Values("RateLimit")), policies...), len(policies) > 0
	}
	slices.SortStableFunc(r.quotas, func(a, b quota) int { return cmp.Compare(b.reset, a.reset) })
	if len(r.quotas) > 0 {
		r.wait = r.quotas[0].reset
	}
	after, ok := retryAfter(h)
	if !ok {
		return r
	}
	// Retry-After speaks of the quota that returns last. Another may return sooner.
	for i := range r.quotas {
		q := &r.quotas[i]
		if q.reset == r.wait || q.reset > after {
			q.reset = after
		}
	}
	r.wait = after
	return r
}

func retryAfter(h http.Header) (time.Duration, bool) {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if value == "" {
		return 0, false
	}
	if value[0] >= '0' && value[0] <= '9' {
		// The standard allows only whole seconds, but servers send fractions.
		n, err := strconv.ParseFloat(value, 64)
		return seconds(n), err == nil || errors.Is(err, strconv.ErrRange)
	}
	when, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	// The server's own clock is the one that its date refers to.
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(when.Sub(now), 0), forever), true
}

// readQuotas reads the values of RateLimit or of RateLimit-Policy.
func readQuotas(values []string) (quotas []quota) {
	field := strings.Join(values, ",")
	if field == "" || len(field) > maxRateLimitField {
		return nil
	}
	list, err := httpsfv.UnmarshalList([]string{field})
	if err != nil {
		return nil
	}
	for _, member := range list {
		item, ok := member.(httpsfv.Item)
		if !ok {
			continue
		}
		partition, _ := item.Params.Get("pk")
		q := quota{name: fmt.Sprint(item.Value), partition: fmt.Sprint(partition)}
		if t := integer(item.Params, "t"); t > 0 && integer(item.Params, "r") == 0 {
			q.exhausted, q.reset = true, seconds(float64(t))
		}
		quotas = append(quotas, q)
	}
	return quotas
}

// integer returns -1 for a parameter that is absent or of another type.
func integer(params *httpsfv.Params, name string) int64 {
	value, _ := params.Get(name)
	if n, ok := value.(int64); ok {
		return n
	}
	return -1
}

func seconds(n float64) time.Duration {
	return time.Duration(min(n, forever.Seconds()) * float64(time.Second))
}
