package check

import (
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Part is one limit's part in a request: whom it counts, on which terms, and by which charges.
type Part struct {
	Counter
	// First is the subject of a list's first dimension.
	First Subject
	// missing is the first dimension that the request has no value for, counted from 1.
	missing uint8

	// Tier is the index of the terms that the policy gives the client, whatever beats them.
	Tier int32
	// tier is those terms, or an operator's.
	tier *tier
	// given is who has laid other terms over the policy's, or FromLimit if no one has.
	given Origin
	// noLookup says that the request has gone without its lookup. Late is for [Receipt.Late].
	noLookup bool
	late     *api.Request
	terms

	hit compiled.Hit // zero if the request has named the limit
	// class is the request's, if the limit sheds by it, and sheds says that a higher class
	// could use more of the limit.
	class policy.Priority
	sheds bool

	// The part's charges are the check's from first to end. The first is the limit itself.
	// Those from tallies on have no say in the decision, nor has that of a budget which only counts.
	first, tallies, end int32
	// request is which of the check's requests the part is of, and Repeated says that a part
	// of an earlier one owns its charges.
	request  int32
	Repeated bool

	// refusal is set if the request is refused whatever has been counted.
	refusal    api.Reason
	retryAfter time.Duration
	// RefusedAs is set by End, even for a shadow limit.
	RefusedAs api.Reason
}

// terms is what applies to a part in the end.
type terms struct {
	meters
	shedder     *shedder // if the limit is global
	cost        int64
	priority    policy.Priority
	onPartition policy.OnPartition
}

// Rule returns the rule that applies. It is zero for a block of a client that has no limit.
func (pt *Part) Rule() bucket.Rule {
	if pt.held == nil {
		return bucket.Rule{}
	}
	return pt.held.Rule()
}

// Plan returns the plan whose tier applies, if any.
func (pt *Part) Plan() string { return pt.tier.Plan }

// onlyCounts reports whether the part has nothing to say, since its terms are unlimited. It
// is there for its budget.
func (pt *Part) onlyCounts() bool { return pt.held == nil && pt.refusal == api.Allowed }

// Silent reports whether the client hears nothing of the part.
func (pt *Part) Silent() bool { return pt.Limit.shadow && pt.refusal == api.Allowed }

func (pt *Part) refuse(reason api.Reason, retryAfter time.Duration) {
	pt.refusal = reason
	pt.retryAfter = retryAfter
}

// place finds a part's counter and terms, and whether it is refused outright. An error
// leaves it the terms that it would have without the request's.
func (s *Sender) place(pt *Part, req *api.Request) (err error) {
	l := pt.Limit
	s.aim(pt, req)
	if l.overrides.inUse() || s.rules.blocks.inUse() {
		s.applyOverrides(pt)
	}
	if l.list {
		s.combine(pt, req)
	}
	if l.bans != nil {
		l.bans.apply(s.now, pt)
	}
	pt.takeTier()
	if s.givesTerms(req) || pt.given == FromOperator {
		err = s.applyTerms(pt, req)
	}
	if pt.held == nil && pt.refusal != api.Blocked {
		pt.refuse(api.Allowed, 0) // unlimited terms know no ban and no partition
		return err
	}
	if pt.onPartition == policy.PartitionDeny && pt.refusal == api.Allowed && !l.shadow {
		if live, expected := s.rules.cfg.Engine.Side(); 2*live < expected {
			pt.refuse(api.Partitioned, 0)
		}
	}
	return err
}

// takeTier gives the part the terms of its tier.
func (pt *Part) takeTier() {
	t := pt.tier
	pt.meters = t.stranger
	if pt.Known {
		pt.meters = t.known
	}
	pt.shedder = t.shedder
	pt.cost = t.Cost
	pt.priority = t.Priority
	pt.onPartition = t.OnPartition
}

// skips reports whether a placed part does not apply. A block beats an exemption.
func (s *Sender) skips(pt *Part) bool {
	if pt.refusal == api.Blocked {
		return false
	}
	return pt.meters == meters{} || pt.Limit.exempts && s.exemptFrom(pt.Limit)
}

// price returns what a request costs under the part: what it says, or what its route
// costs, or the cost of the terms.
func (pt *Part) price(req *api.Request) int64 {
	if req.Cost != 0 && !pt.Limit.concurrent {
		return max(0, req.Cost)
	}
	return pt.hit.Cost(pt.cost)
}

// aim finds whom a limit's first dimension counts, and on which of the policy's terms.
func (s *Sender) aim(pt *Part, req *api.Request) {
	l := pt.Limit
	index, singledOut := s.aimCounter(pt, req)
	switch {
	case singledOut:
		pt.Known = true
	case s.onDefaultPlan:
		index = l.defaultTier
	default:
		index = l.PlanTier(s.Plan)
	}
	pt.Tier = int32(index)
	pt.tier = &l.tiers[index]
}

// aimCounter counts by what the limit asks for, or else by the next best thing that the
// request has, which in the end is its address. It returns the tier of the policy's override
// for that, if there is one.
func (s *Sender) aimCounter(pt *Part, req *api.Request) (tier int, singledOut bool) {
	l := pt.Limit
	switch {
	case l.by == KindGlobal:
		pt.Known = true
		return 0, false

	case l.by == KindClient && s.key != "":
		s.subjectInto(&pt.Subject, KindClient, s.key)
		return l.keyOverride(s.key)

	case s.CountsToken(l.by):
		pt.set(KindToken, &s.token)
		pt.Known = s.Verified
		return l.tokenOverride(&s.token)

	case l.by <= KindToken && s.Client != "":
		pt.Subject = s.Name()
		pt.Known = true
		pt.Name = s.Client
		return l.keyOverride(s.Client)

	case l.by == KindAddress && s.key != "":
		pt.Addr = ParseAddress(s.key)
		if !pt.Addr.IsValid() {
			pt.Subject = s.Subject(KindClient, s.key)
			return 0, false
		}
		pt.Subject = s.rules.addressSubject(pt.Addr, s.now)
		return l.addressOverride(pt.Addr)

	case l.by == KindValue:
		value := s.key
		if value == "" {
			value = l.valueOf(l.Dimensions[0], req)
		}
		if value != "" {
			var digest policy.TokenDigest
			s.rules.digests.sum(&digest, value, s.now)
			pt.set(KindValue, &digest)
			pt.Known = s.key == "" && l.verifies(l.Dimensions[0])
			return l.tokenOverride(&digest)
		}
		pt.missing = 1
	}
	pt.Subject = s.Address()
	pt.Addr = s.Addr
	return l.addressOverride(s.Addr)
}

func (l *Limit) keyOverride(key string) (tier int, found bool) {
	if !l.singlesOut {
		return 0, false
	}
	return l.KeyOverride(key)
}

func (l *Limit) tokenOverride(token *policy.TokenDigest) (tier int, found bool) {
	if !l.singlesOut {
		return 0, false
	}
	return l.TokenOverride(*token)
}
