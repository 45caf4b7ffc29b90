package retry

import (
	"errors"
	"fmt"
	"net/http"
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

// quota is one that a request drew on.
type quota struct {
	name, partition string
	// pause is how long it has nothing left, or 0.
	pause time.Duration
}

// readFields returns the quotas that a response names, and the wait before its request is
// repeated. It follows draft-ietf-httpapi-ratelimit-headers-10. A malformed field is ignored.
func readFields(h http.Header) (quotas []quota, wait time.Duration) {
	// A response from a cache tells of a quota as it once was.
	if age := h.Get("Age"); age == "" || age == "0" {
		quotas = append(readQuotas(h.Values("RateLimit")), readQuotas(h.Values("RateLimit-Policy"))...)
	}
	for _, q := range quotas {
		wait = max(wait, q.pause)
	}
	after, given := retryAfter(h)
	if !given {
		return quotas, wait
	}
	// Retry-After outranks RateLimit, and speaks of the quota that returns last. Another may return sooner.
	for i, q := range quotas {
		if q.pause > 0 && (q.pause == wait || q.pause > after) {
			quotas[i].pause = after
		}
	}
	return quotas, after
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
		remaining, _ := item.Params.Get("r")
		reset, _ := item.Params.Get("t")
		if t, ok := reset.(int64); ok && t > 0 && remaining == int64(0) {
			q.pause = seconds(float64(t))
		}
		quotas = append(quotas, q)
	}
	return quotas
}

func seconds(n float64) time.Duration {
	return time.Duration(min(n, forever.Seconds()) * float64(time.Second))
}
