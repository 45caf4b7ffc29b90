package admit

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// asker is this member's side of its talk with a key's home.
type asker struct {
	waiting []*part // oldest first; those that have left are dropped by reviewDue
	want    int64   // the cost of those that are undecided
	spent   int64   // a running total of the cost that this member has admitted
	// reviewAt is no later than that of any check that waits, so that few steps walk the line.
	reviewAt int64
	blocked  bool // the last ruling left some check without room

	homeID   ID    // where the last statement went
	rollCall int64 // the last from there
	claimed  int64 // the want that the home takes this member to have
	changed  bool  // there is something else to tell it

	// Statements are numbered by the time. Sent is the last, news is the first that said
	// what that one says, and ruled is the last that the home has answered.
	sent, news, ruled int64
	repeatAt          int64

	// The home may lack this member's cells from the slice refundedFrom on, until it has
	// answered a statement later than refundedAt.
	refundedAt, refundedFrom int64

	share, shareUntil int64 // the most that the home allows, and until when
	used              int64 // what the home had counted at its last ruling
	// Checks whose ceiling is below crowdedOut have no room, and keep a higher class waiting.
	crowdedOut int64
	backedUp   int64 // spent, at the last backUp
}

// wants returns the cost that waits for a key. K may be nil.
func (k *contest) wants() int64 {
	if k == nil {
		return 0
	}
	return k.want
}

// answered reports whether the home has answered all that it has been told.
func (k *asker) answered() bool { return k.ruled >= k.news }

// tell has the key's home sent a new statement.
func (a *Admission) tell(k *contest) {
	k.changed = true
	a.stir(k)
}

// join makes a part wait for its key's home.
func (a *Admission) join(k *contest, p *part) {
	p.contest = k
	p.asked = a.number + 1
	if p.answer != yielded || !slices.Contains(k.waiting, p) { // it may have left in this very step
		k.waiting = append(k.waiting, p)
	}
	k.want = crdt.Sum(k.want, p.cost)
	a.tell(k)
}

// leave takes a part out of its key's want, which gives back any grant that it has.
func (a *Admission) leave(p *part) {
	if k := p.contest; k != nil {
		k.want = max(0, k.want-p.cost)
		p.contest = nil
		a.stir(k)
	}
}

// attend decides those of a key's checks that can be, and sends the statement that is due.
// It returns when it next has work.
func (a *Admission) attend(k *contest) (next int64) {
	if k.reviewAt <= a.now || k.want == 0 {
		a.reviewDue(k)
	}
	next = k.reviewAt

	a.store.Acquire(k.entry)
	defer a.store.Release(k.entry)
	repeats := k.want > 0 || !k.answered() && a.now < k.news+a.reportLife(k.entry.Limit())
	changed := k.changed || k.want != k.claimed
	if !repeats && !changed {
		return next
	}
	home := a.findHome(k)
	flushing := a.contests.flushAt == 0
	switch changed = changed || k.changed; {
	case changed && (k.blocked || !k.answered()) && !flushing:
		return a.now // so that the rest of a burst goes in one statement
	case changed || a.now >= k.repeatAt:
		a.state(k, home, changed)
	}
	return min(next, k.repeatAt)
}

// reviewDue walks a key's line, and reviews the checks whose time has come.
func (a *Admission) reviewDue(k *contest) {
	next := int64(never)
	for _, p := range k.waiting {
		if p.contest == k && p.hold.reviewAt <= a.now {
			a.review(p.hold)
		}
		if p.contest == k {
			next = min(next, p.hold.reviewAt)
		}
	}
	k.reviewAt = next
	k.waiting = slices.DeleteFunc(k.waiting, func(p *part) bool { return p.contest != k })
	k.blocked = k.blocked && len(k.waiting) > 0
}

// findHome returns the home of a locked contest. A new one has granted nothing, and knows
// only what the stream has brought.
func (a *Admission) findHome(k *contest) *member {
	home := a.homes.of(k.entry, a.now)
	if home.ID == k.homeID {
		return home
	}
	last := a.homes.find(k.homeID)
	k.homeID = home.ID
	if last != nil && k.claimed > 0 {
		// Or it would keep room for checks that have gone elsewhere.
		a.deliver(k, last, &wire.Statement{Number: a.nextNumber(), Spent: k.spent, Ceiling: k.ceiling()})
	}
	k.rollCall = 0
	k.ruled = 0
	k.changed = true
	for _, p := range k.waiting {
		p.answer = unanswered
		p.asked = a.number + 1
	}
	return home
}

// state sends the home of a locked contest a statement, which is news or a repeat.
func (a *Admission) state(k *contest, home *member, news bool) {
	k.sent = a.nextNumber()
	if news {
		k.news = k.sent
	}
	k.changed = false
	k.claimed = k.want
	backoff := min((a.now-k.news)/2, silence/4)
	k.repeatAt = a.now + max(a.homes.tripTo(home), backoff)
	k.idleAt = a.now + a.life(k.entry.Limit())
	if home != a.homes.self() {
		home.owe(a.now)
	}
	a.deliver(k, home, &wire.Statement{
		Number:   k.sent,
		Spent:    k.spent,
		Want:     k.want,
		Ceiling:  k.ceiling(),
		RollCall: k.rollCall,
		StandIn:  a.homes.standsIn(home, k.entry.Key(), a.now),
	})
}

func (a *Admission) nextNumber() int64 {
	a.number = max(a.now, a.number+1)
	return a.number
}

// deliver gives a member a statement, with the cells that it may lack.
func (a *Admission) deliver(k *contest, to *member, st *wire.Statement) {
	if to == a.homes.self() {
		a.hear(k, to.ID, st)
		return
	}
	rec := a.store.OwnCells(k.entry, a.unstatedFrom(k))
	rec.Statement = st
	a.outbox.add(to.ID, rec)
	a.waits.Statements++
}

// ceiling is the lowest among the checks that wait, or else the limit of a locked contest. What
// the home grants under it serves any check, and a higher one that it does not serve asks again.
func (k *contest) ceiling() int64 {
	lowest := int64(never)
	for _, p := range k.waiting {
		if p.contest == k {
			lowest = min(lowest, p.ceiling)
		}
	}
	if lowest == never {
		return k.entry.Limit().Capacity()
	}
	return lowest
}

// unstatedFrom returns the first slice in which the home may lack this member's cells.
func (a *Admission) unstatedFrom(k *contest) int64 {
	l := k.entry.Limit()
	from := a.store.UnconfirmedFrom(l)
	if k.ruled != 0 && !l.Holds() {
		from = max(from, l.Slice(a.store.Time(k.ruled))-1) // a number may run a little ahead of the time
	}
	if k.refundedAt != 0 {
		from = min(from, k.refundedFrom)
	}
	return from
}
