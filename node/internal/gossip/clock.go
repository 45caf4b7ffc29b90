package gossip

import (
	"cmp"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

const (
	// slewRatio is the most that the clock is sped up or slowed: one part in it.
	slewRatio = 100
	// A cell dated later than redateBeyond is not kept for long enough that a
	// repair could bring it to a peer within store.MaxSkew of its date.
	redateBeyond = 2 * time.Duration(batchLife)
	// lastTime, in the year 2116, keeps a wild clock from causing overflow.
	lastTime = 1 << 62
)

// A member slews its store's Time towards the median of the members' wall clocks. It steps
// only to join a cluster whose time is half of store.MaxSkew from its own.

// vote is one member's opinion of how far this replica's clock is behind.
type vote struct {
	behind, started int64
	id              ID
}

// median returns the middle vote. Of two, the older member's wins. Members that are
// not ready vote only where none is, so a newcomer cannot move the cluster's time.
// Of turns how far a peer's time is ahead into its vote.
func (g *Gossip) median(own int64, of func(p *peer, ahead int64) int64) int64 {
	offset := g.store.Time(0)
	anyReady := g.ready || slices.ContainsFunc(g.peers.list, func(p *peer) bool { return p.timed && p.vitals.Ready })
	var votes []vote
	if g.ready || !anyReady {
		votes = append(votes, vote{own, g.started / int64(time.Second), g.cfg.ID})
	}
	for _, p := range g.peers.list {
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

func (g *Gossip) steerClock(now, wall int64) {
	g.stepClock(now)
	own := wall - g.store.Time(now)
	behind := g.median(own, func(p *peer, ahead int64) int64 {
		if theirs := ahead + p.vitals.Drift; max(theirs-own, own-theirs) > p.offsetError {
			return theirs
		}
		return own // for all that can be told, the two wall clocks agree
	})
	// A millisecond is noise in what a round trip can measure. After a stall the
	// peers' clocks are stale, so the time that it took earns no larger move.
	most := min(now-g.tendedAt, 2*int64(store.TendInterval)) / slewRatio
	if max(behind, -behind) > int64(time.Millisecond) {
		g.store.ShiftTime(min(most, max(-most, behind)))
	}
	g.drift = wall - g.store.Time(now)
}

// stepClock adopts the cluster's time if this replica's is far from it. The cells
// that it dropped or misdated meanwhile come back with a peer's table.
func (g *Gossip) stepClock(now int64) {
	behind := g.median(0, func(_ *peer, ahead int64) int64 { return ahead })
	if max(behind, -behind) <= int64(store.MaxSkew)/2 {
		return
	}
	g.drift -= behind
	g.transfer.wanted = true
	g.transfer.donor = 0
	if behind > 0 {
		g.store.ShiftTime(behind)
	} else {
		g.store.RewindTime(now, -behind, redateBeyond)
	}
}
