package engine

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// maxTickets is how many of a key's tickets may be out, so that all fit a packet.
	// From fewTickets on they are spaced out, so that the last is not reached in a hold.
	maxTickets, fewTickets = 16, 4
	// A ticket for manyChecks is worth repeating even while the home keeps it.
	manyChecks = 8
)

// ticket is checks on one key that ask its home together.
type ticket struct {
	wire.Ticket // Number is 0 while checks may still join, and Amount is what is undecided
	holds       []*Hold
	undecided   int
	deadline    int64

	// The deputy is asked if the home is overdue. It is the next in the key's order, or the
	// home that the ticket had before its key moved.
	home, deputy *peer
	sentAt       int64
	homeLastSent int64 // the home's lastSent at sentAt, to tell whether it has spoken since
	repeatAt     int64
	kept         bool // the home has it, and has yet to decide

	grant             wire.Grant
	granted, byDeputy bool
	ended             bool  // its checks no longer wait for it
	taken             int64 // by those of them that have been admitted
}

// refused reports whether the home has given the ticket nothing.
func (t *ticket) refused() bool { return t.granted && !t.byDeputy && t.grant.Ahead > t.Ceiling-t.Least }

// joinTicket adds a charge to the ticket that is gathering. The first on a key goes
// out at once, and later ones when the driver flushes, so that a burst is one ticket.
func (e *Engine) joinTicket(now int64, c *Charge, h *Hold) *ticket {
	k := c.contest
	if len(k.tickets) == 0 {
		e.stir(k)
	} else {
		e.schedule(k, now)
	}
	if n := len(k.tickets); n == 0 || k.tickets[n-1].Number != 0 || k.tickets[n-1].ended {
		k.tickets = append(k.tickets, &ticket{Ticket: wire.Ticket{Least: c.Cost}, home: e.homeOf(k), deadline: now + e.patience(c.Limit)})
	}
	t := k.tickets[len(k.tickets)-1]
	t.Amount, t.Least, t.Ceiling = crdt.Sum(t.Amount, c.Cost), min(t.Least, c.Cost), max(t.Ceiling, c.ceiling())
	t.holds, t.undecided = append(t.holds, h), t.undecided+1
	k.checks, k.withheld = k.checks+1, c.Withheld
	return t
}

// leaveTicket takes a charge off its ticket. After the last, whoever may have
// reserved room for the ticket is told what has become of it.
func (e *Engine) leaveTicket(c *Charge) {
	k, t := c.contest, c.ticket
	t.Amount, t.undecided = max(0, t.Amount-c.Cost), t.undecided-1
	if c.Counted {
		t.taken = crdt.Sum(t.taken, c.Cost)
	}
	if t.undecided > 0 {
		return
	}
	k.tickets = slices.DeleteFunc(k.tickets, func(other *ticket) bool { return other == t })
	if t.Number != 0 && !t.refused() {
		k.owe(t.home, false)
	}
	if t.deputy != nil {
		k.owe(t.deputy, false)
	}
	if t.home == e.self && t.taken > 0 && c.Limit.Shape.Strict {
		k.owe(e.deputyOf(k), false) // or the count would be lost with this replica
	}
	e.stir(k)
}

// tendTickets sends, repeats and ends a key's tickets, and says all that is owed. It
// returns when it next has work.
func (e *Engine) tendTickets(s *scratch, k *contest) (next int64) {
	next = never
	for i, t := range k.tickets {
		if !t.ended && s.now >= t.deadline {
			e.lapse(s.now, t)
		}
		if t.ended {
			continue
		}
		switch {
		case t.Number == 0:
			t.repeatAt = e.sendAt(k, i)
			if s.now >= t.repeatAt {
				e.sendTicket(s.now, k, t)
			}
		case t.home != e.homeOf(k):
			e.moveTicket(s.now, k, t)
		case s.now >= t.repeatAt:
			e.repeatTicket(s.now, k, t)
		}
		next = min(next, t.deadline, t.repeatAt)
	}
	e.sendStatements(s, k)
	return next
}

// sendAt returns when a key's i-th ticket may go out.
func (e *Engine) sendAt(k *contest, i int) int64 {
	switch {
	case i >= maxTickets:
		return never
	case i >= fewTickets:
		return k.tickets[i-1].sentAt + e.hold/(maxTickets-fewTickets)
	}
	return 0
}

