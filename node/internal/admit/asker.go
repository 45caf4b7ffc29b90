package admit

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// slotTrips is how many round trips a check waits for word of a freed slot or a refund.
const slotTrips = 8

// asker is this member's side of its talk with a key's home.
type asker struct {
	waiting []*part // oldest first; those of decided holds are dropped by attend
	want    int64   // the cost of those that are undecided
	spent   int64   // a running total of the cost that this member has admitted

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
	backedUp          int64 // spent, at the last backUp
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
	k.waiting = append(k.waiting, p)
	k.want = crdt.Sum(k.want, p.cost)
	a.tell(k)
}

func (k *asker) leave(p *part) { k.want = max(0, k.want-p.cost) }

// attend decides those of a key's checks that can be, and sends the statement that is due.
// It returns when it next has work.
func (a *Admission) attend(k *contest) (next int64) {
	next = never
	for _, p := range k.waiting {
		if !p.hold.decided && p.hold.reviewAt <= a.now {
			a.review(p.hold)
		}
		if !p.hold.decided {
			next = min(next, p.hold.reviewAt)
		}
	}
	k.waiting = slices.DeleteFunc(k.waiting, func(p *part) bool { return p.hold.decided })

	a.store.Acquire(k.entry)
	defer a.store.Release(k.entry)
	// With nothing waiting a statement is given up in the end, as the stream has told.
	repeats := k.want > 0 || !k.answered() && a.now < k.news+a.life(k.entry.Limit())
	changed := k.changed || k.want != k.claimed
	if !repeats && !changed {
		return next
	}
	home := a.findHome(k)
	flushing := a.contests.flushAt == 0
	switch changed = changed || k.changed; {
	case changed && !k.answered() && !flushing:
		return a.now // so that the rest of a burst goes in one statement
	case changed || a.now >= k.repeatAt:
		a.state(k, home, changed)
	}
	return min(next, k.repeatAt)
}

// findHome returns the home of a locked contest. A new one has granted nothing, and knows
// only what the stream has brought.
func (a *Admission) findHome(k *contest) *member {
	home := a.homes.of(k.entry, a.now)
	if home.ID == k.homeID {
		return home
	}
	k.homeID = home.ID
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
	a.number = max(a.now, a.number+1)
	k.sent = a.number
	if news {
		k.news = k.sent
	}
	k.changed = false
	k.claimed = k.want
	backoff := min((a.now-k.news)/2, silence/4)
	k.repeatAt = a.now + max(a.homes.tripTo(home), backoff)
	k.idleAt = a.now + a.life(k.entry.Limit())

	st := &wire.Statement{Number: k.sent, Spent: k.spent, Want: k.want, Withheld: k.withheld(), RollCall: k.rollCall}
	if home == a.homes.self() {
		a.hear(k, home.ID, st)
		return
	}
	rec := a.store.OwnCells(k.entry, a.unstatedFrom(k))
	rec.Statement = st
	a.outbox.add(home.ID, rec)
	a.waits.Statements++
	home.owe(a.now)
}

// withheld is that of the lowest priority that waits. What the home grants under it serves
// any check, and a higher one that it does not serve asks again.
func (k *asker) withheld() (most int64) {
	for _, p := range k.waiting {
		most = max(most, p.withheld)
	}
	return most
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

// takeWarning takes in a ruling that answers no statement.
func (a *Admission) takeWarning(k *contest, from ID, r *wire.Ruling) {
	k.share = r.Share
	k.shareUntil = a.now + a.newsLife
	if r.RollCall != 0 && a.findHome(k).ID == from {
		k.rollCall = r.RollCall
		a.tell(k)
	}
	if a.store.Unconfirmed(k.entry) > 0 {
		a.tell(k)
	}
}

// takeRuling gives the checks of a locked contest what their home has said.
func (a *Admission) takeRuling(k *contest, from ID, r *wire.Ruling) {
	if from != k.homeID || r.Number < k.ruled || r.Number > k.sent {
		return
	}
	k.ruled = r.Number
	k.share = r.Share
	k.shareUntil = a.now + a.newsLife
	if r.Number > k.refundedAt {
		k.refundedAt = 0
	}
	if r.Final && r.Number == k.sent {
		k.claimed = r.Granted
	}
	// What has been admitted since the statement comes out of the grant first.
	taken := max(0, k.spent-r.Spent)
	k.entry.ConfirmAllBut(taken)
	for _, p := range k.waiting {
		if p.hold.decided || p.asked > r.Number {
			continue
		}
		if p.answer == granted || p.cost <= r.Granted-taken {
			p.grant(crdt.Sum(r.Ahead, taken), time.Duration(r.Turn)+k.entry.Limit().Turns(taken))
			taken = crdt.Sum(taken, p.cost)
		} else {
			p.deny(crdt.Sum(r.Ahead, taken), r.Final && p.withheld >= r.Withheld || a.waitedForRelease(k, p), a.now)
		}
		p.hold.reviewAt = 0
	}
	a.stir(k)
}

func (p *part) grant(ahead int64, turn time.Duration) {
	if p.answer != granted {
		p.answer = granted
		p.ahead = ahead
		p.turn = turn
	}
}

func (p *part) deny(ahead int64, final bool, now int64) {
	if p.answer == unanswered {
		p.answeredAt = now
	}
	p.ahead = ahead
	p.answer = postponed
	if final {
		p.answer = refused
	}
}

// waitedForRelease reports whether word of a freed slot, or of a refund, has had time to
// reach the home. A new home may not have it until the next sync.
func (a *Admission) waitedForRelease(k *contest, p *part) bool {
	if p.answer != postponed || !k.entry.GivesBack() {
		return false
	}
	return a.now >= p.answeredAt+slotTrips*a.homes.slowest && a.now >= a.homes.changedAt+a.newsLife
}
