package engine

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
)

const (
	// MaxSkew is how far members' clocks may differ. Cells dated later than that
	// are dropped, and a member that is half as far from the others steps.
	MaxSkew = time.Second
	// slewRatio is the most that the clock is sped up or slowed: one part in it.
	slewRatio = 100
	// A cell dated later than redateBeyond is not kept for long enough that a
	// repair could bring it to a peer within MaxSkew of its date.
	redateBeyond = 2 * batchLife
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
	behind, started int64
	id              ID
}

// median returns the middle vote. Of two, the older member's wins. Members that are
// not ready vote only where none is, so a newcomer cannot move the cluster's time.
// Of turns how far a peer's time is ahead into its vote.
func (e *Engine) median(own int64, of func(p *peer, ahead int64) int64) int64 {
	offset := e.clock.offset.Load()
	anyReady := e.ready.Load() || slices.ContainsFunc(e.peers.list, func(p *peer) bool { return p.timed && p.vitals.Ready })
	var votes []vote
	if e.ready.Load() || !anyReady {
		votes = append(votes, vote{own, e.started / int64(time.Second), e.cfg.ID})
	}
	for _, p := range e.peers.list {
		if p.timed && (p.vitals.Ready || !anyReady) {
			votes = append(votes, vote{of(p, p.offset-offset), p.started, p.id})
		}
	}
	if len(votes) == 0 {
		return own
	}
	slices.SortFunc(votes, func(a, b vote) int { return cmp.Compare(a.behind, b.behind) })
	low, high := votes[(len(votes)-1)/2], votes[len(votes)/2]
	// Starts are known to a second or two, so close ones say nothing.
	const alike = 2
	if older := low.started - high.started; older > alike || older >= -alike && high.id < low.id {
		return high.behind
	}
	return low.behind
}

func (e *Engine) steerClock(now, wall, elapsed int64) {
	e.stepClock(now)
	own := wall - e.Time(now)
	behind := e.median(own, func(p *peer, ahead int64) int64 {
		if theirs := ahead + p.vitals.Drift; max(theirs-own, own-theirs) > p.offsetError {
			return theirs
		}
		return own // for all that can be told, the two wall clocks agree
	})
	// A millisecond is noise in what a round trip can measure. After a stall the
	// peers' clocks are stale, so the time that it took earns no larger move.
	if most := min(elapsed, 2*int64(TendInterval)) / slewRatio; max(behind, -behind) > int64(time.Millisecond) {
		e.clock.offset.Add(min(most, max(-most, behind)))
	}
	e.clock.drift = wall - e.Time(now)
}

// stepClock adopts the cluster's time if this replica's is far from it. The cells
// that it dropped or misdated meanwhile come back with a peer's table.
func (e *Engine) stepClock(now int64) {
	behind := e.median(0, func(_ *peer, ahead int64) int64 { return ahead })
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

// forgetFuture drops what was counted in a time that has been taken back. Its keys
// would stand still until that time came round again. This replica's own charges
// are counted anew, unless a peer may yet accept them under their old date.
func (e *Engine) forgetFuture(now int64) {
	clock := e.Time(now)
	e.table.Scan(func(sh *table.Shard, en *table.Entry) {
		counts, past, latest := en.State.Counts(), en.State.Checkpoint(), en.Limit.Slice(clock+int64(MaxSkew))
		if past.Through <= latest && (counts.Len() == 0 || counts.Newest() <= latest) {
			return
		}
		cells, own := counts.Cells(nil), counts.Spent(self, en.Limit.Slice(clock+redateBeyond)+1)
		en.State = bucket.State{}
		if past.Through <= latest {
			en.Limit.MergeCheckpoint(&en.State, past)
		}
		for _, cell := range cells {
			if cell.Slice <= latest {
				en.Limit.Merge(&en.State, clock, cell)
			}
		}
		if own > 0 {
			reading := e.read(sh, en, now)
			charge(sh, en, &reading, own)
			sh.MarkDirty(en, reading.Slice) // it may be queued from the time that was taken back
		}
	})
}
