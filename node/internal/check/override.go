package check

import (
	"fmt"
	"sync"
	"sync/atomic"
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

// override is an Override that a limit has prepared.
type override struct {
	Override
	tier tier
	// limit is that limit, and suits says that it can take the override. If not, the override
	// waits for a policy that can.
	limit *Limit
	suits bool
}

// overrideTable has the overrides under one limit's name, or the blocks under every limit.
// Rules pass it on to their successors, so setting one costs the same however many there are.
type overrideTable struct {
	size      atomic.Int64
	bySubject sync.Map // of Subject and *overrideEntry
}

type overrideEntry struct {
	Override
	prepared atomic.Pointer[override] // by the last limit that has needed it
}

// overrideTables has a table for each name. That of the blocks under every limit is "".
type overrideTables struct{ byName sync.Map }

func (ts *overrideTables) of(limit string) *overrideTable {
	t, _ := ts.byName.LoadOrStore(limit, new(overrideTable))
	return t.(*overrideTable)
}

func (t *overrideTable) inUse() bool { return t.size.Load() > 0 }

func (t *overrideTable) find(s Subject) *overrideEntry {
	if !t.inUse() {
		return nil
	}
	found, _ := t.bySubject.Load(s)
	entry, _ := found.(*overrideEntry)
	return entry
}

// until returns when a subject's override ends, or 0.
func (t *overrideTable) until(s Subject) int64 {
	if entry := t.find(s); entry != nil {
		return entry.Until
	}
	return 0
}

// SetOverride puts an override in force, for these Rules and all that follow them.
func (r *Rules) SetOverride(o Override) {
	t := r.tables.of(o.Limit)
	if _, had := t.bySubject.Swap(o.Subject, &overrideEntry{Override: o}); !had {
		t.size.Add(1)
	}
}

// RemoveOverride undoes a SetOverride.
func (r *Rules) RemoveOverride(limit string, s Subject) {
	t := r.tables.of(limit)
	if _, had := t.bySubject.LoadAndDelete(s); had {
		t.size.Add(-1)
	}
}

// override returns a subject's override under the limit, or nil. It may have just ended.
func (l *Limit) override(s Subject) *override {
	entry := l.overrides.find(s)
	if entry == nil {
		return nil
	}
	o := entry.prepared.Load()
	if o == nil || o.limit != l {
		t, err := l.tierOf(&entry.Override.Override)
		t.basis = basisOfOverride(s)
		o = &override{Override: entry.Override, tier: t, limit: l, suits: err == nil}
		entry.prepared.Store(o)
	}
	if !o.suits {
		return nil
	}
	return o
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
		if l.override(s) != nil {
			return true
		}
	}
	return r.blocks.until(s) != 0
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
	if pt.Kind == KindToken && s.Client != "" && l.overrides.inUse() {
		apply(l.override(s.Name()))
	}
	if apply(l.override(pt.Subject)) {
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
	if !blocks.inUse() {
		return 0
	}
	until = blocks.until(pt.Subject)
	if s.hasToken {
		until = max(until, blocks.until(s.Token()))
	}
	if s.sent != "" {
		until = max(until, blocks.until(s.rules.UsualToken(s.sent)))
	}
	if s.Client != "" {
		until = max(until, blocks.until(s.Name()))
	}
	if s.key != "" {
		until = max(until, blocks.until(s.Subject(KindClient, s.key)))
	}
	if pt.Kind == KindValue {
		// An operator gives a header's value as a key.
		until = max(until, blocks.until(Subject{Kind: KindClient, Digest: pt.Digest}))
	}
	if s.Addr.IsValid() {
		until = max(until, blocks.until(s.Address()))
	}
	return until
}

// Blocked returns the token and the address, each if it is blocked under every limit and
// otherwise zero. Such a block refuses a part that counts by neither.
func (s *Sender) Blocked() (token, address Subject) {
	clock := s.rules.cfg.Engine.Time(s.now)
	blocked := func(subject Subject) bool { return s.rules.blocks.until(subject) > clock }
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
