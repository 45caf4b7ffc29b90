package admit

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A strict limit has no share, no overdraft and no passing over, and its deadline refuses.
// That leaves two ways to exceed it, which this file closes: a key moves to a home that lacks
// the last one's grants, or a home dies with counts that only it has.

// rollCall is a new home's asking of every member for a statement.
type rollCall struct {
	calledAt int64 // when it last asked
	answered int64 // the last move of the key since which all have answered
}

// calledRoll reports whether this member may grant a locked strict key: it is the home, and
// every member that answers has sent it a statement since the key moved here. A member sends
// those only to the one home whose grants it takes. If some have not, it asks them.
func (a *Admission) calledRoll(k *contest) bool {
	h := &k.home
	if a.homes.of(k.entry, a.now) != a.homes.self() {
		return false
	}
	movedAt := a.homes.movedAt(k.entry.Key(), a.now-a.settleTime())
	if movedAt <= h.rollCall.answered {
		return true
	}
	due := a.now >= h.calledAt+a.homes.slowest
	complete := true
	for _, m := range a.homes.members[1:] {
		stated := func(c *claim) bool { return c.from == m.ID && c.RollCall == movedAt }
		if m.Away || slices.ContainsFunc(h.claims, stated) {
			continue
		}
		complete = false
		if due {
			h.calledAt = a.now
			a.sendWarning(k, m.ID, &wire.Ruling{RollCall: movedAt})
		}
	}
	if complete {
		h.rollCall.answered = movedAt
	}
	return complete
}

// settleTime is how long after a move the stream has brought all that earlier homes knew.
func (a *Admission) settleTime() int64 { return max(2e9, 5*a.newsLife) }

// backUp sends what a home has admitted of a strict key to the member that would take its place.
func (a *Admission) backUp(k *contest, heard *claim) {
	self := a.homes.self()
	if !k.entry.Limit().Shape.Strict || heard.from != self.ID || heard.Spent == k.backedUp {
		return
	}
	k.backedUp = heard.Spent
	if next := a.homes.first(k.entry.Key(), func(m *member) bool { return m == self }); next != nil {
		a.outbox.add(next.ID, a.store.OwnCells(k.entry, 0))
	}
}