func (e *Engine) sendTicket(now int64, k *contest, t *ticket) {
	if t.Number == 0 {
		t.Number = e.nextNumber()
		e.stats.asks.Add(1)
	}
	t.home, t.sentAt, t.kept = e.homeOf(k), now, false
	t.homeLastSent, t.repeatAt = t.home.lastSent, now+max(t.home.overdueAfter(), (t.deadline-now)/8)
	k.owe(t.home, true)
	if t.deputy == t.home {
		t.deputy = nil
	}
	if t.home.absent {
		e.askDeputy(now, k, t)
	}
}

// moveTicket takes a ticket to its key's new home. That answer may come too late, so the
// old home stays on as its deputy, if it has none and a deputy's grant would serve.
func (e *Engine) moveTicket(now int64, k *contest, t *ticket) {
	k.owe(t.home, false)
	if t.deputy == nil && !t.home.away && !k.entry.Limit.Shape.Strict {
		t.deputy = t.home
	}
	e.sendTicket(now, k, t)
}

// repeatTicket asks again, for as long as an answer could come in time.
func (e *Engine) repeatTicket(now int64, k *contest, t *ticket) {
	// Word that came within a round trip may have left before the home failed.
	if !t.kept && t.home.heardAt <= t.sentAt+t.home.rtt {
		e.askDeputy(now, k, t)
	}
	if t.home == e.self || now+t.home.rtt > t.deadline {
		t.repeatAt = never
		return
	}
	// Some five tries fit a hold in one rack. A long hold has no need of more.
	t.repeatAt = now + max(t.home.overdueAfter()/4, (t.deadline-t.sentAt)/12)
	if !t.home.absent || k.entry.Limit.Shape.Strict {
		k.owe(t.home, true)
	}
}

func (e *Engine) askDeputy(now int64, k *contest, t *ticket) {
	if t.deputy == nil {
		if deputy := e.deputyOf(k); deputy != t.home && now+deputy.rtt <= t.deadline {
			t.deputy = deputy
		}
	}
	if t.deputy != nil && !t.granted {
		k.owe(t.deputy, true)
	}
}

// lapse ends a ticket that its home has not answered in time.
func (e *Engine) lapse(now int64, t *ticket) {
	if p := t.home; t.Number != 0 && p != e.self && p.lastSent == t.homeLastSent && now-t.sentAt > p.overdueAfter() {
		p.absent = true
	}
	e.endTicket(t)
}

func (e *Engine) endTicket(t *ticket) {
	t.ended = true
	for _, h := range t.holds {
		h.tickets--
		if h.tickets == 0 || t.refused() {
			e.contests.ripe = append(e.contests.ripe, h)
		}
	}
}

// takeGrants gives the tickets what a ruling says of them. A deputy's grant serves only
// if the home's does not come in time. Only a home grants a strict ticket, so whoever
// does has become the home.
func (e *Engine) takeGrants(now int64, k *contest, from *peer, r *wire.Ruling) {
	for _, t := range k.tickets {
		// A process that has been stopped may find a grant whose reservation has lapsed.
		stale := now > t.deadline && k.entry.Limit.Shape.Strict
		if t.ended || stale || from != t.home && from != t.deputy {
			continue
		}
		if i := slices.IndexFunc(r.Grants, func(g wire.Grant) bool { return g.Number == t.Number }); i >= 0 {
			t.grant, t.granted, t.byDeputy = r.Grants[i], true, from != t.home
			if !t.byDeputy || k.entry.Limit.Shape.Strict {
				e.endTicket(t)
			}
		} else if from == t.home && r.Kept >= t.Number && !t.kept {
			t.kept = true
			e.putOffRepeat(k, t)
		}
	}
}

// putOffRepeat spares a kept ticket the repeats that its few checks have not earned. One
// that could break the bound by itself is still repeated in time, in case its grant is lost.
func (e *Engine) putOffRepeat(k *contest, t *ticket) {
	if len(t.holds) >= manyChecks {
		return
	}
	t.repeatAt = t.sentAt + t.Patience + t.home.overdueAfter()
	if t.Amount > tolerance(k.entry.Limit, e.members.Load()) {
		t.repeatAt = min(t.repeatAt, t.deadline-t.home.overdueAfter())
	}
}
