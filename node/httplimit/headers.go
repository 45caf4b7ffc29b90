package httplimit

import (
	"math/bits"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

// maxInteger is the largest that a structured field can hold.
const maxInteger = 999_999_999_999_999

// fields writes response headers, and keeps what the next response can use again.
// The zero value is ready.
type fields struct {
	// policy is the RateLimit-Policy of limits. Most requests meet the same ones.
	policy string
	limits []node.Decision
	shown  []node.Decision // room for the limits that are not hidden
	spare  []string        // unused room for values
}

// SetHeaders writes the fields that [Middleware] would for a result of [node.Node.Check]:
// RateLimit-Policy, RateLimit, the X-RateLimit ones and, for a refusal, Retry-After.
// Hidden limits stay out of all but Retry-After.
func SetHeaders(h http.Header, res *node.Result) {
	f := spareFields.Get().(*fields)
	defer spareFields.Put(f)
	f.set(h, res, time.Now())
}

var spareFields = sync.Pool{New: func() any { return new(fields) }}

func (f *fields) set(h http.Header, res *node.Result, now time.Time) {
	limits, d := res.Limits, &res.Decision
	for i := range limits {
		if limits[i].Hidden {
			f.shown = slices.DeleteFunc(append(f.shown[:0], limits...), func(d node.Decision) bool { return d.Hidden })
			limits = f.shown
			break
		}
	}
	var wait time.Duration
	if !d.Allowed && d.RetryAfter > 0 {
		wait = max(d.RetryAfter, d.ResetAfter)
	}
	if len(limits) > 0 {
		f.setLimits(h, limits, reported(d, limits), now)
	}
	if wait > 0 && len(res.Limits) > 0 {
		h["Retry-After"] = f.value(strconv.FormatInt(seconds(wait), 10))
	}
}

// setLimits sets the RateLimit fields of draft-ietf-httpapi-ratelimit-headers-10, and the
// older X-RateLimit ones. The values are cut from one string.
func (f *fields) setLimits(h http.Header, limits []node.Decision, d *node.Decision, now time.Time) {
	remaining, reset := max(0, d.Remaining), max(0, d.ResetAfter)

	// The names are in canonical form, so that Header.Get finds them.
	names := [...]string{"Ratelimit", "X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"}
	var buf [256]byte
	b, ends := buf[:0], make([]int, 0, len(names))
	if !f.remembers(limits) {
		b = appendPolicies(b, limits)
		f.limits = append(f.limits[:0], limits...)
	}
	start := len(b)
	b = appendParameter(appendQuoted(b, d.Name), ";r=", remaining)
	// Where no wait helps, a time of reset would invite the client to try again then.
	resets := d.Allowed || d.RetryAfter > 0 || d.Concurrent && d.Limit > 0
	if resets && !d.Concurrent {
		b = appendParameter(b, ";t=", seconds(reset))
	}
	ends = append(ends, len(b))
	for _, number := range [...]int64{d.Limit, remaining} {
		b = strconv.AppendInt(b, number, 10)
		ends = append(ends, len(b))
	}
	if resets {
		b = strconv.AppendInt(b, resetAt(now, reset), 10)
		ends = append(ends, len(b))
	} else {
		delete(h, "X-Ratelimit-Reset") // an earlier limiter's
	}

	text := string(b)
	if start > 0 {
		f.policy = text[:start]
	}
	h["Ratelimit-Policy"] = f.value(f.policy)
	for i, end := range ends {
		h[names[i]] = f.value(text[start:end])
		start = end
	}
}

func (f *fields) remembers(limits []node.Decision) bool {
	if len(limits) != len(f.limits) {
		return false
	}
	for i := range limits {
		a, b := &limits[i], &f.limits[i]
		if a.Name != b.Name || a.Limit != b.Limit || a.Window != b.Window || a.Concurrent != b.Concurrent {
			return false
		}
	}
	return true
}

// value returns a header's one value, in a slice that an append cannot spill from.
func (f *fields) value(text string) []string {
	if len(f.spare) == 0 {
		f.spare = make([]string, 32)
	}
	value := f.spare[:1:1]
	value[0] = text
	f.spare = f.spare[1:]
	return value
}

// resetAt rounds up to a second. The clock is read a little after the decision, so
// without some slack a quota that ends at midnight would seem to end a second later.
func resetAt(now time.Time, after time.Duration) int64 {
	const slack = 5 * time.Millisecond
	return now.Add(after).Add(time.Second - 1 - slack).Unix()
}

// reported returns the limit that the client should pace itself by, of those that it is
// shown. A handful of free slots is nearly always the least left, and would hide its quota.
func reported(overall *node.Decision, limits []node.Decision) *node.Decision {
	if !overall.Hidden && (!overall.Allowed || !overall.Concurrent) {
		return overall
	}
	d := &limits[0]
	for i := range limits {
		if tighter(&limits[i], d) {
			d = &limits[i]
		}
	}
	return d
}

func tighter(a, b *node.Decision) bool {
	switch {
	case a.Allowed != b.Allowed:
		return b.Allowed
	case a.Concurrent != b.Concurrent:
		return b.Concurrent
	}
	return a.Remaining < b.Remaining
}

func appendPolicies(b []byte, limits []node.Decision) []byte {
	for i := range limits {
		if i > 0 {
			b = append(b, ", "...)
		}
		b = appendPolicy(b, &limits[i])
	}
	return b
}

func appendPolicy(b []byte, d *node.Decision) []byte {
	b = appendQuoted(b, d.Name)
	switch {
	case d.Concurrent:
		return append(appendParameter(b, ";q=", d.Limit), `;qu="concurrent-requests"`...)
	case d.Window <= 0: // a blocked client whose plan is unlimited
		return appendParameter(b, ";q=", d.Limit)
	}
	quota, window := min(d.Limit, maxInteger), seconds(d.Window)
	if d.Window%time.Second != 0 {
		// The field has only whole seconds, so the rate is restated. A window is at
		// least 1 ms, so the quota grows at most a thousandfold.
		hi, lo := bits.Mul64(uint64(quota), uint64(window)*uint64(time.Second))
		scaled, _ := bits.Div64(hi, lo, uint64(max(d.Window, time.Millisecond)))
		quota = int64(scaled)
	}
	return appendParameter(appendParameter(b, ";q=", quota), ";w=", window)
}

func appendParameter(b []byte, prefix string, value int64) []byte {
	return strconv.AppendInt(append(b, prefix...), min(value, maxInteger), 10)
}

// appendQuoted quotes a limit's name. Names are printable ASCII, for which
// structured fields and JSON have the same escapes.
func appendQuoted(b []byte, name string) []byte {
	b = append(b, '"')
	for i := range len(name) {
		if name[i] == '"' || name[i] == '\\' {
			b = append(b, '\\')
		}
		b = append(b, name[i])
	}
	return append(b, '"')
}

// seconds rounds up.
func seconds(d time.Duration) int64 {
	if d%time.Second > 0 {
		return int64(d/time.Second) + 1
	}
	return int64(d / time.Second)
}
