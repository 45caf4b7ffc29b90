package check

import (
	"cmp"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// Trace is a counter that a check has reached, and that matters beyond it for its marks or its ban.
type Trace struct {
	Counter
	// Held is the terms under which it was charged, or nil if its marks are not to be announced.
	Held *store.Limit
	// Client is the verified name of the request's client, if any.
	Client string
	// Counted says that it was charged, and Full that its usage has refused the request.
	Counted, Full bool
}

// Trace returns what the check has done to a part's counter, which is nothing if the part
// has no charges.
func (ck *Check) Trace(pt *Part) Trace {
	t := Trace{Counter: pt.Counter, Client: pt.Name}
	if pt.first == pt.end {
		return t
	}
	if ck.requests == 1 {
		t.Client = cmp.Or(pt.Name, ck.Sender.Client)
	}
	c := &ck.charges[pt.first]
	t.Counted = c.Counted
	t.Full = ck.decided && pt.held != nil && usedUp(pt, c)
	// An overflow counter is many clients', and a provisional amount may not be the client's.
	if pt.Limit.marked && pt.held != nil && !c.Overflow && !c.Provisional {
		t.Held = c.Limit
	}
	return t
}

// Receipt is a charge of an admitted request that can still be settled, once.
type Receipt struct {
	store.Receipt
	Limit *Limit
	// Trace is set if the limit has marks or bans, and this is its own counter.
	Trace *Trace
	// Late is set if the request has gone without its lookup, and this is the limit's own
	// counter, which may be the wrong one. It has what it takes to find the account's.
	Late *api.Request
}

// Receipts appends the receipts of an admitted request.
func (ck *Check) Receipts(dst []Receipt) []Receipt {
	for i := range ck.Parts {
		pt := &ck.Parts[i]
		if pt.Repeated {
			continue
		}
		l := pt.Limit
		for j := pt.first; j < pt.end; j++ {
			c := &ck.charges[j]
			// A tally of who has lately taken slots outlasts the slot.
			outlasts := l.concurrent && j >= pt.tallies && c.Limit.Rule().Algorithm != bucket.Concurrency
			if !c.Counted || outlasts {
				continue
			}
			r := Receipt{Receipt: c.Receipt(), Limit: l}
			if j == pt.first && (l.marked || l.bans != nil) {
				r.Trace = new(ck.Trace(pt))
			}
			if j == pt.first {
				r.Late = pt.late
			}
			dst = append(dst, r)
		}
	}
	return dst
}

// Concurrent reports whether the charge is for a slot.
func (r *Receipt) Concurrent() bool { return r.Limit.concurrent }

// InFlight reports whether the charge only says that an estimate is in flight. Any finish
// gives it back.
func (r *Receipt) InFlight() bool { return r.Limit.estimates.has(r.Receipt.Limit) }

// Takes reports whether a true cost is meant for the charge.
func (r *Receipt) Takes(c api.Cost) bool {
	return !r.Concurrent() && (c.Limit == "" || c.Limit == r.Limit.name)
}

// Settle replaces what was charged. A cost of 0 frees a slot.
func (r *Receipt) Settle(now, cost int64) {
	r.Limit.rules.cfg.Engine.Admission.Settle(now, &r.Receipt, cost)
}

// SettleStatus does to the charge what the response's status asks. It reports false if the
// charge stands, as it does for a status of 0, which is none.
func (r *Receipt) SettleStatus(now int64, status int) (undone bool) {
	if status == 0 || r.Limit.Limit == nil { // only a limit that is still known has a rule for statuses
		return false
	}
	effect := r.Limit.OnStatus(status)
	if effect == compiled.StatusCounts {
		return false
	}
	r.Settle(now, 0)
	if effect != compiled.StatusResets {
		return true
	}
	// Even if nothing seems used: a peer may have a failure that it has yet to sync.
	if !r.Overflow {
		r.Limit.rules.cfg.Engine.Reset(now, r.Key)
	}
	if r.Trace != nil && r.Limit.bans != nil {
		r.Limit.bans.lift(now, &r.Trace.Counter)
	}
	return true
}
