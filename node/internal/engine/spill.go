package engine

import (
	"math"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// spill is the refill that a bucket seems to have let go to waste, since the oldest
// count or claim that a peer has told of and that is not in the counter. In truth it
// may have gone to pay for those, so adding them in full would refuse a client that
// is within its limit.
type spill struct {
	amount int64
	until  int64 // the slice in which more may be wasted
}

// lessSpill returns how much of what peers have told of is still in the bucket.
func (en *entry) lessSpill(told int64, r *bucket.Reading) int64 {
	if told == 0 || !en.limit.is(bucket.TokenBucket) && !en.limit.is(bucket.LeakyBucket) {
		return told
	}
	h := en.hot
	if r.Slice >= h.spill.until {
		const far = 1 << 60
		rule := en.limit.Rule()
		perSlice := max(1.0/far, float64(rule.Amount)/float64(max(1, en.limit.Slice(int64(rule.Window)))))
		h.spill.amount = int64(min(far, math.Ceil(en.wasted(en.toldFrom(r.Slice), r, perSlice))))
		h.spill.until = r.Slice + 1 + int64(min(far, float64(max(0, r.Used-1))/perSlice))
	}
	return max(0, told-h.spill.amount)
}

// toldFrom returns the first slice that may hold a count which has not arrived.
func (en *entry) toldFrom(slice int64) int64 {
	for i := range en.hot.reports {
		r := &en.hot.reports[i]
		if r.hidden() > 0 {
			slice = min(slice, r.From)
		}
		if len(r.Claims) > 0 {
			slice = min(slice, en.limit.Slice(min(r.Claims[0].Stamp, lastTime)))
		}
	}
	return slice
}

// wasted replays a bucket, and sums what it would have drained while it was empty.
func (en *entry) wasted(from int64, r *bucket.Reading, perSlice float64) (sum float64) {
	counts, past := en.state.Counts(), en.state.Checkpoint()
	older := r.Used - 1
	for i := counts.Search(from); i < counts.Len() && older > 0; i++ {
		older -= counts.Value(i)
	}
	if older > 0 {
		return 0 // it has not been empty since
	}
	at, level := past.Through, float64(past.Carry)
	drainTo := func(next int64) {
		level -= perSlice * float64(next-at)
		sum += max(0, min(-level, perSlice*float64(next-from)))
		at, level = next, max(0, level)
	}
	for i := counts.Search(past.Through + 1); i < counts.Len(); i++ {
		drainTo(counts.Slice(i))
		level += float64(counts.Value(i))
	}
	drainTo(max(at, r.Slice))
	return sum
}
