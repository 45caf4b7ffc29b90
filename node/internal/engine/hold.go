package engine

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
)

// maxWaiting caps the checks that wait at one time.
const maxWaiting = 10_000

// Hold is a check that waits for the homes of its keys. It holds no lock.
type Hold struct {
	// Charges has the verdicts, once Done is closed.
	Charges []Charge
	// Deadline is the time by which Flush or Expire will have decided it.
	Deadline int64

	done    chan struct{}
	tickets int // that it still waits for
	decided bool
}

// Done is closed when the check has been decided or cancelled.
func (h *Hold) Done() <-chan struct{} { return h.done }

// checkWithHomes is Check for a request that has something to tell or to ask.
func (e *Engine) checkWithHomes(now int64, charges []Charge) *Hold {
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	shards := e.borrow(charges)
	e.readAll(now, charges)
	var h *Hold
	switch admit, most := e.assess(now, charges); {
	case most < needAsk:
		e.conclude(now, charges, admit)
		e.passOn(now, charges)
	case e.mayWait(charges):
		h = e.wait(now, charges)
	default:
		e.decideAtOnce(now, charges)
	}
	e.returnAll(&shards, charges)
	e.advance(s)
	switch {
	case h == nil:
	case h.decided: // this replica is the home
		copy(charges, h.Charges)
	default:
		e.stats.holds.Add(1)
		return h
	}
	return nil
}

// mayWait reports whether every charge that must ask its home can do so.
func (e *Engine) mayWait(charges []Charge) bool {
	if e.contests.waiting >= maxWaiting {
		e.stats.pastBudget.Add(1)
		return false
	}
	asks := false
	for i := range charges {
		c := &charges[i]
		if c.need == needAsk && c.Overflow {
			return false
		}
		asks = asks || c.need == needAsk && e.patience(c.Limit) > 0
	}
	return asks
}

// patience is how long a check may wait for the home of a limit's key.
func (e *Engine) patience(l *Limit) int64 {
	if l.Shape.Strict {
		return int64(e.cfg.StrictHold)
	}
	return e.hold
}

func (e *Engine) decideAtOnce(now int64, charges []Charge) {
	for i := range charges {
		if c := &charges[i]; c.need == needAsk {
			e.decideAlone(now, c, nil)
		}
	}
	e.conclude(now, charges, Admitted(charges))
	e.passOn(now, charges)
}

// passOn lets others know of a request that has been counted, where they need to.
func (e *Engine) passOn(now int64, charges []Charge) {
	for i := range charges {
		c := &charges[i]
		if !c.Counted || c.Overflow || c.need == needNothing {
			continue
		}
		k := e.contest(now, c.shard, c.entry)
		switch {
		case c.need == needTell:
			k.withheld = c.Withheld
			e.tell(now, k)
		case c.ticket == nil || !c.ticket.granted:
			e.push(k)
		}
	}
}

// wait makes a check wait. The caller holds mu, and has borrowed the entries.
func (e *Engine) wait(now int64, charges []Charge) *Hold {
	h := &Hold{Charges: slices.Clone(charges), done: make(chan struct{})}
	for i := range h.Charges {
		c := &h.Charges[i]
		k := e.contest(now, c.shard, c.entry)
		c.contest = k
		k.pins++
		k.waiting = crdt.Sum(k.waiting, c.Cost)
		if c.need != needAsk && scarce(now, c) && e.patience(c.Limit) > 0 {
			c.need = needAsk
		}
		if c.need != needAsk {
			k.unasked = crdt.Sum(k.unasked, c.Cost)
			continue
		}
		c.ticket = e.joinTicket(now, c, h)
		h.tickets++
		h.Deadline = max(h.Deadline, c.ticket.deadline)
	}
	for i := range h.Charges {
		if t := h.Charges[i].ticket; t != nil && h.tickets > 1 && t.Joint == 0 {
			t.Joint = e.Time(now)
		}
	}
	e.contests.waiting++
	return h
}

// scarce reports whether a key has so little room that its home may recall the shares.
// A check that waits anyway then asks, since a recall would miss what it spends later.
func scarce(now int64, c *Charge) bool {
	room := c.contest.narrow(now, c.Verdict.Remaining, c.Withheld)
	return c.Mode == Enforce && c.Cost > 0 && !c.Overflow && room < c.Limit.Capacity()/2
}

