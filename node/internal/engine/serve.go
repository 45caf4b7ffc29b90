package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// releaseWithin is ample for word of a release to come, even from a starved process.
const releaseWithin = int64(100 * time.Millisecond)

// serve decides the tickets that can be decided, and sends the rulings that are owed.
// It returns when it next has work.
func (e *Engine) serve(s *scratch, k *contest) (next int64) {
	h, reading := k.home, e.read(k.shard, k.entry, s.now)
	used := reading.Used
	if s.now < h.toldUntil && (h.told > used || k.entry.Limit.Holds()) {
		used = h.told
	}
	if used < h.lastUsed {
		if s.now-h.freedAt > e.hold {
			h.freed = 0
		}
		h.freedAt, h.freed = s.now, h.freed+h.lastUsed-used
	}
	h.lastUsed = used
	next = e.countReserved(s.now, k)
	e.takeOver(s.now, k)
	free := max(0, k.entry.Limit.Capacity()-h.withheld-crdt.Sum(used, h.reserved))
	e.recallShares(s, k, free-h.wanted(), free)
	h.unheard = h.unheardShares(s.now)
	if h.wanted() > k.entry.Limit.Capacity() {
		h.floodedAt = s.now
	}

	// A place that waits for unheard shares keeps its turn, though a later one is due first.
	var kept int64
	h.queue = slices.DeleteFunc(h.queue, func(pl *place) bool {
		ahead := crdt.Sum(crdt.Sum(used, h.reserved), kept)
		until := e.waitUntil(s.now, k, pl, used, ahead)
		if s.from != nil && pl.caller.peer == e.self && k.entry.Limit.Holds() && pl.Ceiling-ahead < pl.Least {
			// Word of a freed slot may lie behind this message. A flush comes after the backlog.
			until = max(until, s.now+1)
		}
		if until > s.now {
			if room := pl.Ceiling - ahead; room >= pl.Least && h.unheard > 0 {
				kept += min(room, pl.Amount)
			}
			next = min(next, until)
			return false
		}
		e.grant(s.now, k, pl, ahead, &reading)
		next = min(next, pl.caller.checkAt())
		return true
	})
	e.announceFlood(s.now, h)
	next = min(next, e.repeatRecalls(s.now, h))
	e.sendRulings(s, k, &reading)
	return next
}

// countReserved sums the room that is reserved. A caller that is slow to say what
// became of its grant is asked, and in the end the stream will have told.
func (e *Engine) countReserved(now int64, k *contest) (next int64) {
	h := k.home
	// The bound leaves no room for a share of the home's own that it does not count.
	h.reserved, h.doubtful, next = k.unasked, 0, never
	life := e.newsLife() + int64(e.cfg.StrictHold)
	for _, c := range h.callers {
		if len(c.places) == 0 {
			continue
		}
		h.drop(c, func(pl *place) bool { return now-max(c.heardAt, pl.decidedAt) >= life })
		var reserved int64
		for _, pl := range c.places {
			reserved = crdt.Sum(reserved, pl.reserved)
		}
		if reserved == 0 {
			continue
		}
		// Counts that have overtaken its statement are grants that it has used.
		reserved = max(0, reserved-e.overtaken(k, c))
		h.reserved = crdt.Sum(h.reserved, reserved)
		if c.awaited() {
			h.doubtful = crdt.Sum(h.doubtful, reserved)
		}
		if now >= c.checkAt() {
			e.recall(now, c, e.nextNumber())
		}
		next = min(next, c.checkAt())
	}
	return next
}

// wanted is the demand of the tickets that have not been decided.
func (h *home) wanted() (sum int64) {
	for _, pl := range h.queue {
		sum = crdt.Sum(sum, pl.Amount)
	}
	return sum
}

// waitUntil returns for how long news that is on its way could change a ticket's grant.
// Ahead is the usage that comes before it, of which used is counted.
func (e *Engine) waitUntil(now int64, k *contest, pl *place, used, ahead int64) int64 {
	h, l := k.home, k.entry.Limit
	if l.Shape.Strict && (e.homeOf(k) != e.self || !h.collected(pl)) {
		return never // a strict ticket is never granted on what is known
	}
	until, room := now, pl.Ceiling-ahead
	switch {
	case now >= pl.due && l.Shape.Strict && room < pl.Least && room+h.doubtful >= pl.Least:
		return never // nor refused for a grant that may never have arrived
	case now >= pl.due:
		return now
	case room >= pl.Least && h.unheard > 0 && room-pl.Amount < h.unheard, !h.collected(pl):
		until = pl.due
	case room >= pl.Least && now < e.reserve.narrowBy:
		until = e.reserve.narrowBy
	case room >= pl.Amount:
	case ahead > used && pl.Ceiling-used >= pl.Least:
		// A reservation may yet be given back.
		if !h.givesWay(pl) {
			until = pl.due
		}
	case l.Holds():
		// So may a slot.
		e.recallSlots(now, k)
		until = pl.arrivedAt + max(min(e.hold, releaseWithin), 2*pl.caller.peer.overdueAfter())
	}
	return min(until, pl.due)
}

