package admit

import (
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// releaseTrips is how many round trips a check waits for word of a freed slot or a refund.
const releaseTrips = 8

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

// takeRuling gives the checks of a locked contest what their home has said, oldest first.
func (a *Admission) takeRuling(k *contest, from ID, r *wire.Ruling) {
	if from != k.homeID || r.Number < k.ruled || r.Number > k.sent {
		return
	}
	k.ruled = r.Number
	k.used = r.Used
	k.share = r.Share
	k.shareUntil = a.now + a.newsLife
	k.crowdedOut = 0
	k.blocked = false
	if r.Number > k.refundedAt {
		k.refundedAt = 0
	}
	// What has been admitted since the statement comes out of the grant first, and then what
	// earlier rulings have given.
	taken := max(0, k.spent-r.Spent)
	k.entry.ConfirmAllBut(taken)
	var before int64 // what other checks take, if there is room for the next
	for _, p := range k.waiting {
		if p.contest == k && p.answer == granted {
			taken = crdt.Sum(taken, p.cost)
			before = crdt.Sum(before, p.sureCost())
		}
	}

	l := k.entry.Limit()
	for _, p := range k.waiting {
		if p.contest != k || p.asked > r.Number || p.answer == granted || p.answer == refused {
			continue
		}
		was := p.answer
		p.ahead = crdt.Sum(r.Ahead, taken)
		switch {
		case p.cost <= r.Granted-taken:
			p.answer = granted
			p.turn = time.Duration(r.Turn) + l.Turns(taken)
			taken = crdt.Sum(taken, p.cost)
		case a.hopeless(k, p, r.Used, before):
			p.answer = refused
		default:
			p.postpone(a.now)
			p.lostOnce = p.lostOnce || p.outbid()
			k.blocked = true
			if p.ceiling > r.Ceiling && crdt.Sum(p.ahead, p.cost) > r.Ceiling {
				k.crowdedOut = r.Ceiling + 1
			}
		}
		before = crdt.Sum(before, p.sureCost())
		if p.answer != was || p.entangled() {
			p.hold.reviewAt = 0
			k.reviewAt = 0
		}
	}
	if k.crowdedOut > 0 {
		k.reviewLowClass()
	}
	a.stir(k)
}

// reviewLowClass has the checks reviewed that must make way for a higher class.
func (k *contest) reviewLowClass() {
	for _, p := range k.waiting {
		if p.contest == k && p.ceiling < k.crowdedOut {
			p.hold.reviewAt = 0
			k.reviewAt = 0
		}
	}
}

// sureCost is what a part will have taken, if there is room for a later one. A part that is not
// granted may be refused for its size, and an entangled one by another limit.
func (p *part) sureCost() int64 {
	fits := p.answer == granted || p.answer == postponed && p.cost == 1
	if !fits || p.entangled() {
		return 0
	}
	return p.cost
}

func (p *part) postpone(now int64) {
	if p.answer != postponed {
		p.answer = postponed
		p.postponedAt = now
	}
}

// hopeless reports whether a part that has no grant is refused. Only facts refuse: the usage
// that the home has counted, and the cost that waits before it here. Room that other members
// have been granted may come back, and so for a while may usage that is given back.
func (a *Admission) hopeless(k *contest, p *part, used, before int64) bool {
	if mayFall(k.entry, p.refundable) {
		taken := crdt.Sum(p.ahead, p.cost) > p.ceiling // and not merely kept back
		if taken && p.answer == postponed && a.now >= a.releasesHeardBy(p) {
			return true
		}
		used = k.entry.OwnSlots()
	}
	return crdt.Sum(used, crdt.Sum(before, p.cost)) > p.ceiling
}

// releasesHeardBy returns when the home will have had word of all that was given back before
// a part came. A new home may not have that until the next sync.
func (a *Admission) releasesHeardBy(p *part) int64 {
	return max(p.postponedAt+releaseTrips*a.homes.slowest, a.homes.changedAt+a.newsLife)
}

// mayFall reports whether a locked entry's usage is worth doubting, because a peer may just
// have given some back. A client that has been refused a rate gets no such benefit, or each
// request of a flood would wait.
func mayFall(en *store.Entry, refundable bool) bool {
	return en.Limit().Holds() || (refundable || en.GivesBack()) && !en.Refused()
}
