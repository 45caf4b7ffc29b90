package admit

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// A strict limit has no share, no overdraft and no passing over, and its deadline refuses.
// That leaves three ways to exceed it: a key moves to a home that lacks the last one's grants
// (rollcall.go), a home dies with counts that only it has, or it takes back a grant that has
// been used. This file prevents the last two.

// strictGrantLife is how long a home waits to hear what became of a strict grant. A member that
// stays silent for longer is declared dead.
const strictGrantLife = int64(10 * time.Second)

// keepsGrant reports whether the home of a locked contest has yet to hear what became of a strict grant.
func (a *Admission) keepsGrant(k *contest) bool {
	return k.entry.Limit().Shape.Strict && slices.ContainsFunc(k.home.claims, func(c *claim) bool {
		return c.granted > 0 && a.now <= c.at+strictGrantLife
	})
}

// reportLife is for how long a statement is repeated when nothing waits. By then the stream
// has told the home, but only a statement ends a strict grant.
func (a *Admission) reportLife(l *store.Limit) int64 {
	if l.Shape.Strict {
		return strictGrantLife
	}
	return a.newsLife
}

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
