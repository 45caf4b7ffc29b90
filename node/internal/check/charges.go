package check

import (
	"math"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// charge adds a part's charges: one for the limit itself, and then any that serve it.
func (ck *Check) charge(pt *Part) {
	l := pt.Limit
	pt.first = int32(len(ck.charges))
	if pt.onlyCounts() {
		ck.chargeCounter(pt, pt.budget, store.Tally)
		pt.tallies = pt.first + 1
		pt.end = pt.tallies
		return
	}
	mode := store.Enforce
	if l.shadow {
		mode = store.Shadow
	}
	ck.chargeCounter(pt, pt.held, mode)
	if pt.budget != nil {
		ck.chargeCounter(pt, pt.budget, store.Tally)
	}
	ck.paced = ck.paced || l.leaky
	ck.bans = ck.bans || l.bans != nil
	ck.marked = ck.marked || l.marked

	if pt.onPartition > policy.PartitionLocal {
		ck.split(pt)
	}
	if l.reserves {
		ck.reserve(pt)
	}
	pt.tallies = int32(len(ck.charges))
	if pt.class != 0 {
		ck.shed(pt)
	}
	if l.marked {
		ck.tallyEstimate(pt)
	}
	pt.end = int32(len(ck.charges))
}

// chargeCounter adds a charge on the part's own key.
func (ck *Check) chargeCounter(pt *Part, under *store.Limit, mode store.Mode) {
	c := ck.addCharge()
	c.Limit = under
	c.Cost = pt.cost
	c.Mode = mode
	pt.keyInto(&c.Key)
	c.Provisional = ck.Sender.planUnknown && pt.needsPlan(under)
	c.Refundable = pt.Limit.WatchesStatus()
}

// needsPlan reports whether the client's plan could change a rule that the part is charged under.
func (pt *Part) needsPlan(under *store.Limit) bool {
	switch {
	case pt.Kind == KindAddress: // that is not the counter which the plan will apply to
		return false
	case pt.given == FromOperator: // it leaves the client its budget, and the day on which windows begin
		return under == pt.budget || under.Rule().Algorithm == bucket.FixedWindow
	}
	return pt.given != FromRequest
}

// join lets a part use the charges of an earlier request's part on its counter, if there is one.
func (ck *Check) join(pt *Part, earlier []Part) bool {
	for i := range earlier {
		twin := &earlier[i]
		if twin.Limit != pt.Limit || twin.Subject != pt.Subject || twin.refusal != api.Allowed {
			continue
		}
		for j := twin.first; j < twin.end; j++ {
			ck.charges[j].Cost = max(ck.charges[j].Cost, pt.cost)
		}
		request := pt.request
		*pt = *twin
		pt.request = request
		pt.Repeated = true
		return true
	}
	return false
}

// split holds a part to this side's fraction of its limit, while the cluster is partitioned.
// Under deny that is for an even split, where neither half may claim it all, and refusing on
// both would be an outage.
func (ck *Check) split(pt *Part) {
	e := ck.Rules().cfg.Engine
	live, expected := e.Side()
	if live >= expected {
		return
	}
	if pt.onPartition == policy.PartitionDeny && 2*live > expected {
		return
	}
	fraction := func(n int64) int64 {
		return n/expected*live + int64(math.Ceil(float64(n%expected*live)/float64(expected)))
	}
	main, rule := &ck.charges[pt.first], pt.Rule()
	if rule.Algorithm != bucket.TokenBucket && rule.Algorithm != bucket.LeakyBucket {
		main.Withheld += rule.Amount - fraction(rule.Amount)
		return
	}
	// Withholding would shrink a bucket but not slow it, so the side gets a slower one as well.
	rule.Amount = fraction(rule.Amount)
	rule.Burst = fraction(rule.Burst)
	if side, err := e.Limit(store.LimitSpec{Name: pt.Limit.name + "\x00side", Rule: rule, Known: pt.Known}); err == nil {
		*ck.addCharge() = store.Charge{Limit: side, Key: Derived(main.Key, labelSide), Cost: main.Cost, Mode: main.Mode}
	}
}

// reserve keeps a request out of the slots that are reserved for others.
//
// Requests in flight can all be given slots that they may use exactly if, for every
// set of reservations, those entitled to none of the set fit in the slots outside
// it (Hall's theorem). So each set has a counter of such requests. No request is
// tied to one slot, and nothing is read ahead of the charge, so there is no race.
func (ck *Check) reserve(pt *Part) {
	l, main := pt.Limit, ck.charges[pt.first]
	// A plan with fewer slots than the limit has already leaves the rest alone.
	spare := max(0, l.tiers[0].Rule.Amount-pt.Rule().Amount)
	barred := pt.barred(ck.Sender.Plan)
	for set := barred; set != 0; set = (set - 1) & barred {
		var reserved int64
		for i, r := range l.Reserved {
			if set&(1<<i) != 0 {
				reserved += r.Slots
			}
		}
		*ck.addCharge() = store.Charge{
			Limit:    main.Limit,
			Key:      Derived(main.Key, labelReserved, set),
			Cost:     main.Cost,
			Withheld: max(0, reserved-spare),
			Mode:     main.Mode,
		}
	}
}

// barred has a bit for each reservation that the request may not use.
func (pt *Part) barred(plan string) (set byte) {
	for i := range pt.Limit.Reserved {
		if !pt.Limit.Entitled(i, pt.hit, plan) {
			set |= 1 << i
		}
	}
	return set
}
