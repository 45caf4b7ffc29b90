package check

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// An operator names a client, and seldom knows the plan and the terms that its requests bring.
// So the rule that travels with a key's counts is labelled with what it rests on. Any member
// can then work out the client's terms again, from the policy and the overrides of this moment.

// basis is that label. Members send each other the bits, so they never change.
type basis int64

const (
	// basisAmount and basisAnchor say that the request or the plan source gave those of the rule.
	basisAmount basis = 1 << iota
	basisAnchor
	// basisPlanSource says that the request gave neither.
	basisPlanSource
	// basisApart, on a budget, says that the client's own amount is not the budget's.
	basisApart

	// basisTier is a hash of the name of the policy's tier, and basisOverride is one of the
	// subject of an operator's override.
	basisTier     basis = (1<<32 - 1) << tierShift
	basisOverride basis = (1<<24 - 1) << overrideShift

	tierShift, overrideShift = 4, 36
)

func basisOf(t *compiled.Tier) basis {
	return basis(max(1, crc32.ChecksumIEEE([]byte(t.Plan+"\x00"+t.Override)))) << tierShift
}

func basisOfOverride(s Subject) basis {
	return basis(max(1, binary.LittleEndian.Uint32(s.Digest[:])>>8)) << overrideShift
}

// basisGiven describes the terms that were laid over a tier.
func basisGiven(t *policy.Terms, from Origin) (b basis) {
	if !t.Rate.IsZero() || t.Concurrency != 0 || t.Burst != 0 {
		b |= basisAmount
	}
	if !t.Anchor.IsZero() {
		b |= basisAnchor
	}
	if from == FromPlanSource {
		b |= basisPlanSource
	}
	return b
}

func basisIn(held *store.Limit) basis {
	if held.Shape.Label == 0 {
		return basisAmount | basisAnchor // an earlier release's rule can only be taken as it is
	}
	return basis(held.Shape.Label)
}

// last returns the rule under which a key was last counted, or nil. Apart asks for the one
// that was enforced beside a budget.
func (l *Limit) last(key store.Key, apart bool) *store.Limit {
	return l.rules.cfg.Engine.Latest(&key, store.LimitSpec{Name: l.name, Apart: apart})
}

// recall returns the own terms of a placed part's client. What the operator's request and its
// token's account do not say is as in the client's last request.
func (s *Sender) recall(pt *Part, req *api.Request) (own ownTerms, err error) {
	l := pt.Limit
	last := l.last(pt.Key(), false)
	if last == nil {
		_, err = s.layTerms(&own, pt, req)
		return own, err
	}
	b := basisIn(last)
	planKnown := req.Plan != "" || s.Verified && !s.onDefaultPlan || l.tiers[pt.Tier].Override != ""
	if tier, found := l.tierByBasis[b&basisTier]; found && !planKnown {
		pt.Tier = int32(tier)
	}
	if _, err = s.layTerms(&own, pt, req); err != nil {
		return own, err
	}

	if s.Verified && b&basisPlanSource != 0 {
		return own, nil // the plan source has just been asked again
	}
	if planKnown && b&basisTier != own.basis&basisTier {
		b &^= basisAmount // it went with another plan
	}
	asked := req.Terms[l.name].Or(policy.Terms{Rate: req.DefaultRates[l.name]})
	b &^= basisGiven(&asked, FromRequest)

	if b&basisAmount != 0 {
		own.recallAmount(pt, last, b)
	}
	if b&basisAnchor != 0 {
		rule := last.Rule()
		anchorAs(&own.Rule, &rule)
		anchorAs(&own.Budget, &rule)
	}
	return own, nil
}

func (own *ownTerms) recallAmount(pt *Part, last *store.Limit, b basis) {
	if b&basisApart != 0 {
		last = pt.Limit.last(pt.Key(), true)
	}
	if last == nil || basisIn(last)&basisAmount == 0 {
		return
	}
	rule := last.Rule()
	anchorAs(&rule, &own.Budget) // recall decides on the anchor
	if rule.Budget() {
		own.Budget = rule
	}
	own.Rule = rule
	own.Unlimited = rule.Capacity() == boundless
	if own.Unlimited {
		own.Rule = bucket.Rule{}
	}
}

// overrideOf returns a counter's own override, or else the one under which it was last
// counted, which may name its client or the first dimension of its list. It may have ended.
func (l *Limit) overrideOf(c *Counter) *override {
	if o := l.override(c.Subject); o != nil {
		return o
	}
	last := l.last(c.Key(), false)
	if last == nil || basisIn(last)&basisOverride == 0 {
		return nil
	}
	for key := range l.overrides.bySubject.Range {
		if s := key.(Subject); basisOfOverride(s) == basisIn(last)&basisOverride {
			return l.override(s)
		}
	}
	return nil
}
