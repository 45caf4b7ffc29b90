package engine

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// maxStated is about how many cells a statement has room for.
const maxStated = 256

// asker is this replica's side of its talk with a key's home.
type asker struct {
	tickets []*ticket // oldest first
	waiting int64     // the cost of the checks that wait here
	unasked int64     // the part of it that waits only for other keys' homes

	spent        int64 // a running total of what has been spent of the share
	checks       int64 // since the last statement that wanted a ruling
	withheld     int64 // from the last check that told or asked
	refusedAt    int64
	tellingUntil int64 // the answer to a tell may be on its way
	owed         []owed

	// The home's last word. Room and flooded hold until newsUntil. Until fullUntil
	// checks are refused here, and told to come back at retryAt.
	newsFrom           *peer
	newsSent           int64
	newsUntil          int64
	room               int64
	flooded            bool
	fullUntil, retryAt int64
	fullUnder          *Limit

	// The home has this replica's cells up to statedAt, but for those from the slice
	// refundedFrom on, which changed at refundedAt.
	statedAt                 int64
	refundedAt, refundedFrom int64

	ranked   int64 // the version of the ranking in which homePeer was found
	homePeer *peer
}

// owed is a statement that is to be sent before the step ends.
type owed struct {
	to     *peer
	wanted bool  // a ruling is wanted in return
	recall int64 // the recall that it answers
}

// owe has a statement sent to a member. It gets only one in a step.
func (a *asker) owe(to *peer, wantRuling bool) *owed {
	i := slices.IndexFunc(a.owed, func(o owed) bool { return o.to == to })
	if i < 0 {
		i, a.owed = len(a.owed), append(a.owed, owed{to: to})
	}
	a.owed[i].wanted = a.owed[i].wanted || wantRuling
	return &a.owed[i]
}

// narrow returns the room that a share is worked out from, given that of the counts.
func (k *contest) narrow(now, room, withheld int64) int64 {
	if k.home != nil {
		room -= min(room, crdt.Sum(k.home.reserved, k.home.unheard))
	}
	if now < k.newsUntil {
		room = min(room, k.room-withheld)
	}
	return room
}

// full reports whether the home has said that the key admits nothing for now.
func (k *contest) full(now int64) bool { return now < k.fullUntil && k.fullUnder == k.entry.Limit }

// refuse gives a charge on a full key its verdict.
func (k *contest) refuse(now int64, c *Charge) {
	c.decide(c.Limit.Capacity())
	wait := time.Duration(k.retryAt - now)
	if v := &c.Verdict; !v.Never {
		v.ResetAfter = wait
		if c.Cost == 1 && c.Withheld == 0 || wait > v.RetryAfter {
			v.RetryAfter = wait
		}
	}
}

func (e *Engine) refusedLately(now int64, k *contest) bool {
	return k.refusedAt != 0 && now-k.refusedAt <= 2*e.hold
}

// tell shows the home what has been spent of the share. Its answer renews the share.
func (e *Engine) tell(now int64, k *contest) {
	if e.hold == 0 {
		e.push(k)
		return
	}
	k.tellingUntil = now + 2*e.homeOf(k).overdueAfter()
	e.oweHome(k, true)
	e.stats.pushes.Add(1)
}

// oweHome has a statement sent to a key's home, and to its deputy if the home is absent.
func (e *Engine) oweHome(k *contest, wantRuling bool) {
	home := e.homeOf(k)
	k.owe(home, wantRuling)
	if home.absent {
		k.owe(e.deputyOf(k), wantRuling)
	}
	e.stir(k)
}

func (e *Engine) sendStatements(s *scratch, k *contest) {
	for _, o := range k.owed {
		st := e.statement(s, k, o)
		switch {
		case o.to == e.self:
			e.takeStatement(s, k, e.self, 0, st)
		case !o.to.gone:
			if o.wanted {
				o.to.expect(s.now)
			}
			s.mail(o.to, wire.ToHome, k.entry, wire.Record{Cells: e.ownCells(s, k.entry, e.unstatedFrom(k, o.to)), Statement: st})
		}
	}
	k.owed = k.owed[:0]
}

