package check

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// SampleEvery is how many checks there are to each that is Sampled.
const SampleEvery = 64

// unlimited is the decision on a request that no limit applies to.
func unlimited() api.Decision {
	return api.Decision{Allowed: true, Reason: api.Exempt, Limit: api.Unlimited, Remaining: api.Unlimited}
}

// Admitted reports whether the request may go ahead.
func (ck *Check) Admitted() bool {
	if !ck.decided {
		return len(ck.Parts) == 0
	}
	return !ck.late && store.Admitted(ck.charges)
}

// End starts the bans that the check has earned, counts its decision, and gives that as
// overall. If each is not nil, the decision of every limit but a shadow one is appended to it.
//
// The decision is that of the limit which asks for the longest wait, or, if all
// admit the request, of the one with the least left.
func (ck *Check) End(overall *api.Decision, each *[]api.Decision) {
	if ck.bans && ck.charged() {
		ck.followBans()
	}
	admitted := ck.Admitted()
	var teller *Part // whose decision overall is
	var rival api.Decision
	for i := range ck.Parts {
		pt := &ck.Parts[i]
		if ck.decided {
			ck.enrol(pt)
		}
		if pt.Repeated || !ck.asked(pt) {
			continue
		}
		dec := overall // the first is written in place, which spares most checks a copy
		if teller != nil {
			dec = &rival
		}
		ck.describe(dec, pt, admitted)
		if !dec.Allowed {
			ck.countRefusal(pt, dec.Reason)
		} else if admitted {
			ck.count(pt, api.Allowed)
		}
		if each != nil && !pt.Limit.shadow {
			*each = append(*each, *dec)
		}

		switch {
		case pt.Silent():
		case teller == nil:
			teller = pt
		case tellsBetter(pt, &rival, teller, overall):
			teller = pt
			*overall = rival
		}
	}
	if teller == nil {
		*overall = unlimited()
	}
	ck.sampled = ck.Random(0) < 1<<64/SampleEvery
}

func (ck *Check) followBans() {
	for i := range ck.Parts {
		if pt := &ck.Parts[i]; pt.Limit.bans != nil && !pt.onlyCounts() {
			pt.Limit.bans.follow(ck.Began(), pt, &ck.charges[pt.first])
		}
	}
}

// count counts a part's decision.
func (ck *Check) count(pt *Part, reason api.Reason) {
	if !ck.dry {
		ck.noise += pt.Limit.counts.add(&pt.Subject, reason)
	}
}

func (ck *Check) countRefusal(pt *Part, reason api.Reason) {
	pt.RefusedAs = reason
	ck.refusing = true
	if pt.class != 0 && (reason == api.Limited || reason == api.Shed) {
		pt.shedder.noteRefusal(pt.class, ck.Began())
	}
	if pt.Silent() {
		reason = api.Shadowed
	}
	ck.count(pt, reason)
}

// asked reports whether a part has a decision. It has none if another refused the request outright.
func (ck *Check) asked(pt *Part) bool {
	return ck.decided && !pt.onlyCounts() || pt.refusal != api.Allowed
}

// describe gives the decision of a part that was asked. Admitted is that of the whole check.
func (ck *Check) describe(dec *api.Decision, pt *Part, admitted bool) {
	l := pt.Limit
	*dec = api.Decision{}
	dec.Name = l.name
	dec.Hidden = l.hidden
	dec.Concurrent = l.concurrent
	if pt.held != nil {
		dec.Limit = pt.held.Amount()
	}
	if pt.held != nil && !l.concurrent {
		dec.Window = pt.held.Window()
	}
	if pt.refusal != api.Allowed {
		dec.Reason = pt.refusal
		dec.RetryAfter = pt.retryAfter
		dec.ResetAfter = pt.retryAfter
		return
	}

	charges := ck.charges[pt.first:pt.tallies]
	dec.Allowed = true
	dec.Remaining = api.Unlimited
	dec.ResetAfter = charges[0].Verdict.ResetAfter
	for i := range charges {
		c := &charges[i]
		if c.Mode == store.Tally {
			continue
		}
		remaining := c.Verdict.Remaining
		if c.Verdict.Allowed && !admitted {
			remaining += c.Cost // which has not been charged after all
		}
		dec.Remaining = min(dec.Remaining, remaining)
		if !c.Verdict.Allowed && (dec.Allowed || waitsLonger(c.Verdict.RetryAfter, dec.RetryAfter)) {
			dec.Allowed = false
			dec.Reason = reasonOf(c, pt)
			dec.RetryAfter = c.Verdict.RetryAfter
			dec.ResetAfter = c.Verdict.ResetAfter
		}
	}
}

