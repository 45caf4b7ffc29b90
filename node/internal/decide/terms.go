package decide

import (
	"errors"
	"fmt"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// ErrBadTerms is node.ErrBadTerms.
var ErrBadTerms = errors.New("the request's terms do not suit the limit")

// Origin says where the terms that applied came from. Of several, it is the strongest.
type Origin uint8

// The origins, weakest first.
const (
	FromLimit Origin = iota
	FromPlan
	FromPolicyOverride
	FromPlanSource
	FromRequest
	FromOperator
)

// origin tells where the terms in the part's tier came from.
func (t *target) origin() Origin {
	switch {
	case t.given != FromLimit:
		return t.given
	case t.tier.Override != "":
		return FromPolicyOverride
	case t.tier.Plan != "":
		return FromPlan
	}
	return FromLimit
}

// spareTiers is the memory for tiers that last for one check.
type spareTiers struct {
	all  []*tier
	used int
}

func (s *spareTiers) next() *tier {
	if s.used == len(s.all) {
		s.all = append(s.all, new(tier))
	}
	s.used++
	return s.all[s.used-1]
}

func (w *who) givesTerms(req *Request) bool {
	return req.Terms != nil || req.DefaultRates != nil || w.contract.Len() > 0
}

// applyTerms lays the request's terms and the plan source's over the policy's. An
// operator's override takes the place of them all, but for the day on which windows begin.
func (d *Decider) applyTerms(pt *part, w *who, req *Request) error {
	l, override, overridden := pt.limit, pt.tier, pt.given == FromOperator
	pt.tier = &l.tiers[pt.tierIndex]
	if err := d.layTerms(pt, w, req); err != nil {
		return err
	}
	if overridden {
		pt.tier, pt.given = override.anchoredAs(pt.tier, &w.tiers), FromOperator
	}
	t := pt.tier
	if t.known != nil || t.Unlimited {
		return nil
	}
	key, spec := pt.key(), engine.LimitSpec{Name: l.name, Rule: t.Rule, Known: pt.known, Strict: l.strict}
	held, err := d.engine.LimitFor(&key, &spec)
	t.known, t.stranger = held, held
	return err
}

// layTerms leaves the part's tier alone if no terms are given. Otherwise its new tier
// has no engine limits yet.
func (d *Decider) layTerms(pt *part, w *who, req *Request) (err error) {
	l := pt.limit
	own, given := req.Terms[l.name]
	if given {
		w.termsUsed++
	}
	terms := own
	if w.contract.Len() > 0 {
		terms = own.Or(w.contract.For(l.name))
	}
	var none, fallback policy.Terms
	if req.DefaultRates != nil && !l.SetsAmount(int(pt.tierIndex)) {
		fallback.Rate = req.DefaultRates[l.name]
	}
	if terms == none && fallback == none {
		return nil
	}
	t := w.tiers.next()
	t.Tier, err = l.TierWith(int(pt.tierIndex), terms.Or(fallback))
	if err != nil && terms != own {
		// The plan source's row is not the caller's to mend, so the request is served.
		fault := err
		terms = own
		t.Tier, err = l.TierWith(int(pt.tierIndex), terms.Or(fallback))
		if err == nil {
			d.report(mistakes.BadTerms, fault.Error(), "a plan source gave terms that do not suit their limit, and they are not applied; correct them")
		}
		if terms == none && fallback == none {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadTerms, err)
	}
	t.known, t.stranger, t.shedder = nil, nil, nil
	if t.OnPartition == 0 {
		t.OnPartition = d.onPartition
	}
	if t.Rule.Amount > 0 {
		t.shedder = pt.tier.shedder
	}
	pt.tier = t
	switch {
	case own != none:
		pt.given = FromRequest
	case terms != none:
		pt.given = FromPlanSource
	}
	return nil
}

// anchoredAs returns the tier with its windows beginning when another's do, if they are as long.
func (t *tier) anchoredAs(other *tier, spare *spareTiers) *tier {
	own, theirs := &t.Rule, &other.Rule
	if own.Anchor == theirs.Anchor || own.Window != theirs.Window || own.CalendarMonth != theirs.CalendarMonth {
		return t
	}
	moved := spare.next()
	*moved = tier{Tier: t.Tier, shedder: t.shedder}
	moved.Rule.Anchor, moved.Rule.Location = theirs.Anchor, theirs.Location
	return moved
}

// checkTermsNames reports terms that can never apply, as when a name is misspelt.
func (d *Decider) checkTermsNames(w *who, req *Request) {
	const advice = "terms name a limit that the policy does not list and the request does not name, and are not applied; correct the name"
	if w.termsUsed < len(req.Terms) {
		for name := range req.Terms {
			if d.find(name) == nil && !req.names(name) {
				d.report(mistakes.UnknownTermsLimit, name, advice)
			}
		}
	}
	for name := range req.DefaultRates {
		if !req.names(name) && d.find(name) == nil {
			d.report(mistakes.UnknownTermsLimit, name, advice)
		}
	}
	for name := range w.contract.All() {
		if d.find(name) == nil && d.callSites.find(name) == nil {
			d.report(mistakes.UnknownTermsLimit, name, advice)
		}
	}
}

func (d *Decider) report(kind, value, advice string) {
	if d.mistakes != nil {
		d.mistakes.Report(kind, value, advice)
	}
}
