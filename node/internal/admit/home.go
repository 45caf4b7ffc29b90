package admit

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// latestSlices is how many of a key's newest slices go with a ruling that finds no room.
	latestSlices = 32
	// claimLife, and a round trip, is how long a claim outlasts its last statement. That is less
	// than a check waits by default, so a later check outlasts a grant that will never be used.
	claimLife = silence + silence/2
)

// home is what a member keeps of a key that it is asked about. It has no timer, and stores
// nothing that lasts: a grant only reserves room until a statement brings the counts.
type home struct {
	claims []*claim // in the order in which they began to wait
	warning
	rollCall
}

// claim is a member's last statement, and what it has been granted.
type claim struct {
	wire.Statement
	from      ID
	began, at int64 // when its first statement came, and its last
	granted   int64 // at most Want
	outbid    bool  // its member has been told that others have the rest of the room
}

// hear takes in a statement whose cells have been merged, and answers it. It also answers
// the other members for which there is news: more room, or that none is left. The contest is locked.
func (a *Admission) hear(k *contest, from ID, st *wire.Statement) {
	h, l := &k.home, k.entry.Limit()
	h.claims = slices.DeleteFunc(h.claims, func(c *claim) bool { return a.lapsed(c, l) })
	heard := h.restate(from, st, a.now)
	if heard == nil {
		return
	}
	reading := a.store.Read(a.now, k.entry)
	var wanted, reserved int64
	for _, c := range h.claims {
		wanted = crdt.Sum(wanted, c.Want)
		reserved = crdt.Sum(reserved, c.granted)
	}
	left := max(0, heard.Ceiling-reading.Used)
	room := max(0, left-wanted)
	allowed, keptBack := a.warn(k, left, room)
	if !a.mayGrant(k) {
		allowed = 0
		keptBack = never
	}

	elsewhere := a.homes.of(k.entry, a.now) != a.homes.self()
	for _, c := range h.claims {
		misdirected := elsewhere && a.misdirected(k, c)
		unused := max(0, c.Ceiling-reading.Used)
		more := min(c.Want-c.granted, unused-crdt.Sum(reserved, keptBack))
		news := more > 0 && !misdirected
		if news {
			c.granted += more
			reserved += more
		}
		outbid := c.granted < c.Want && reserved >= unused
		news = news || outbid && !c.outbid
		c.outbid = outbid
		if !news && c != heard {
			continue
		}
		r := &wire.Ruling{
			Number:  c.Number,
			Spent:   c.Spent,
			Ceiling: c.Ceiling,
			Granted: c.granted,
			Used:    reading.Used,
			Ahead:   crdt.Sum(reading.Used, reserved-c.granted),
			Share:   allowed,
		}
		if misdirected {
			r.Share = 0
		}
		if l.Queues() {
			r.Turn = int64(k.entry.Decide(&reading, bucket.Demand{Promised: r.Ahead - reading.Used}).Delay)
		}
		a.rule(k, c.from, r, room == 0)
	}
	a.backUp(k, heard)
}

// lapsed reports whether a claim has ended. A member that is cut off cannot withdraw
// its own, but may have used a strict grant.
func (a *Admission) lapsed(c *claim, l *store.Limit) bool {
	switch {
	case a.homes.find(c.from) == nil:
		return true
	case !l.Shape.Strict:
		return a.now > c.at+claimLife+a.homes.usual
	case c.granted > 0:
		return a.now > c.at+strictGrantLife
	}
	return a.now > c.at+a.life(l)
}

// misdirected reports whether a claim on another's key seems to be on its way there, and so
// gets nothing here: one of the two members has yet to hear of a join or a leave. A member that
// has given up on its home is served at once, and one that keeps asking in the end.
func (a *Admission) misdirected(k *contest, c *claim) bool {
	recent := a.now < c.began+a.patience(k.entry.Limit())/2
	return recent && !c.StandIn
}

// restate makes a statement its member's claim, and returns that. It returns nil if a later
// one has come first.
func (h *home) restate(from ID, st *wire.Statement, now int64) *claim {
	c := &claim{from: from, began: now}
	if i := slices.IndexFunc(h.claims, func(c *claim) bool { return c.from == from }); i >= 0 {
		c = h.claims[i]
	}
	if st.Number < c.Number {
		return nil
	}
	if c.granted == c.Want { // it was not waiting, so it goes to the back of the line
		h.claims = slices.DeleteFunc(h.claims, func(other *claim) bool { return other == c })
		h.claims = append(h.claims, c)
	}
	used := max(0, st.Spent-c.Spent) // of the grant, and now in the counts
	c.granted = min(st.Want, max(0, c.granted-used))
	c.Statement = *st
	c.at = now
	return c
}

// rule sends a ruling. If the key is full it brings the latest counts, by which the member
// can refuse without asking, and say when to come back.
func (a *Admission) rule(k *contest, to ID, r *wire.Ruling, full bool) {
	if to == a.homes.self().ID {
		a.takeRuling(k, to, r)
		return
	}
	rec := wire.Record{Key: *k.entry.Key(), Shape: &k.entry.Limit().Shape}
	if full && !k.entry.GivesBack() {
		rec = a.store.LatestCells(k.entry, latestSlices)
	}
	rec.Ruling = r
	a.outbox.add(to, rec)
}
