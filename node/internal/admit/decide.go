package admit

import (
	"bytes"
	"slices"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// standing is how far a charge is from its verdict.
type standing uint8

const (
	open    standing = iota // it must wait for its home
	settled                 // its verdict is final
	alone                   // so it is, for want of an answer
	aside                   // it has yielded and can wait no longer, so it refuses if no other does
)

// decide ends a request if it can, and reports whether it has. H is its hold, or nil if it
// has only just come. The parts of a hold that must wait are put to their homes.
func (a *Admission) decide(charges []store.Charge, h *Hold) bool {
	var locks store.Locks
	a.store.Lock(a.now, charges, &locks)
	defer a.store.Unlock(charges, &locks)

	waiting := make([]int, 0, 8) // the charges that are open or aside
	var refusal, lone, gaveUp bool
	for i := range charges {
		c := &charges[i]
		s := a.judge(c, h, i)
		if s == open || s == aside {
			waiting = append(waiting, i)
		} else {
			refusal = refusal || c.Refuses()
		}
		lone = lone || s == alone || s == aside
		gaveUp = gaveUp || s == aside
	}
	if len(waiting) > 0 && !refusal && !gaveUp {
		if h != nil {
			a.askHomes(h, waiting)
		}
		return false
	}
	for _, i := range waiting {
		c := &charges[i]
		if !refusal && h.parts[i].answer == yielded {
			refuse(c, h.parts[i].ahead)
			continue
		}
		// Another limit refuses. Counts that may be stale must not add a reason of their own.
		c.DecideBehind(min(c.Used(), c.Ceiling()-c.Cost))
	}
	a.conclude(charges)
	if lone {
		a.waits.Alone++
	}
	if lone && h == nil && a.waits.Waiting >= maxWaiting {
		a.waits.PastBudget++
	}
	return true
}

// askHomes puts the open parts of a locked hold to their homes.
//
// Checks under several limits could each hold a grant that another waits for. So one that has
// been outbid on a key yields all greater keys, until it has that one.
func (a *Admission) askHomes(h *Hold, waiting []int) {
	var stuck *store.Key
	for _, i := range waiting {
		p, key := &h.parts[i], &h.Charges[i].Key
		if p.outbid() && (stuck == nil || less(key, stuck)) {
			stuck = key
		}
	}
	for i := range h.parts {
		switch p, c := &h.parts[i], &h.Charges[i]; {
		case stuck == nil || !less(stuck, &c.Key):
			if p.contest == nil && slices.Contains(waiting, i) {
				a.join(a.contest(c.Entry()), p)
			}
		case p.contest != nil:
			p.answer = yielded
			a.leave(p)
		}
	}
}

// outbid reports whether the home has said that others have a part's room, and not merely
// that it keeps room back.
func (p *part) outbid() bool {
	return p.answer == postponed && p.ahead > p.ceiling-p.cost
}

func less(a, b *store.Key) bool { return bytes.Compare(a[:], b[:]) < 0 }

// judge gives a locked charge, the i-th of its request, the verdict that it now has.
func (a *Admission) judge(c *store.Charge, h *Hold, i int) standing {
	p := &part{}
	var waited int64
	if h != nil {
		p = &h.parts[i]
		waited = a.now - h.began
	}
	late := waited >= a.patience(c.Limit)
	// A process that has been stopped may find a strict grant that the home has taken back.
	overslept := waited >= a.patience(c.Limit)+silence
	k := a.contests.byEntry[c.Entry()]
	switch {
	case c.Mode != store.Enforce || !replicated(c):
		return settled
	case p.answer == granted && (!overslept || !c.Limit.Shape.Strict):
		grant(c, p)
		return settled
	case p.answer == refused:
		refuse(c, p.ahead)
		return settled
	case k.wants() > 0 && c.Ceiling() < k.crowdedOut:
		refuse(c, 0)
		return settled
	case len(a.homes.members) == 1 || c.Refuses() && certain(c):
		return settled
	case p.contest == nil && c.Verdict.Allowed && k.wants() == 0 && a.allowance(c, k).covers(c.Cost):
		return settled
	case late && p.answer == yielded && !c.Limit.Shape.Strict:
		return aside
	case late || c.Overflow:
		decideAlone(c, p)
		return alone
	case h == nil && a.waits.Waiting >= maxWaiting:
		c.DecideBehind(crdt.Sum(c.Used(), k.wants())) // the client's own requests came first
		decideAlone(c, p)
		return alone
	case p.contest != nil && p.answer == unanswered && waited >= int64(Prompt) && a.mayOverdraw(c, k):
		return settled
	}
	return open
}

// allowance returns where this member stands with its share of a locked charge's key.
// K is the key's contest, or nil.
func (a *Admission) allowance(c *store.Charge, k *contest) allowance {
	told := int64(never)
	if k != nil && a.now < k.shareUntil {
		// The home has the later count, and only this member knows the check's ceiling.
		told = min(k.share, share(c.Limit, c.Ceiling(), c.Ceiling()-k.used, int64(len(a.homes.members))))
	}
	return a.allowanceOf(a.homes.view, c, told)
}

// mayOverdraw keeps all members' unconfirmed spending together within the room that they
// last knew of, so a burst waits whole.
func (a *Admission) mayOverdraw(c *store.Charge, k *contest) bool {
	w := a.allowance(c, k)
	confirmed := max(k.used, c.Used()-w.unconfirmed)
	most := (c.Ceiling() - confirmed) / int64(len(a.homes.members))
	return c.Verdict.Allowed && w.share > 0 && crdt.Sum(w.unconfirmed, k.want) <= most
}

// grant admits a charge whatever is counted here, which may lack refunds.
func grant(c *store.Charge, p *part) {
	c.Granted = true
	c.DecideBehind(min(p.ahead, c.Ceiling()-c.Cost))
	if c.Limit.Queues() {
		c.Verdict.Delay = p.turn
	}
}

// refuse refuses a charge before which at least so much usage comes.
func refuse(c *store.Charge, ahead int64) {
	c.DecideBehind(max(ahead, c.Used(), c.Ceiling()-c.Cost+1))
}

// decideAlone ends a charge that can wait no longer. A client within its limit must not pay
// for a fault, so what is counted here decides, unless the home has said that others have the room.
func decideAlone(c *store.Charge, p *part) {
	switch {
	case c.Limit.Shape.Strict:
		c.Unconfirmed = true
		c.Verdict.Allowed = false
		c.Verdict.Delay = 0
	case p.lostOnce:
		refuse(c, p.ahead)
	}
}

// conclude counts a locked request that has its verdicts, and tells the homes that need to know.
func (a *Admission) conclude(charges []store.Charge) {
	a.store.Conclude(charges)
	for i := range charges {
		c := &charges[i]
		if !c.Counted || c.Overflow || c.Cost == 0 {
			continue
		}
		k := a.contests.byEntry[c.Entry()]
		if k != nil {
			k.spent = crdt.Sum(k.spent, c.Cost)
		}
		if c.Mode == store.Shadow || c.Granted {
			continue
		}
		w := a.allowance(c, k)
		if !w.covers(0) || w.halfSpent(0) && (k == nil || k.answered()) {
			a.tell(a.contest(c.Entry()))
		}
	}
}
