package envoy

import (
	"math"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node"
)

func describe(st *rls.RateLimitResponse_DescriptorStatus, d node.Decision) {
	if !d.Allowed {
		st.Code = rls.RateLimitResponse_OVER_LIMIT
	}
	if d.Name == "" || d.Concurrent || d.Hidden {
		return
	}
	st.CurrentLimit, st.LimitRemaining = currentLimit(d), saturate(d.Remaining)
	// Envoy drops the fraction, and would tell a client to return too soon.
	st.DurationUntilReset = durationpb.New(wholeSeconds(max(d.ResetAfter, d.RetryAfter)))
}

func wholeSeconds(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }

func saturate(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }

// currentLimit gives a window in the longest unit that divides it. One that is no
// whole number of seconds has no unit.
func currentLimit(d node.Decision) *rls.RateLimitResponse_RateLimit {
	limit := &rls.RateLimitResponse_RateLimit{Name: d.Name, RequestsPerUnit: saturate(d.Limit)}
	for _, u := range [...]struct {
		length time.Duration
		unit   rls.RateLimitResponse_RateLimit_Unit
	}{
		{365 * bucket.Day, rls.RateLimitResponse_RateLimit_YEAR},
		{bucket.Month, rls.RateLimitResponse_RateLimit_MONTH},
		{7 * bucket.Day, rls.RateLimitResponse_RateLimit_WEEK},
		{bucket.Day, rls.RateLimitResponse_RateLimit_DAY},
		{time.Hour, rls.RateLimitResponse_RateLimit_HOUR},
		{time.Minute, rls.RateLimitResponse_RateLimit_MINUTE},
		{time.Second, rls.RateLimitResponse_RateLimit_SECOND},
	} {
		if d.Window >= u.length && d.Window%u.length == 0 {
			limit.Unit = u.unit
			if d.Window > u.length {
				limit.UnitMultiplier = wrapperspb.UInt32(uint32(d.Window / u.length))
			}
			break
		}
	}
	return limit
}
