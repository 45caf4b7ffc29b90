package engine

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

const (
	// MaxSkew is how far members' clocks may differ. Cells dated later than that
	// are dropped, and a member that is half as far from the others steps.
	MaxSkew = time.Second
	// slewRatio is the most that the clock is sped up or slowed: one part in it.
	slewRatio = 100
	// lastTime, in the year 2116, keeps a wild clock from causing overflow.
	lastTime = 1 << 62
)

// clock is the time by which keys are sliced. It starts at the wall clock and
// runs on the monotonic one, so a step of the wall clock erases no quota and locks
// nobody out. It then slews towards the median of the members' wall clocks, and
// steps only to join a cluster that keeps another time.
type clock struct {
	offset atomic.Int64 // from the driver's monotonic clock
	drift  int64        // how far the wall clock is ahead; guarded by mu
}

// Time returns the time by which keys are sliced, in Unix nanoseconds.
func (e *Engine) Time(now int64) int64 { return now + e.clock.offset.Load() }

// vote is one member's opinion of how far this replica's clock is behind.
type vote struct {
	behind, uptime int64
	id             ID
}

// median returns the middle vote. Of two, the older member's wins.
func (e *Engine) median(now, own int64, of func(*peer) int64) int64 {
	offset := e.clock.offset.Load()
	votes := []vote{{own, (now - e.started) / int64(time.Second), e.cfg.ID}}
	for _, p := range e.peers.list {
		if p.timed {
			votes = append(votes, vote{p.offset - offset + of(p), p.vitals.Uptime, p.id})
		}
	}
	slices.SortFunc(votes, func(a, b vote) int { return cmp.Compare(a.behind, b.behind) })
	low, high := votes[(len(votes)-1)/2], votes[len(votes)/2]
	// Uptimes are as old as the last pong, so close ones say nothing.
	const alike = 3 * pingEvery / int64(time.Second)
	if older := high.uptime - low.uptime; older > alike || older >= -alike && high.id < low.id {
		return high.behind
	}
	return low.behind
}

func (e *Engine) steerClock(now, wall, elapsed int64) {
	e.stepClock(now)
	behind := e.median(now, wall-e.Time(now), func(p *peer) int64 { return p.vitals.Drift })
	// A millisecond is noise in what a round trip can measure.
	if most := elapsed / slewRatio; max(behind, -behind) > int64(time.Millisecond) {
		e.clock.offset.Add(min(most, max(-most, behind)))
	}
	e.clock.drift = wall - e.Time(now)
}

// stepClock adopts the cluster's time if this replica's is far from it. The cells
// that it dropped or misdated meanwhile come back with a peer's table.
func (e *Engine) stepClock(now int64) {
	behind := e.median(now, 0, func(*peer) int64 { return 0 })
	if max(behind, -behind) <= int64(MaxSkew)/2 {
		return
	}
	e.clock.offset.Add(behind)
	e.clock.drift -= behind
	e.transfer.wanted, e.transfer.donor = true, 0
	if behind < 0 {
		e.stream.confirmedAt += behind
		e.forgetFuture(now)
	}
}

// forgetFuture empties the keys that were counted in a time that has been taken
// back. They would stand still until it came round again.
func (e *Engine) forgetFuture(now int64) {
	horizon := e.Time(now) + int64(MaxSkew)
	e.table.scan(func(en *entry) {
		counts, latest := en.state.Counts(), en.limit.Slice(horizon)
		if counts.Len() > 0 && counts.Newest() > latest || en.state.Checkpoint().Through > latest {
			en.state = bucket.State{}
		}
	})
}
