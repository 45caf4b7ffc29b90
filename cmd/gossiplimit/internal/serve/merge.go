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
// field of any draft or in the X-RateLimit ones. A malformed field tells nothing.
func allowanceOf(h http.Header, now time.Time) (least allowance, told bool) {
	// Some servers give a reset as seconds from now, and some as a Unix time.
	const earliestUnixTime = 1e9
	least.remaining = math.Inf(1)
	note := func(remaining, reset string) {
		var a allowance
		var err error
		if a.remaining, err = strconv.ParseFloat(remaining, 64); err != nil {
			return
		}
		a.wait, _ = strconv.ParseFloat(reset, 64)
		if a.wait >= earliestUnixTime {
			a.wait -= float64(now.Unix())
		}
		if a.stricterThan(least) {
			least, told = a, true
		}
	}
	note(h.Get("X-Ratelimit-Remaining"), h.Get("X-Ratelimit-Reset"))
	note(h.Get("Ratelimit-Remaining"), h.Get("Ratelimit-Reset"))
	if h["Ratelimit"] == nil {
		return least, told
	}
	list, _ := httpsfv.UnmarshalList(h["Ratelimit"]) // "api";r=0;t=7
	for _, member := range list {
		if item, ok := member.(httpsfv.Item); ok {
			note(integer(item.Params.Get("r")), integer(item.Params.Get("t")))
		}
	}
	older, err := httpsfv.UnmarshalDictionary(h["Ratelimit"]) // limit=9, remaining=0, reset=7
	if err == nil {
		note(integer(older.Get("remaining")), integer(older.Get("reset")))
	}
	return least, told
}

// integer writes a parameter or a member of a structured field, or "" if it is no integer.
func integer(value any, _ bool) string {
	if item, ok := value.(httpsfv.Item); ok {
		value = item.Value
	}
	if n, ok := value.(int64); ok {
		return strconv.FormatInt(n, 10)
	}
	return ""
}