// decideHold gives a check its verdicts, now that it has no ticket to wait for.
func (e *Engine) decideHold(s *scratch, h *Hold) {
	if h.decided {
		return
	}
	shards := e.borrow(h.Charges)
	defer e.returnAll(&shards, h.Charges)
	late := false
	for i := range h.Charges {
		c := &h.Charges[i]
		e.applyLimit(e.Time(s.now), c.entry, c.Limit)
		e.readInto(&c.reading, c.shard, c.entry, s.now)
		switch t := c.ticket; {
		case t == nil:
			c.decide(0)
		case !t.ended:
			// Another home has refused. Counts that may be stale must not add a reason of their own.
			c.reading.Used = min(c.reading.Used, c.ceiling()-c.Cost)
			c.decide(0)
		case t.granted:
			e.decideGranted(c, t)
		default:
			e.decideAlone(s.now, c, t)
			late = true
		}
	}
	if late {
		e.stats.deadlines.Add(1)
	}
	e.conclude(s.now, h.Charges, Admitted(h.Charges))
	e.passOn(s.now, h.Charges)
	e.finish(h)
}

// decideGranted puts a charge behind what the home has said comes first. That beats
// this replica's own counts, which may lack refunds.
func (e *Engine) decideGranted(c *Charge, t *ticket) {
	ahead := crdt.Sum(t.grant.Ahead, t.taken)
	c.reading.Used = min(c.reading.Used, ahead)
	c.decide(ahead - c.reading.Used)
	if c.Verdict.Allowed && c.Limit.Queues() {
		c.Verdict.Delay = time.Duration(t.grant.Delay) + c.Limit.Turns(t.taken)
	}
}

// lessFreed discounts a count of slots by the releases that only the key's usual home, which
// has not answered, may have heard of. A client that sends one request at a time must not be
// refused for those. It trusts the counts of the peers that have just been heard.
func (e *Engine) lessFreed(en *table.Entry, used int64, heard func(*peer) bool) int64 {
	if !en.Limit.Holds() {
		return used
	}
	for _, p := range e.peers.list {
		replica, named := e.names.name(p.id)
		if named && !heard(p) && en.Limit.MayBeFree(&en.State, replica, p.away) {
			used--
		}
	}
	return max(0, used)
}

// decideAlone decides a charge that is past its share without the home's verdict.
// The ticket is nil if the check could not wait.
//
// A client within its limit must not pay for a fault, so what is known decides. Only
// a client that is known to want more than its limit is held to less, since every
// member may be admitting it in the same way.
func (e *Engine) decideAlone(now int64, c *Charge, t *ticket) {
	c.reading.Used = e.lessFreed(c.entry, c.reading.Used, func(*peer) bool { return false })
	k := c.contest
	if k != nil && t == nil {
		c.decide(k.waiting)
	} else {
		c.decide(0)
	}
	switch {
	case c.Limit.Shape.Strict && (c.Verdict.Allowed || c.Limit.Holds()):
		c.Verdict.Allowed, c.Verdict.Delay, c.Unconfirmed = false, 0, true
	case !c.Verdict.Allowed:
	case t == nil || c.Limit.Holds():
	case now < k.newsUntil && k.flooded && k.room-c.Withheld < crdt.Sum(t.taken, c.Cost):
		e.refuseForNow(c)
	case e.refusedLately(now, k) && e.near(t.home) && t.taken > c.Verdict.Remaining/e.members.Load():
		e.refuseForNow(c)
	}
}

// finish ends a hold. The caller holds mu, and has borrowed the entries.
func (e *Engine) finish(h *Hold) {
	for i := range h.Charges {
		c := &h.Charges[i]
		k := c.contest
		k.pins--
		k.waiting = max(0, k.waiting-c.Cost)
		if c.ticket == nil {
			k.unasked = max(0, k.unasked-c.Cost)
			if k.home != nil {
				e.stir(k)
			}
		} else {
			e.leaveTicket(c)
		}
		c.contest, c.ticket = nil, nil
	}
	h.decided = true
	e.contests.waiting--
	close(h.done)
}

// Cancel withdraws a check, at no cost. It reports false if the check has
// already been decided, in which case its verdicts stand.
func (e *Engine) Cancel(h *Hold) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if h.decided {
		return false
	}
	shards := e.borrow(h.Charges)
	e.finish(h)
	e.returnAll(&shards, h.Charges)
	e.flushBy(0) // the homes are owed a word
	return true
}

// Waiting returns how many checks wait for a home.
func (e *Engine) Waiting() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.contests.waiting
}