// givesWay reports whether a ticket must not wait for the reservations ahead of it.
//
// In a flood, two requests may each have the room of one key reserved, and wait for the
// other's. The younger then gives way, as in the wait-die scheme of databases.
func (h *home) givesWay(pl *place) (behindOlder bool) {
	if pl.Joint == 0 || h.floodedAt < pl.arrivedAt {
		return false
	}
	for _, c := range h.callers {
		for _, other := range c.places {
			if other.reserved == 0 {
				continue
			}
			if other.Joint == 0 || cmp.Or(cmp.Compare(other.Joint, pl.Joint), cmp.Compare(c.peer.id, pl.caller.peer.id)) > 0 {
				return false
			}
			behindOlder = true
		}
	}
	return behindOlder
}

func (e *Engine) grant(now int64, k *contest, pl *place, ahead int64, reading *bucket.Reading) {
	h, l := k.home, k.entry.Limit
	pl.decided, pl.decidedAt, pl.caller.owed = true, now, true
	if home := e.homeOf(k); (!h.collected(pl) || home != e.self && now >= h.toldUntil) && !e.flooded(now, h) {
		ahead = e.lessFreed(k.entry, ahead, func(p *peer) bool { return h.caller(p).heardAt >= pl.arrivedAt })
	}
	if short := crdt.Sum(ahead, pl.Amount) - pl.Ceiling; short > 0 && e.lostItsSlots(now, k, pl) {
		lost := min(short, ahead, h.freed, tolerance(l, e.members.Load()))
		ahead, h.freed = ahead-lost, h.freed-lost
	}
	pl.grant = wire.Grant{Number: pl.Number, Ahead: ahead}
	if room := pl.Ceiling - ahead; room >= pl.Least {
		pl.reserved, h.grantedAt = min(room, pl.Amount), now
	}
	if pl.reserved < pl.Amount && pl.Ceiling >= l.Capacity() {
		h.floodedAt = now
	}
	if l.Queues() {
		pl.grant.Delay = int64(l.Decide(&k.entry.State, reading, bucket.Demand{Cost: 1, Promised: ahead - reading.Used}).Delay)
	}
	h.reserved = crdt.Sum(h.reserved, pl.reserved)
}

func (e *Engine) flooded(now int64, h *home) bool {
	return h.floodedAt != 0 && now-h.floodedAt <= e.newsLife()
}

// lostItsSlots reports whether a ticket may have lost its slots to one that overtook it.
//
// A client with as many workers as slots sends each request as it frees a slot. One from
// nearby can take a slot that was freed for one from afar, which has no time to wait for
// the next release. Unless the client is known to want more, it is given the benefit.
func (e *Engine) lostItsSlots(now int64, k *contest, pl *place) bool {
	h, l := k.home, k.entry.Limit
	trip := pl.caller.peer.slowest
	return l.Holds() && !l.Shape.Strict && l.Capacity() > 1 && pl.Patience < trip && !e.flooded(now, h) &&
		h.freedAt >= pl.arrivedAt-trip && h.grantedAt >= pl.arrivedAt-trip/2
}

// expectedWithin returns how much more will be spent in a round trip, if the room goes on
// falling as it has. A share that is renewed now is heard of that much later, and must fit
// what is left by then.
func (h *home) expectedWithin(now, trip, room int64) int64 {
	fallen := float64(max(0, h.markedRoom-room))
	return int64(min(float64(room), fallen*float64(trip)/float64(max(1, now-h.markedAt, trip/16))))
}

func (e *Engine) sendRulings(s *scratch, k *contest, reading *bucket.Reading) {
	h, l := k.home, k.entry.Limit
	var news wire.Ruling
	news.Room = max(0, l.Capacity()-crdt.Sum(crdt.Sum(reading.Used, h.reserved), h.wanted()))
	news.Flooded = e.flooded(s.now, h)
	// Reservations may be given back, so only what is counted keeps a client out.
	if news.Flooded && reading.Used >= l.Capacity() && !k.entry.State.Counts().Refunded() {
		news.Full = int64(l.Decide(&k.entry.State, reading, bucket.Demand{Cost: 1}).RetryAfter)
	}
	if s.now-h.markedAt > e.hold {
		h.markedAt, h.markedRoom = s.now, news.Room
	}
	for _, c := range h.callers {
		if !c.owed {
			continue
		}
		c.owed = false
		r := s.newRuling(news)
		r.Kept, r.At, r.Spent = c.kept, c.at, c.spent
		if !news.Flooded {
			r.Room -= min(r.Room, h.expectedWithin(s.now, c.peer.slowest, r.Room))
		}
		if c.awaited() {
			r.Recall = c.asked
		}
		for _, pl := range c.places {
			if pl.decided {
				r.Grants = append(r.Grants, pl.grant)
			}
		}
		e.sendRuling(s, k, c.peer, r)
	}
}

func (e *Engine) sendRuling(s *scratch, k *contest, to *peer, r *wire.Ruling) {
	switch {
	case to == e.self:
		e.takeRuling(s, k, to, 0, r)
		return
	case to.gone:
	case to.legacy() && r.Recall != 0 && r.At == 0:
		e.askLegacy(s, k, to, r.Recall)
	default:
		s.mail(to, wire.FromHome, k.entry, wire.Record{Ruling: r})
	}
	k.home.credit--
}
