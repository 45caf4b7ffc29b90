package check

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// These take the place of Submit and End, for a check that BeginDry or BeginSpent has begun.

// Spend counts the costs under each limit of rate, whether or not they fit.
func (ck *Check) Spend() {
	for i := range ck.Parts {
		charges := ck.rates(&ck.Parts[i])
		for j := range charges {
			// It is the true cost of a request that has been charged nothing.
			c := &charges[j]
			free := store.Charge{Limit: c.Limit, Key: c.Key}
			receipt := free.Receipt()
			ck.Rules().cfg.Engine.Admission.Settle(ck.Began(), &receipt, c.Cost)
			c.Counted = true
		}
		if len(charges) > 0 {
			ck.enrol(&ck.Parts[i])
		}
	}
}

// Refund gives back what Spend would count, down to a usage of 0.
func (ck *Check) Refund() {
	for i := range ck.Parts {
		for _, c := range ck.rates(&ck.Parts[i]) {
			ck.Rules().cfg.Engine.Admission.GiveBack(ck.Began(), c.Limit, c.Key, c.Cost)
		}
	}
}

// MeetsBudget reports whether Spend or Refund would change a budget.
func (ck *Check) MeetsBudget() bool {
	return slices.ContainsFunc(ck.charges, func(c store.Charge) bool { return c.Limit.Rule().Budget() })
}

// rates returns the charges that a part owns, but for its tallies, if its limit is one of rate.
func (ck *Check) rates(pt *Part) []store.Charge {
	if pt.Repeated || pt.Limit.concurrent {
		return nil
	}
	return ck.charges[pt.first:pt.tallies]
}

// Peek returns what the request would be told, by what this replica knows. It charges
// nothing, and asks no peer.
func (ck *Check) Peek() api.Decision {
	ck.decided = !ck.refused
	for i := range ck.charges {
		c := &ck.charges[i]
		_, c.Verdict = ck.Rules().cfg.Engine.Usage(ck.Began(), c.Limit, c.Key)
		tryCost(c)
	}
	return ck.overall(ck.Parts)
}

// tryCost turns the verdict on a cost of nothing into that on the charge. A refusal
// gets the time at which there is next more room, which may not yet be enough.
func tryCost(c *store.Charge) {
	v := &c.Verdict
	v.Remaining = max(0, v.Remaining-c.Withheld)
	switch {
	case v.Allowed && c.Cost <= v.Remaining:
		v.Remaining -= c.Cost
	case c.Cost > c.Limit.Capacity()-c.Withheld:
		v.Allowed = false
		v.RetryAfter = 0
	default:
		v.Allowed = false
		v.RetryAfter = max(v.RetryAfter, v.ResetAfter)
	}
}
