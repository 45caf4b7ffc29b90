package decide

import (
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

func unlimited() Decision {
	return Decision{Allowed: true, Reason: Exempt, Limit: Unlimited, Remaining: Unlimited}
}

// End counts the decision and returns it. If each is not nil, the decision of
// every limit but a shadow one is appended to it.
//
// The decision is that of the limit which asks for the longest wait, or, if all
// admit the request, of the one with the least left.
func (p *Plan) End(overall *Decision, each *[]Decision) {
	admitted, hidden := p.Admitted(), false
	*overall = unlimited()
	for i := range p.parts {
		pt := &p.parts[i]
		var dec Decision
		if pt.repeated || !p.describe(pt, &dec, admitted) {
			continue
		}
		if pt.class != 0 && (dec.Reason == Limited || dec.Reason == Shed) {
			pt.tier.shedder.noteRefusal(pt.class, p.now)
		}
		if pt.silent() {
			if !dec.Allowed {
				p.count(pt, Shadowed)
			} else if admitted {
				p.count(pt, Allowed)
			}
			continue
		}
		if admitted || !dec.Allowed {
			p.count(pt, dec.Reason)
		}
		if each != nil && !pt.limit.Shadow() {
			*each = append(*each, dec)
		}
		// A block under every limit is told of by one that the client may know of.
		if dec.outranks(overall) && (overall.Allowed || !pt.limit.Shadow()) || !dec.Allowed && hidden {
			*overall, hidden = dec, pt.limit.Shadow()
		}
	}
}

// Each returns what its own limits say to each request of BeginAll.
func (p *Plan) Each() []Decision {
	each, from := make([]Decision, len(p.ends)), 0
	for i, end := range p.ends {
		each[i], from = p.overall(p.parts[from:end]), end
	}
	return each
}

// overall returns the decision of some parts, and counts nothing.
func (p *Plan) overall(parts []part) Decision {
	overall, admitted := unlimited(), p.Admitted()
	for i := range parts {
		var dec Decision
		if pt := &parts[i]; !pt.silent() && p.describe(pt, &dec, admitted) && dec.outranks(&overall) {
			overall = dec
		}
	}
	return overall
}

// silent reports whether the client hears nothing of the part.
func (pt *part) silent() bool { return pt.limit.Shadow() && pt.refusal == Allowed }

// describe reports false for a part that was never asked.
func (p *Plan) describe(pt *part, dec *Decision, admitted bool) bool {
	if !p.checked && pt.refusal == Allowed {
		return false
	}
	pt.describe(dec, p.charges[pt.first:pt.tallies], admitted)
	return true
}

// Admitted reports whether the request may go ahead.
func (p *Plan) Admitted() bool {
	return len(p.parts) == 0 || p.checked && !p.late && engine.Admitted(p.charges)
}

func (d *Decision) outranks(o *Decision) bool {
	switch {
	case d.Allowed != o.Allowed:
		return !d.Allowed
	case d.Allowed:
		return d.Remaining < o.Remaining || o.Name == ""
	case o.RetryAfter == 0:
		return false // no known wait helps, so none may be promised
	}
	return d.RetryAfter == 0 || d.RetryAfter > o.RetryAfter
}

// describe gives a part's decision.
func (pt *part) describe(dec *Decision, charges []engine.Charge, admitted bool) {
	dec.Name, dec.Limit, dec.Concurrent = pt.limit.name, pt.tier.Rule.Amount, pt.limit.concurrent()
	if !dec.Concurrent {
		dec.Window = pt.tier.Rule.Window
	}
	if pt.refusal != Allowed {
		dec.Reason, dec.RetryAfter, dec.ResetAfter = pt.refusal, pt.retryAfter, pt.retryAfter
		return
	}
	main := &charges[0]
	dec.Allowed, dec.Remaining, dec.ResetAfter = true, Unlimited, main.Verdict.ResetAfter
	for i := range charges {
		c := &charges[i]
		if c.Verdict.Allowed {
			if admitted {
				dec.Remaining = min(dec.Remaining, c.Verdict.Remaining)
			} else {
				dec.Remaining = min(dec.Remaining, c.Verdict.Remaining+c.Cost)
			}
			continue
		}
		dec.Remaining = min(dec.Remaining, c.Verdict.Remaining)
		refusal := Decision{Reason: reasonOf(c), RetryAfter: c.Verdict.RetryAfter}
		if pt.sheds && refusal.Reason == Limited {
			refusal.Reason = Shed
		}
		if refusal.outranks(dec) {
			dec.Allowed, dec.Reason, dec.RetryAfter, dec.ResetAfter = false, refusal.Reason, refusal.RetryAfter, c.Verdict.ResetAfter
		}
	}
}

func reasonOf(c *engine.Charge) Reason {
	switch capacity := c.Limit.Capacity(); {
	case c.Unconfirmed:
		return Unconfirmed
	case c.Cost > capacity && capacity > 0:
		return TooCostly
	}
	return Limited
}

// Delay is how long an admitted request must wait for its turn in a leaky bucket.
func (p *Plan) Delay() (delay time.Duration) {
	for i := range p.charges {
		if c := &p.charges[i]; c.Mode == engine.Enforce {
			delay = max(delay, c.Verdict.Delay)
		}
	}
	return delay
}

// Withdraw gives back all that an admitted request was charged.
func (d *Decider) Withdraw(now int64, p *Plan) {
	for i := range p.charges {
		if c := &p.charges[i]; c.Counted {
			receipt := c.Receipt()
			d.engine.Settle(now, &receipt, 0)
			c.Counted = false
		}
	}
}

// RefuseLate turns an admission into a refusal, at no cost, because its Delay is
// longer than the caller's patience. It comes before End.
func (d *Decider) RefuseLate(now int64, p *Plan, patience time.Duration) {
	d.Withdraw(now, p)
	p.late = true
	for i := range p.parts {
		pt := &p.parts[i]
		for _, c := range p.charges[pt.first:pt.tallies] {
			if c.Mode == engine.Enforce && c.Verdict.Delay > patience {
				pt.refusal, pt.retryAfter = Limited, max(pt.retryAfter, c.Verdict.Delay-patience)
			}
		}
	}
}

// Receipt is a charge of an admitted request that can still be settled.
type Receipt struct {
	engine.Receipt
	limit *limit
}

// Limit names the limit that was charged.
func (r *Receipt) Limit() string { return r.limit.name }

// Concurrent reports whether the charge is for a slot.
func (r *Receipt) Concurrent() bool { return r.limit.concurrent() }

// Receipts appends the receipts of an admitted request.
func (p *Plan) Receipts(dst []Receipt) []Receipt {
	for i := range p.parts {
		pt := &p.parts[i]
		slots := pt.limit.concurrent()
		for j := pt.first; j < pt.end && !pt.repeated; j++ {
			// A tally of who has lately taken slots outlasts the slot.
			if c := &p.charges[j]; c.Counted && (!slots || j < pt.tallies || c.Limit.Rule().Algorithm == bucket.Concurrency) {
				dst = append(dst, Receipt{Receipt: c.Receipt(), limit: pt.limit})
			}
		}
	}
	return dst
}

// Forget drops what the plan has of the request, so that no token outlives it.
func (p *Plan) Forget() { p.who.key, p.who.header = "", nil }

// Concurrent reports whether the limit counts requests in flight.
func (d *Decider) Concurrent(limit string) bool {
	l := d.find(limit)
	return l != nil && l.concurrent()
}
