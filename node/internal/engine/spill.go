package engine

import "math"

// spill is the refill that a bucket seems to have let go to waste, since the oldest
// count that a peer has told of and that has not arrived. In truth it went to pay
// for those counts, so adding them in full would refuse a client within its limit.
type spill struct {
	amount int64
	until  int64 // the slice in which more may be wasted
}

// spilled replays a bucket up to a slice.
func (en *entry) spilled(slice int64) spill {
	from := slice
	for i := range en.hot.reports {
		if r := &en.hot.reports[i]; r.hidden() > 0 {
			from = min(from, r.From)
		}
	}
	rule, counts, past := en.limit.Rule(), en.state.Counts(), en.state.Checkpoint()
	perSlice := float64(rule.Amount) / float64(max(1, en.limit.Slice(int64(rule.Window))))
	at, level, wasted := past.Through, float64(past.Carry), 0.0
	drainTo := func(next int64) {
		level -= perSlice * float64(next-at)
		wasted += max(0, min(-level, perSlice*float64(next-from)))
		at, level = next, max(0, level)
	}
	for i := counts.Search(past.Through + 1); i < counts.Len(); i++ {
		drainTo(counts.Slice(i))
		level += float64(counts.Value(i))
	}
	drainTo(max(at, slice))
	const far = 1 << 60
	return spill{amount: int64(min(far, math.Ceil(wasted))), until: slice + 1 + int64(min(far, level/max(perSlice, 1.0/far)))}
}
