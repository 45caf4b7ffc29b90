package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Origin says where the terms that applied came from. Of several, it is the strongest.
type Origin uint8

// The origins, weakest first. Members send each other the numbers, so they never change.
const (
	FromLimit Origin = iota
	FromPlan
	FromPolicyOverride
	FromPlanSource
	FromRequest
	FromOperator
	// FromNoLookup takes the place of any but an operator, for a request that has gone
	// without its lookup.
	FromNoLookup
)

// String returns the origin as operators are told it.
func (o Origin) String() string {
	if o > FromNoLookup {
		return "unknown"
	}
	return [...]string{"limit", "plan", "policy override", "plan source", "request", "operator", "no plan lookup"}[o]
}

// Origin returns where the part's terms came from.
func (pt *Part) Origin() Origin {
	switch {
	case pt.refusal == api.Blocked:
		return FromOperator
	case pt.noLookup && pt.given != FromOperator:
		return FromNoLookup
	case pt.given != FromLimit:
		return pt.given
	case pt.tier.Override != "":
		return FromPolicyOverride
	case pt.tier.Plan != "":
		return FromPlan
	}
	return FromLimit
}

func (s *Sender) givesTerms(req *api.Request) bool {
	return req.Terms != nil || req.DefaultRates != nil || s.contract.Len() > 0
}

// ownTerms is a client's terms but for an operator's override.
type ownTerms struct {
	compiled.Tier
	from  Origin // FromLimit unless the request or the plan source gave any
	basis basis
}

// applyTerms lays the request's terms and the plan source's over the policy's.
func (s *Sender) applyTerms(pt *Part, req *api.Request) error {
	var own ownTerms
	changed, err := s.layTerms(&own, pt, req)
	if err == nil && (changed || pt.given == FromOperator) {
		err = pt.takeOwn(&own)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadTerms, err)
	}
	return nil
}

// layTerms finds the policy's tier with all that is laid over it, and reports whether anything is.
func (s *Sender) layTerms(own *ownTerms, pt *Part, req *api.Request) (changed bool, err error) {
	l, index := pt.Limit, int(pt.Tier)
	var none, fallback policy.Terms
	if req.DefaultRates != nil && !l.SetsAmount(index) {
		fallback.Rate = req.DefaultRates[l.name]
	}
	asked := req.Terms[l.name]
	if asked != none {
		own.from = FromRequest
	}
	own.basis = l.tiers[index].basis

	var fault error
	if contract := s.contract.For(l.name); contract != none {
		given := asked.Or(contract).Or(fallback)
		own.Tier, fault = l.TierWith(index, given)
		if fault == nil {
			own.from = max(own.from, FromPlanSource)
			own.basis |= basisGiven(&given, own.from)
			return true, nil
		}
	}

	given := asked.Or(fallback)
	own.basis |= basisGiven(&given, own.from)
	if given != none {
		own.Tier, err = l.TierWith(index, given)
	} else {
		own.Tier = l.tiers[index].Tier
	}
	if fault != nil && err == nil {
		// The plan source's row is not the caller's to mend, so the request is served.
		s.report(mistakes.BadTerms, fault.Error(),
			"a plan source gave terms that do not suit their limit, and they are not applied; correct them")
	}
	return given != none, err
}

// anchorAs makes a rule's windows begin when another's do, if they are as long.
func anchorAs(r, other *bucket.Rule) {
	if sameWindow(r, other) {
		r.Anchor = other.Anchor
		r.Location = other.Location
	}
}

func sameWindow(a, b *bucket.Rule) bool {
	return a.Window == b.Window && a.CalendarMonth == b.CalendarMonth
}

// takeOwn gives the part terms that may be its client's alone, and so have not been prepared.
// An operator's override is enforced in their place, but for the day on which windows begin.
func (pt *Part) takeOwn(own *ownTerms) (err error) {
	enforced, b := own.Tier, own.basis
	if pt.given == FromOperator {
		enforced = pt.tier.Tier
		anchorAs(&enforced.Rule, &own.Budget)
		b |= pt.tier.basis & basisOverride
	} else {
		pt.given = own.from
	}
	pt.cost = enforced.Cost
	pt.priority = enforced.Priority
	pt.onPartition = cmp.Or(enforced.OnPartition, pt.Limit.rules.cfg.OnPartition)
	if enforced.Rule.Amount == 0 {
		pt.shedder = nil
	}
	key := pt.Key()
	pt.meters, err = pt.Limit.metersOf(&key, &enforced, &own.Tier, pt.Known, b)
	return err
}

const strayTerms = "terms name a limit that the policy does not list and the request does not name, and are not applied; correct the name"

// checkTermsNames reports terms that can never apply, as when a name is misspelt. The parts
// are the request's.
func (s *Sender) checkTermsNames(req *api.Request, parts []Part) {
	check := func(name string) {
		if s.rules.listed(name) == nil && !slices.Contains(req.Limits, name) && !slices.Contains(req.Also, name) {
			s.report(mistakes.UnknownTermsLimit, name, strayTerms)
		}
	}
	// Ranging over a map is slow, and nearly always each of the terms has met its limit.
	met := 0
	for i := range parts {
		if parts[i].given == FromRequest {
			met++
		}
	}
	if met < len(req.Terms) {
		for name := range req.Terms {
			check(name)
		}
	}
	for name := range req.DefaultRates {
		check(name)
	}
}

// checkContractNames is checkTermsNames for the terms of the plan source.
func (s *Sender) checkContractNames() {
	for name := range s.contract.All() {
		if s.rules.Find(name) == nil {
			s.report(mistakes.UnknownTermsLimit, name, strayTerms)
		}
	}
}
