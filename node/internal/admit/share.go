package admit

import (
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

const (
	// A limit below smallLimit has no shares, and so is exact.
	smallLimit = 20
	// From usualLimit on, a share is at least smallShare where the limit can afford that.
	// With 1, every second request of a page load that reaches a member would wait.
	usualLimit = 100
	smallShare = 2
)

// share returns how much each of n members may spend unconfirmed, while it takes a key to
// have so much room. The shares of all but the home come to a tenth of the limit, or to
// smallShare each. They shrink once half of the room is gone.
//
// Capacity is the part of the limit that may be used: less in a partition, or by a low class.
func share(l *store.Limit, capacity, room, n int64) int64 {
	if l.Shape.Strict || l.Queues() || capacity < smallLimit || n == 1 {
		return 0
	}
	most := capacity / (10 * (n - 1))
	switch {
	case l.Holds():
	case capacity >= max(usualLimit, 5*n):
		most = max(most, smallShare)
	case capacity >= n:
		most = max(most, 1)
	}
	if room >= capacity-capacity/2 {
		return most
	}
	shrunk := max(room/(n+n/2), leastShare(l, n))
	return max(0, min(most, room, shrunk))
}

// leastShare is a share so small that all together are a hundredth of the limit.
func leastShare(l *store.Limit, n int64) int64 { return l.Capacity() / (100 * n) }

// allowance is where a member stands with its share of one key.
type allowance struct{ share, unconfirmed int64 }

// allowanceOf returns that for a locked charge, before its cost. Told is the most that
// the key's home allows.
func (a *Admission) allowanceOf(v *gossip.View, c *store.Charge, told int64) allowance {
	unconfirmed := a.store.Unconfirmed(c.Entry())
	// The member's own spending does not shrink the share that it comes out of.
	room := c.Ceiling() - max(0, c.Used()-unconfirmed)
	own := min(told, share(c.Limit, c.Ceiling(), room, int64(len(v.Members))))
	// A client that floods would gain every small share each time that its window opens.
	floods := own <= smallShare && c.Entry().Refused() && !c.Limit.Holds()
	if floods || !v.Ready() {
		own = 0
	}
	return allowance{share: own, unconfirmed: unconfirmed}
}

// covers reports whether a cost fits the share.
func (w allowance) covers(cost int64) bool { return crdt.Sum(w.unconfirmed, cost) <= w.share }

// halfSpent reports whether the home should hear of a cost, so that its answer renews
// the share before that runs out.
func (w allowance) halfSpent(cost int64) bool {
	return crdt.Sum(w.unconfirmed, cost) > max(1, w.share/2)
}

// needsNoHome reports whether a locked request can end on the verdicts that it has, with
// no word to any home. Nearly all can.
func (a *Admission) needsNoHome(charges []store.Charge) bool {
	v := a.gossip.View()
	if len(v.Members) == 1 {
		return true
	}
	quiet := true
	for i := range charges {
		switch c := &charges[i]; {
		case c.Refuses() && certain(c):
			return true
		case !replicated(c):
		case c.Refuses() || c.Entry().Pinned():
			quiet = false
		case c.Mode != store.Shadow:
			w := a.allowanceOf(v, c, never)
			quiet = quiet && w.covers(c.Cost) && !w.halfSpent(c.Cost)
		}
	}
	return quiet
}

// replicated reports whether other members have a say in a charge. A strict limit keeps
// that even on an overflow counter, and so refuses.
func replicated(c *store.Charge) bool {
	return c.Cost > 0 && (!c.Overflow || c.Limit.Shape.Strict)
}

// certain reports whether a locked charge's refusal rests on facts. Usage that a peer may
// have given back since its last sync is no fact, and the home hears of that at once.
func certain(c *store.Charge) bool {
	en := c.Entry()
	if c.Verdict.Never || c.Overflow || c.Cost == 0 || !mayFall(en, c.Refundable) {
		return true
	}
	return en.OwnSlots() > c.Ceiling()-c.Cost
}
