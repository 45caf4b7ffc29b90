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
func (ck *Check) End(overall *Decision, each *[]Decision) {
	if ck.follower != nil && ck.checked && !ck.late {
		ck.follower.follow(ck)
	}
	// The first decision is written in place, which spares most checks a copy.
	told := len(ck.parts) > 0 && ck.endPart(&ck.parts[0], overall, each, ck.Admitted())
	if !told || len(ck.parts) > 1 {
		ck.endRest(overall, each, told)
	}
}

// follow starts the bans, and looks for the marks, that a decided check has come to.
func (d *Decider) follow(ck *Check) {
	now := ck.now
	for i := range ck.parts {
		pt := &ck.parts[i]
		if !pt.limit.followed {
			continue
		}
		c := &ck.charges[pt.first]
		if refused := !c.Verdict.Allowed && !c.Unconfirmed; c.Counted || refused {
			w := watchedBy(pt, c, ck.clientName())
			d.observe(now, &w, refused)
		}
		if pt.limit.bans != nil {
			d.followBan(now, pt, c)
		}
	}
}

// endRest ends the parts after the first. Begun says that overall has the first's decision.
func (ck *Check) endRest(overall *Decision, each *[]Decision, begun bool) {
	admitted, hidden := ck.Admitted(), begun && ck.parts[0].limit.shadow
	if !begun {
		*overall = unlimited()
	}
	for i := 1; i < len(ck.parts); i++ {
		var dec Decision
		told, shadow := ck.endPart(&ck.parts[i], &dec, each, admitted), ck.parts[i].limit.shadow
		// A block under every limit is told of by one that the client may know of.
		if told && (!begun || dec.outranks(overall) && (overall.Allowed || !shadow) || !dec.Allowed && hidden) {
			*overall, hidden, begun = dec, shadow, true
		}
	}
}

// endPart counts a part's decision. It reports whether the client is told of that, which
// is then in dec.
func (ck *Check) endPart(pt *part, dec *Decision, each *[]Decision, admitted bool) (told bool) {
	if pt.repeated || !ck.checked && pt.refusal == Allowed {
		return false
	}
	pt.describe(dec, ck.charges[pt.first:pt.tallies], admitted)
	if pt.class != 0 && (dec.Reason == Limited || dec.Reason == Shed) {
		pt.tier.shedder.noteRefusal(pt.class, ck.now)
	}
	if !dec.Allowed {
		ck.noteRefusal(pt, dec.Reason)
	} else if admitted {
		ck.count(pt, dec.Reason)
	}
	if each != nil && !pt.limit.shadow {
		*each = append(*each, *dec)
	}
	return !pt.silent()
}

// Each returns what its own limits say to each request of BeginAll.
func (ck *Check) Each() []Decision {
	each, from := make([]Decision, len(ck.ends)), 0
	for i, end := range ck.ends {
		each[i], from = ck.overall(ck.parts[from:end]), end
	}
	return each
}

// overall returns the decision of some parts, and counts nothing.
func (ck *Check) overall(parts []part) Decision {
	overall, admitted := unlimited(), ck.Admitted()
	for i := range parts {
		var dec Decision
		if pt := &parts[i]; !pt.silent() && ck.describe(pt, &dec, admitted) && dec.outranks(&overall) {
			overall = dec
		}
	}
	return overall
}

// silent reports whether the client hears nothing of the part.
func (pt *part) silent() bool { return pt.limit.shadow && pt.refusal == Allowed }

// describe reports false for a part that was never asked.
func (ck *Check) describe(pt *part, dec *Decision, admitted bool) bool {
	if !ck.checked && pt.refusal == Allowed {
		return false
	}
	pt.describe(dec, ck.charges[pt.first:pt.tallies], admitted)
	return true
}

// Admitted reports whether the request may go ahead.
func (ck *Check) Admitted() bool {
	if !ck.checked {
		return len(ck.parts) == 0
	}
	return !ck.late && engine.Admitted(ck.charges)
}

func (d *Decision) outranks(o *Decision) bool {
	switch {
	case d.Allowed != o.Allowed:
		return !d.Allowed
	case d.Allowed && d.Hidden != o.Hidden && o.Name != "":
		return o.Hidden
	case d.Allowed:
		return d.Remaining < o.Remaining || o.Name == ""
	case o.RetryAfter == 0:
		return false // no known wait helps, so none may be promised
	}
	return d.RetryAfter == 0 || d.RetryAfter > o.RetryAfter
}

// describe gives a part's decision.
func (pt *part) describe(dec *Decision, charges []engine.Charge, admitted bool) {
	dec.Name, dec.Limit, dec.Concurrent = pt.limit.name, pt.tier.Rule.Amount, pt.limit.concurrent
	dec.Allowed, dec.Reason, dec.Window, dec.Remaining, dec.RetryAfter = false, Allowed, 0, 0, 0
	dec.Hidden = pt.limit.hidden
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

// Paced reports whether the request may have a Delay.
func (ck *Check) Paced() bool { return ck.paced }

// Delay is how long an admitted request must wait for its turn in a leaky bucket.
func (ck *Check) Delay() (delay time.Duration) {
	for i := range ck.charges {
		if c := &ck.charges[i]; c.Mode == engine.Enforce {
			delay = max(delay, c.Verdict.Delay)
		}
	}
	return delay
}

// Withdraw gives back all that an admitted request was charged.
func (d *Decider) Withdraw(now int64, ck *Check) {
	for i := range ck.charges {
		if c := &ck.charges[i]; c.Counted {
			receipt := c.Receipt()
			d.engine.Settle(now, &receipt, 0)
			c.Counted = false
		}
	}
}

// RefuseLate turns an admission into a refusal, at no cost, because its Delay is
// longer than the caller's patience. It comes before End.
func (d *Decider) RefuseLate(now int64, ck *Check, patience time.Duration) {
	d.Withdraw(now, ck)
	ck.late = true
	for i := range ck.parts {
		pt := &ck.parts[i]
		for _, c := range ck.charges[pt.first:pt.tallies] {
			if c.Mode == engine.Enforce && c.Verdict.Delay > patience {
				pt.refusal, pt.retryAfter = Limited, max(pt.retryAfter, c.Verdict.Delay-patience)
			}
		}
	}
}

// Forget drops what the check has of the request, so that no token outlives it.
func (ck *Check) Forget() { ck.who.key = "" }

// Concurrent reports whether the limit counts requests in flight.
func (d *Decider) Concurrent(limit string) bool {
	l := d.find(limit)
	return l != nil && l.concurrent
}

// HasRate reports whether there is a limit of that name that can take a cost.
func (d *Decider) HasRate(limit string) bool {
	l := d.findAny(limit)
	return l != nil && !l.concurrent
}
