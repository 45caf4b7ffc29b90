package retry

import (
	"errors"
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

// askedWait returns the wait that a response asks for, and whether it says
// that a quota is used up. Retry-After outranks RateLimit, as in
// draft-ietf-httpapi-ratelimit-headers-10. A malformed field is ignored.
func askedWait(h http.Header) (wait time.Duration, exhausted bool) {
	wait, exhausted = quotaReset(h)
	if after, ok := retryAfter(h); ok {
		wait = after
	}
	return wait, exhausted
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

// quotaReset returns the latest reset among the quotas with nothing left.
func quotaReset(h http.Header) (reset time.Duration, exhausted bool) {
	field := strings.Join(h.Values("RateLimit"), ",")
	// A response from a cache tells of a quota as it once was.
	if age := h.Get("Age"); field == "" || len(field) > maxRateLimitField || age != "" && age != "0" {
		return 0, false
	}
	list, err := httpsfv.UnmarshalList([]string{field})
	if err != nil {
		return 0, false
	}
	for _, member := range list {
		item, ok := member.(httpsfv.Item)
		if !ok || integer(item.Params, "r") != 0 {
			continue
		}
		if t := integer(item.Params, "t"); t > 0 {
			reset, exhausted = max(reset, seconds(float64(t))), true
		}
	}
	return reset, exhausted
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