func (e *Engine) statement(s *scratch, k *contest, o owed) *wire.Statement {
	st := s.newStatement()
	st.Recall, st.Flooded = o.recall, e.refusedLately(s.now, k)
	if o.recall != 0 && e.homeOf(k) == e.self {
		st.Used = e.read(k.shard, k.entry, s.now).Used
	}
	if o.wanted {
		st.At, st.Spent = s.now, k.spent
		st.Checks, st.Withheld, k.checks = k.checks, k.withheld, 0
	}
	for _, t := range k.tickets {
		if t.Number == 0 || o.to != t.home && o.to != t.deputy {
			continue
		}
		// The home may keep a ticket for over half of the time that its way there and back
		// leaves, so that a lost answer can be repeated. A deputy has no time for that.
		slack := max(0, t.deadline-s.now-o.to.slowest)
		patience := slack * 3 / 5
		if o.to != t.home && !t.home.absent {
			patience = slack * 9 / 10
		}
		if o.to == t.home && !t.kept {
			t.Patience = patience
		}
		st.Tickets = append(st.Tickets, t.Ticket)
		st.Tickets[len(st.Tickets)-1].Patience = patience
	}
	if l := k.entry.Limit; len(st.Tickets) > 0 {
		if !l.Holds() { // slots move from slice to slice
			st.From = l.Slice(e.Time(s.now))
		}
		st.Counted = max(0, k.entry.State.Counts().Spent(self, st.From))
	}
	return st
}

// unstatedFrom returns the first slice in which a peer may lack this replica's cells.
func (e *Engine) unstatedFrom(k *contest, to *peer) int64 {
	l := k.entry.Limit
	if l.Holds() {
		return 0
	}
	from := e.unsyncedFrom(l)
	if to != nil && to == k.newsFrom && k.statedAt != 0 {
		from = max(from, l.Slice(e.Time(k.statedAt)))
	}
	if k.refundedAt != 0 {
		from = min(from, k.refundedFrom)
	}
	return from
}

// takeRuling takes in what a home, or a deputy, has said.
func (e *Engine) takeRuling(s *scratch, k *contest, from *peer, sent int64, r *wire.Ruling) {
	e.takeGrants(s.now, k, from, r)
	home := e.homeOf(k)
	if (from == home || home.absent) && (from != k.newsFrom || sent >= k.newsSent) {
		e.takeNews(s.now, k, from, r)
		k.newsFrom, k.newsSent = from, sent
	}
	if r.Recall != 0 && e.heeds(s, k, from) {
		k.owe(from, false).recall = r.Recall
	}
	// A ruling to oneself comes in the contest's own turn, which need not be repeated.
	if from != e.self || len(k.owed) > 0 {
		e.stir(k)
	}
}

func (e *Engine) takeNews(now int64, k *contest, from *peer, r *wire.Ruling) {
	k.room, k.flooded, k.newsUntil = r.Room, r.Flooded, now+e.newsLife()
	k.fullUntil = 0
	if r.Full > 0 {
		k.retryAt, k.fullUnder = now+min(r.Full, lastTime)-from.rtt/2, k.entry.Limit
		// In two syncs the counts have come, and a refund may have too.
		k.fullUntil = min(k.retryAt-from.rtt, now+2*int64(e.cfg.SyncInterval))
	}
	if from != k.newsFrom {
		k.statedAt = 0
	}
	if r.At == 0 || r.At > now {
		return
	}
	k.statedAt = r.At
	if r.At > k.refundedAt {
		k.refundedAt = 0
	}
	k.entry.Unconfirmed.Keep(k.spent - r.Spent)
	if r.At >= k.tellingUntil-2*from.overdueAfter() {
		k.tellingUntil = 0
	}
}

// heeds reports whether to answer a recall. The answer lets a new home decide on a
// strict key, so it is withheld until no other can.
func (e *Engine) heeds(s *scratch, k *contest, from *peer) bool {
	if !k.entry.Limit.Shape.Strict {
		return true
	}
	if home := e.homeOf(k); home != from {
		e.doubt(s, home)
		return false
	}
	return !slices.ContainsFunc(k.tickets, func(t *ticket) bool { return t.ended && t.granted && t.home != from && t.deputy != from })
}
