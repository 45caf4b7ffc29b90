package serve

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// mergeLimits adds the limiter's headers to the upstream's response. Where both tell of
// a limit, the stricter's fields stand, and as a set, so that they agree with each other.
func mergeLimits(upstream, own http.Header, now time.Time) {
	theirs, told := allowanceOf(upstream, now)
	upstreamStands := false
	if told {
		ours, _ := allowanceOf(own, now)
		upstreamStands = theirs.stricterThan(ours)
	}
	for name, values := range own {
		switch {
		case !strings.Contains(name, "Ratelimit"):
			upstream[name] = append(upstream[name], values...)
		case !upstreamStands:
			upstream[name] = values
		}
	}
}

// allowance is how many requests remain, and the seconds until that grows.
type allowance struct{ remaining, wait float64 }

func (a allowance) stricterThan(b allowance) bool {
	return a.remaining < b.remaining || a.remaining == b.remaining && a.wait > b.wait
}

// allowanceOf returns the strictest allowance that a response tells of, in the RateLimit
// field of any draft or in the X-RateLimit ones.
func allowanceOf(h http.Header, now time.Time) (least allowance, told bool) {
	least.remaining = math.Inf(1)
	for _, a := range append(structuredAllowances(h["Ratelimit"]), plainAllowances(h, now)...) {
		if a.remaining < math.Inf(1) && a.stricterThan(least) {
			least, told = a, true
		}
	}
	return least, told
}

// structuredAllowances reads `"api";r=0;t=7`, or the older `limit=9, remaining=0, reset=7`.
func structuredAllowances(values []string) []allowance {
	if len(values) == 0 {
		return nil
	}
	var all []allowance
	list, _ := httpsfv.UnmarshalList(values) // a malformed field tells nothing
	for _, member := range list {
		if item, ok := member.(httpsfv.Item); ok {
			all = append(all, allowance{integerParameter(item, "r", math.Inf(1)), integerParameter(item, "t", 0)})
		}
	}
	older, err := httpsfv.UnmarshalDictionary(values)
	if err == nil {
		all = append(all, allowance{integerMember(older, "remaining", math.Inf(1)), integerMember(older, "reset", 0)})
	}
	return all
}

func integerParameter(item httpsfv.Item, name string, absent float64) float64 {
	value, _ := item.Params.Get(name)
	if n, ok := value.(int64); ok {
		return float64(n)
	}
	return absent
}

func integerMember(d *httpsfv.Dictionary, name string, absent float64) float64 {
	member, _ := d.Get(name)
	item, _ := member.(httpsfv.Item)
	if n, ok := item.Value.(int64); ok {
		return float64(n)
	}
	return absent
}

// plainAllowances reads the fields that have one number each.
func plainAllowances(h http.Header, now time.Time) []allowance {
	// Some servers give a reset as seconds from now, and some as a Unix time.
	const earliestUnixTime = 1e9
	var all []allowance
	for _, names := range [...][2]string{{"X-Ratelimit-Remaining", "X-Ratelimit-Reset"}, {"Ratelimit-Remaining", "Ratelimit-Reset"}} {
		if h[names[0]] == nil {
			continue
		}
		remaining, err := strconv.ParseFloat(h.Get(names[0]), 64)
		if err != nil {
			continue
		}
		wait, _ := strconv.ParseFloat(h.Get(names[1]), 64)
		if wait >= earliestUnixTime {
			wait -= float64(now.Unix())
		}
		all = append(all, allowance{remaining, wait})
	}
	return all
}
