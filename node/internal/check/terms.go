package check

import (
	"cmp"
	"fmt"
	"slices"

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
)

// String returns the origin as operators are told it.
func (o Origin) String() string {
	if o > FromOperator {
		return "unknown"
	}
	return [...]string{"limit", "plan", "policy override", "plan source", "request", "operator"}[o]
}

// Origin returns where the part's terms came from.
func (pt *Part) Origin() Origin {
	switch {
	case pt.refusal == api.Blocked:
		return FromOperator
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

// applyTerms lays the request's terms and the plan source's over the policy's. An
// operator's override takes the place of them all, but for the day on which windows begin.
func (s *Sender) applyTerms(pt *Part, req *api.Request) error {
	laid, from, changed, err := s.layTerms(pt, req)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrBadTerms, err)
	case pt.given == FromOperator:
		laid, changed = anchoredAs(pt.tier.Tier, &laid)
	default:
		pt.given = from
	}
	if !changed {
		return nil
	}
	return pt.takeOwn(&laid)
}

// layTerms returns the policy's tier with all that is laid over it, and whether anything is.
func (s *Sender) layTerms(pt *Part, req *api.Request) (laid compiled.Tier, from Origin, changed bool, err error) {
	l, index := pt.Limit, int(pt.Tier)
	var none, fallback policy.Terms
	if req.DefaultRates != nil && !l.SetsAmount(index) {
		fallback.Rate = req.DefaultRates[l.name]
	}
	own := req.Terms[l.name]
	if own != none {
		from = FromRequest
	}

	var fault error
	if contract := s.contract.For(l.name); contract != none {
		laid, fault = l.TierWith(index, own.Or(contract).Or(fallback))
		if fault == nil {
			return laid, max(from, FromPlanSource), true, nil
		}
	}

	changed = own != none || fallback != none
	if changed {
		laid, err = l.TierWith(index, own.Or(fallback))
	} else {
		laid = l.tiers[index].Tier
	}
	if fault != nil && err == nil {
		// The plan source's row is not the caller's to mend, so the request is served.
		s.rules.cfg.Mistakes.Report(mistakes.BadTerms, fault.Error(),
			"a plan source gave terms that do not suit their limit, and they are not applied; correct them")
	}
	return laid, from, changed, err
}

// anchoredAs returns a tier with its windows beginning when another's do, if they are as
// long, and whether that has moved them.
func anchoredAs(t compiled.Tier, other *compiled.Tier) (_ compiled.Tier, moved bool) {
	own, theirs := &t.Rule, &other.Rule
	if own.Anchor == theirs.Anchor || own.Window != theirs.Window || own.CalendarMonth != theirs.CalendarMonth {
		return t, false
	}
	own.Anchor = theirs.Anchor
	own.Location = theirs.Location
	return t, true
}

// takeOwn gives the part terms that may be its client's alone, and so have not been prepared.
func (pt *Part) takeOwn(t *compiled.Tier) (err error) {
	cfg := &pt.Limit.rules.cfg
	pt.cost = t.Cost
	pt.priority = t.Priority
	pt.onPartition = cmp.Or(t.OnPartition, cfg.OnPartition)
	if t.Rule.Amount == 0 {
		pt.shedder = nil
	}
	if t.Unlimited {
		pt.held = nil
		return nil
	}
	key, spec := pt.Key(), pt.Limit.spec(t.Rule, pt.Known)
	pt.held, err = cfg.Engine.LimitFor(&key, &spec)
	return err
}

const strayTerms = "terms name a limit that the policy does not list and the request does not name, and are not applied; correct the name"

// checkTermsNames reports terms that can never apply, as when a name is misspelt. The parts
// are the request's.
func (r *Rules) checkTermsNames(req *api.Request, parts []Part) {
	check := func(name string) {
		if r.listed(name) == nil && !slices.Contains(req.Limits, name) && !slices.Contains(req.Also, name) {
			r.cfg.Mistakes.Report(mistakes.UnknownTermsLimit, name, strayTerms)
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
			s.rules.cfg.Mistakes.Report(mistakes.UnknownTermsLimit, name, strayTerms)
		}
	}
}
