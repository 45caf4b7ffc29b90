package check

import (
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Override is an operator's override of one subject, as checks apply it.
type Override struct {
	api.Override
	Subject Subject
	// Until is when it ends, by the engine's Time.
	Until int64
}

// override is an Override that its limit has prepared.
type override struct {
	Override
	tier tier
}

// blocksAmong returns the blocks under every limit, and when each ends.
func blocksAmong(overrides []Override) map[Subject]int64 {
	blocks := make(map[Subject]int64)
	for i := range overrides {
		if o := &overrides[i]; o.Limit == "" && o.Block {
			blocks[o.Subject] = o.Until
		}
	}
	return blocks
}

// takeOverrides prepares those that name the limit. One that no longer suits it waits for
// a policy that it does.
func (l *Limit) takeOverrides(all []Override) {
	l.overrides = make(map[Subject]*override)
	for i := range all {
		o := &all[i]
		if o.Limit != l.name {
			continue
		}
		if t, err := l.tierOf(&o.Override); err == nil {
			t.basis = basisOfOverride(o.Subject)
			l.overrides[o.Subject] = &override{Override: *o, tier: t}
		}
	}
	l.overridden = len(l.overrides) > 0 || len(l.rules.blocks) > 0
}

// Takes returns why an override does not suit the limit, or nil.
func (l *Limit) Takes(o *api.Override) error {
	_, err := l.tierOf(o)
	return err
}

func (l *Limit) tierOf(o *api.Override) (tier, error) {
	terms := policy.Terms{Rate: o.Rate, Burst: o.Burst}
	switch {
	case o.Block && l.shadow:
		return tier{}, fmt.Errorf("limit %q is a shadow and never refuses: block under another limit, or under all", l.name)
	case o.Block:
		return l.tiers[0], nil
	case l.concurrent && o.Concurrency == 0:
		return tier{}, fmt.Errorf("limit %q counts requests in flight: give a concurrency, not a rate", l.name)
	case l.concurrent:
		terms = policy.Terms{Concurrency: o.Concurrency}
	case o.Rate.IsZero():
		return tier{}, fmt.Errorf("limit %q is a rate: give a rate, not a concurrency", l.name)
	}
	resolved, err := l.TierWith(0, terms)
	if err != nil {
		return tier{}, err
	}
	t, err := l.newTier(resolved)
	if err != nil {
		return t, fmt.Errorf("limit %q: %w", l.name, err)
	}
	return t, nil
}

// overrides reports whether an operator's override or block names a subject.
func (r *Rules) overrides(s Subject) bool {
	for _, l := range r.limits {
		if l.overrides[s] != nil {
			return true
		}
	}
	return r.blocks[s] != 0
}

// applyOverrides gives a part the tier of an override that is in force, and refuses it if
// it is blocked. Under a list, an override names the first dimension.
func (s *Sender) applyOverrides(pt *Part) {
	l := pt.Limit
	clock := s.rules.cfg.Engine.Time(s.now)
	blockedUntil := s.blockedUntil(pt)
	apply := func(o *override) (inForce bool) {
		if o == nil || o.Until <= clock {
			return false
		}
		pt.tier = &o.tier
		pt.given = FromOperator
		if o.Block {
			blockedUntil = max(blockedUntil, o.Until)
		}
		return true
	}

	// A client's override is for each of its tokens. A token's own has the last word on terms.
	if pt.Kind == KindToken && s.Client != "" && len(l.overrides) > 0 {
		apply(l.overrides[s.Name()])
	}
	if apply(l.overrides[pt.Subject]) {
		pt.Known = true
	}
	if blockedUntil > clock {
		pt.refuse(api.Blocked, time.Duration(blockedUntil-clock))
	}
}

// blockedUntil returns when the last block ends that is under every limit, and names the
// client in any way.
func (s *Sender) blockedUntil(pt *Part) (until int64) {
	blocks := s.rules.blocks
	if len(blocks) == 0 {
		return 0
	}
	until = blocks[pt.Subject]
	if s.hasToken {
		until = max(until, blocks[s.Token()])
	}
	if s.sent != "" {
		until = max(until, blocks[s.rules.UsualToken(s.sent)])
	}
	if s.Client != "" {
		until = max(until, blocks[s.Name()])
	}
	if s.key != "" {
		until = max(until, blocks[s.Subject(KindClient, s.key)])
	}
	if pt.Kind == KindValue {
		// An operator gives a header's value as a key.
		until = max(until, blocks[Subject{Kind: KindClient, Digest: pt.Digest}])
	}
	if s.Addr.IsValid() {
		until = max(until, blocks[s.Address()])
	}
	return until
}

// Blocked returns the token and the address, each if it is blocked under every limit and
// otherwise zero. Such a block refuses a part that counts by neither.
func (s *Sender) Blocked() (token, address Subject) {
	clock := s.rules.cfg.Engine.Time(s.now)
	blocked := func(subject Subject) bool { return s.rules.blocks[subject] > clock }
	switch {
	case s.hasToken && blocked(s.Token()):
		token = s.Token()
	case s.sent != "" && blocked(s.rules.UsualToken(s.sent)):
		token = s.rules.UsualToken(s.sent)
	}
	if s.Addr.IsValid() && blocked(s.Address()) {
		address = s.Address()
	}
	return token, address
}
