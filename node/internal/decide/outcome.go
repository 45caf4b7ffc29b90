package decide

import (
	"time"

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
	admitted := p.Admitted()
	*overall = unlimited()
	for i := range p.parts {
		pt := &p.parts[i]
		if !p.checked && pt.refusal == Allowed {
			continue
		}
		var dec Decision
		pt.describe(&dec, p.charges[pt.first:pt.end], admitted)
		if pt.limit.Shadow() && pt.refusal == Allowed {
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
		if each != nil {
			*each = append(*each, dec)
		}
		if dec.outranks(overall) {
			*overall = dec
		}
	}
}

// Admitted reports whether the request may go ahead.
func (p *Plan) Admitted() bool {
	return len(p.parts) == 0 || p.checked && engine.Admitted(p.charges)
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
	dec.Allowed, dec.Remaining, dec.ResetAfter = true, main.Verdict.Remaining, main.Verdict.ResetAfter
	if !admitted && main.Verdict.Allowed {
		dec.Remaining += main.Cost
	}
	for i := range charges {
		c := &charges[i]
		if c.Mode == engine.Tally || c.Verdict.Allowed {
			continue
		}
		refusal := Decision{Reason: reasonOf(c), RetryAfter: c.Verdict.RetryAfter}
		if refusal.outranks(dec) {
			dec.Allowed, dec.Reason, dec.RetryAfter = false, refusal.Reason, refusal.RetryAfter
			dec.Remaining, dec.ResetAfter = min(dec.Remaining, c.Verdict.Remaining), c.Verdict.ResetAfter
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

// Receipt is a charge of an admitted request that can still be settled.
type Receipt struct {
	engine.Receipt
	Limit      string
	Concurrent bool
}

// Receipts appends the receipts of an admitted request.
func (p *Plan) Receipts(dst []Receipt) []Receipt {
	for i := range p.parts {
		pt := &p.parts[i]
		for j := pt.first; j < pt.end; j++ {
			if c := &p.charges[j]; c.Counted {
				dst = append(dst, Receipt{Receipt: c.Receipt(), Limit: pt.limit.name, Concurrent: pt.limit.concurrent()})
			}
		}
	}
	return dst
}

// Forget drops what the plan has of the request, so that no token outlives it.
func (p *Plan) Forget() { p.who.key, p.who.header = "", nil }

// Concurrent reports whether the limit counts requests in flight.
func (d *Decider) Concurrent(limit string) bool {
	l := d.byName[limit]
	return l != nil && l.concurrent()
}
