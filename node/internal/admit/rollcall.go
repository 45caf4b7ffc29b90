package admit

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// rollCall is a new home's asking of every member for a statement. That brings it all that
// the last home granted: a member answers only the one home whose grants it takes.
type rollCall struct {
	move     int64 // when the key moved here
	over     bool
	beganAt  int64
	calledAt int64 // when it last asked
}

// mayGrant reports whether this member knows enough to grant a locked key. If the key has
// just moved here it calls the roll, and until that is over it allows no grant and no share.
//
// A strict key does so after any move, for as long as it takes. Other keys must not wait for
// a fault to end. They call the roll only after a join or a leave, and for half of the time
// that a check may wait, and a member that stands in for a silent home calls none.
func (a *Admission) mayGrant(k *contest) bool {
	roll, l := &k.home.rollCall, k.entry.Limit()
	strict := l.Shape.Strict
	if a.homes.of(k.entry, a.now) != a.homes.self() {
		return !strict
	}
	if movedAt := a.homes.movedAt(k.entry, a.now-a.settleTime()); movedAt > roll.move {
		*roll = rollCall{move: movedAt, beganAt: a.now}
	}
	if roll.move == 0 || roll.over {
		return true
	}
	tired := !strict && a.now >= roll.beganAt+a.patience(l)/2
	roll.over = tired || a.callRoll(k)
	return roll.over
}

// callRoll reports whether every member that is not away has answered, and asks those that have not.
func (a *Admission) callRoll(k *contest) (complete bool) {
	h := &k.home
	due := a.now >= h.calledAt+a.homes.slowest
	complete = true
	for _, m := range a.homes.members[1:] {
		stated := func(c *claim) bool { return c.from == m.ID && c.RollCall == h.move }
		if m.Away || slices.ContainsFunc(h.claims, stated) {
			continue
		}
		complete = false
		if due {
			h.calledAt = a.now
			a.sendWarning(k, m.ID, &wire.Ruling{RollCall: h.move})
		}
	}
	return complete
}

// settleTime is how long after a move the stream has brought all that earlier homes knew.
func (a *Admission) settleTime() int64 { return max(2e9, 5*a.newsLife) }