func reasonOf(c *store.Charge, pt *Part) api.Reason {
	switch capacity := c.Limit.Capacity(); {
	case c.Unconfirmed:
		return api.Unconfirmed
	case c.Cost > capacity && capacity > 0:
		return api.TooCostly
	case pt.sheds:
		return api.Shed
	}
	return api.Limited
}

// waitsLonger compares the RetryAfter of two refusals. The longest is 0, where no wait is
// known to help, and so none may be promised.
func waitsLonger(a, b time.Duration) bool { return b != 0 && (a == 0 || a > b) }

// outranks reports whether a client is told of one decision in place of another.
func outranks(a, b *api.Decision) bool {
	switch {
	case a.Allowed != b.Allowed:
		return b.Allowed
	case !a.Allowed:
		return waitsLonger(a.RetryAfter, b.RetryAfter)
	case b.Name == "":
		return true
	case a.Hidden != b.Hidden:
		return b.Hidden
	}
	return a.Remaining < b.Remaining
}

// tellsBetter is outranks for the decisions of two parts. A block under every limit refuses
// shadow limits too, and is told of by one that the client may know of.
func tellsBetter(a *Part, ofA *api.Decision, b *Part, ofB *api.Decision) bool {
	if !ofA.Allowed && !ofB.Allowed && a.Limit.shadow != b.Limit.shadow {
		return b.Limit.shadow
	}
	return outranks(ofA, ofB)
}

// Each returns what its own limits say to each of the check's requests.
func (ck *Check) Each() []api.Decision {
	each := make([]api.Decision, ck.requests)
	rest := ck.Parts
	for request := range ck.requests {
		n := 0
		for n < len(rest) && rest[n].request == request {
			n++
		}
		each[request] = ck.overall(rest[:n])
		rest = rest[n:]
	}
	return each
}

// overall returns the decision of some parts, and counts nothing.
func (ck *Check) overall(parts []Part) api.Decision {
	overall, admitted := unlimited(), ck.Admitted()
	for i := range parts {
		pt := &parts[i]
		if pt.Silent() || !ck.asked(pt) {
			continue
		}
		var dec api.Decision
		ck.describe(&dec, pt, admitted)
		if outranks(&dec, &overall) {
			overall = dec
		}
	}
	return overall
}

// Refusing reports whether End has found a limit that refuses or, as a shadow, would have.
func (ck *Check) Refusing() bool { return ck.refusing }

// Marked reports whether the check has verdicts that stand under a limit with marks of notify_at.
func (ck *Check) Marked() bool { return ck.marked && ck.charged() }

// charged reports whether the check's charges have verdicts that stand.
func (ck *Check) charged() bool { return ck.decided && !ck.late }

// Sampled reports whether a check that has ended is one of the sample. That follows no
// period, so periodic traffic cannot hide a key.
func (ck *Check) Sampled() bool { return ck.sampled }

// Random returns a number that differs from check to check, and from seed to seed.
func (ck *Check) Random(seed uint64) uint64 {
	x := (seed + ck.noise + uint64(ck.Began())) * odd
	return (x ^ x>>32) * odd
}

// Client returns the client that the check names, in any of its requests.
func (ck *Check) Client() string {
	if len(ck.Parts) == 0 {
		return "" // it has not been looked for
	}
	if ck.Sender.Client != "" || ck.requests == 1 {
		return ck.Sender.Client
	}
	for i := range ck.Parts {
		if name := ck.Parts[i].Name; name != "" {
			return name
		}
	}
	return ""
}
