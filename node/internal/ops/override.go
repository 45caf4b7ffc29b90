package ops

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	overridePrefix = "override/"
	// maxOverrides leaves room among the documents for the largest policy.
	maxOverrides    = 5000
	longestOverride = 366 * 24 * time.Hour
	maxReason       = 200
	// A removal is remembered until the override would have ended, or a member that was away
	// could bring it back. Past maxRemoved the oldest are forgotten, after forgetAfter.
	maxRemoved  = 3000
	forgetAfter = 5 * time.Second
	// maxWithRemoved leaves the policy and the like a place among the documents.
	maxWithRemoved = 9900
)

// ErrNoOverride is node.ErrNoOverride, which documents it.
var ErrNoOverride = errors.New("no such override")

// storedOverride is the value of an override's document. An empty value is one that was removed.
type storedOverride struct {
	api.Override
	Kind   check.Kind `json:"kind"`
	Digest store.Key  `json:"digest"`
	// Label is the subject in words, and never a secret.
	Label string `json:"label"`
	Until int64  `json:"until"`
}

// document returns the name of its document, which follows from the limit and the subject.
func (o *storedOverride) document() string { return overridePrefix + o.idOf(o.Digest) }

func (o *storedOverride) idOf(digest store.Key) string {
	return versionOf(fmt.Appendf(nil, "%d %s %s", o.Kind, hex.EncodeToString(digest[:]), o.Limit))
}

func (o *storedOverride) subject() check.Subject {
	return check.Subject{Kind: o.Kind, Digest: o.Digest}
}

// active returns the override as it is shown. Whatever may be a secret has only a keyed digest
// there, in the ID too.
func (o *storedOverride) active(rules *check.Rules) api.ActiveOverride {
	a := api.ActiveOverride{ID: o.idOf(o.Digest), Subject: o.Label, Until: time.Unix(0, o.Until).UTC(), Override: o.Override}
	if o.Kind != check.KindGlobal && o.Kind != check.KindAddress && !strings.HasPrefix(o.Label, "client ") {
		a.ID = o.idOf(rules.Keyed(o.Digest))
		a.Subject = describe(rules, &check.Counter{Subject: o.subject()})
	}
	return a
}

// overridden returns whom an override applies to, or why the policy cannot take it.
func overridden(ctx context.Context, rules *check.Rules, o *api.Override, req *api.Request) (*check.Counter, error) {
	switch rate, slots := !o.Rate.IsZero(), o.Concurrency != 0; {
	case isToken(rules, req.Client):
		return nil, ErrTokenAsClient
	case o.Block == (rate || slots), rate && slots: // none of the three, or two
		return nil, errors.New("an override has one of a block, a rate and a concurrency")
	case o.Burst != 0 && !rate:
		return nil, errors.New("a burst goes with a rate: give both")
	case o.Concurrency < 0 && o.Concurrency != policy.NoSlots:
		return nil, errors.New("a concurrency cannot be negative")
	case o.Limit == "" && o.Block:
		return blockedEverywhere(rules, req)
	case o.Limit == "":
		return nil, errors.New("name the limit: only a block can apply to all of them")
	}
	l, err := findLimit(rules, o.Limit)
	if err != nil {
		return nil, err
	}
	// Under a list it names the first dimension, and applies to each of its combinations.
	c, err := l.Locate(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("limit %q %w", o.Limit, err)
	}
	c.Limit = nil // or it would be described by all of the dimensions
	return &c, l.Takes(o)
}

// blockedEverywhere returns whom a block under every limit applies to. A token stands for
// itself and not its account, so that one that has leaked can be stopped alone.
func blockedEverywhere(rules *check.Rules, req *api.Request) (*check.Counter, error) {
	var named []check.Counter
	if req.Token != "" {
		named = append(named, check.Counter{Subject: rules.UsualToken(req.Token)})
	}
	if req.Client != "" {
		named = append(named, check.Counter{Subject: check.SubjectOf(check.KindClient, req.Client), Name: req.Client})
	}
	if req.Key != "" {
		named = append(named, check.Counter{Subject: check.SubjectOf(check.KindClient, req.Key)})
	}
	if addr := req.Addr.Unmap(); addr.IsValid() {
		named = append(named, check.Counter{Subject: rules.AddressSubject(addr), Addr: addr})
	}
	if len(named) != 1 {
		return nil, errors.New("a block under every limit names just one of a client, a token, an address and a key")
	}
	return &named[0], nil
}

// SetOverride gives a client other terms on every member, for a time.
func (s *Settings) SetOverride(ctx context.Context, now int64, of api.Subject, terms api.Override, lasts time.Duration) (set api.ActiveOverride, err error) {
	if lasts <= 0 || lasts > longestOverride {
		return set, fmt.Errorf("an override lasts a positive time of up to 366 days, not %v", lasts)
	}
	if len(terms.Reason) > maxReason {
		return set, fmt.Errorf("a reason has at most %d bytes, not %d", maxReason, len(terms.Reason))
	}
	rules := s.Rules()
	c, err := overridden(ctx, rules, &terms, requestOf(of))
	if err != nil {
		return set, err
	}
	o := storedOverride{Override: terms, Kind: c.Kind, Digest: c.Digest, Label: describe(rules, c), Until: s.engine.Time(now) + int64(lasts)}
	value, err := json.Marshal(&o)
	if err != nil {
		return set, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(now, true)
	if err := s.putOverride(now, &o, value); err != nil {
		return set, err
	}
	set = o.active(rules)
	s.cfg.Logger.Info("override set", "id", set.ID, "subject", set.Subject, "limit", o.Limit,
		"block", o.Block, "rate", o.Rate.String(), "concurrency", max(0, int64(o.Concurrency)), "until", set.Until,
		"burst", o.Burst, "reason", o.Reason)
	return set, nil
}

// RemoveOverride ends an override on every member.
func (s *Settings) RemoveOverride(now int64, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(now, true)
	for _, o := range s.overrides {
		if a := o.active(s.Rules()); a.ID == id && o.Until > s.engine.Time(now) {
			return s.removeOverride(now, o, &a)
		}
	}
	return ErrNoOverride
}

func (s *Settings) removeOverride(now int64, o *storedOverride, shown *api.ActiveOverride) error {
	s.forgetRemoved(now)
	if err := s.engine.Put(now, o.document(), nil, o.Until); err != nil {
		return err
	}
	s.takeNews(now)
	s.cfg.Logger.Info("override removed", "id", shown.ID, "subject", shown.Subject, "limit", o.Limit)
	return nil
}

// Overrides returns the overrides in force, by ID.
func (s *Settings) Overrides(now int64) []api.ActiveOverride {
	return s.overridesOf(now, func(check.Subject) bool { return true })
}

// overridesOf is Overrides for some subjects.
func (s *Settings) overridesOf(now int64, meant func(check.Subject) bool) (all []api.ActiveOverride) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.overrides {
		if o.Until > s.engine.Time(now) && meant(o.subject()) {
			all = append(all, o.active(s.Rules()))
		}
	}
	slices.SortFunc(all, func(a, b api.ActiveOverride) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

func (s *Settings) putOverride(now int64, o *storedOverride, value []byte) error {
	name := o.document()
	switch {
	case s.overrides[name] != nil:
	case len(s.overrides) >= maxOverrides:
		return fmt.Errorf("there are %d overrides: remove some, or put lasting ones in the policy", maxOverrides)
	case s.engine.NumDocuments() >= maxWithRemoved:
		return fmt.Errorf("a great many overrides have just been removed: try again in %v", forgetAfter)
	}
	if err := s.engine.Put(now, name, value, o.Until); err != nil {
		return err
	}
	s.takeNews(now)
	return nil
}

// forgetRemoved makes room for one more removal to be remembered.
func (s *Settings) forgetRemoved(now int64) {
	if s.engine.NumDocuments()-len(s.overrides) < maxRemoved {
		return
	}
	soon := s.engine.Time(now) + int64(forgetAfter)
	removed := slices.DeleteFunc(s.engine.Documents(), func(doc gossip.Document) bool {
		return !strings.HasPrefix(doc.Name, overridePrefix) || len(doc.Value) > 0 || doc.Expires <= soon
	})
	slices.SortFunc(removed, func(a, b gossip.Document) int { return cmp.Compare(a.Stamp, b.Stamp) })
	var oldest []string
	for _, doc := range removed[:max(0, len(removed)+1-maxRemoved)] {
		oldest = append(oldest, doc.Name)
	}
	s.engine.Forget(now, oldest, soon)
}

// takeOverride is shown each document that has changed.
func (s *Settings) takeOverride(now int64, doc *gossip.Document) {
	if !strings.HasPrefix(doc.Name, overridePrefix) {
		return
	}
	o := new(storedOverride)
	if json.Unmarshal(doc.Value, o) != nil || o.Until <= s.engine.Time(now) {
		s.dropOverride(doc.Name)
		return
	}
	s.overrides[doc.Name] = o
	s.Rules().SetOverride(check.Override{Override: o.Override, Subject: o.subject(), Until: o.Until})
	s.cfg.Unsaved()
}

func (s *Settings) dropOverride(name string) {
	if o := s.overrides[name]; o != nil {
		delete(s.overrides, name)
		s.Rules().RemoveOverride(o.Limit, o.subject())
		s.cfg.Unsaved()
	}
}

// expireOverrides spares checks the search among overrides that have ended.
func (s *Settings) expireOverrides(now int64) {
	clock := s.engine.Time(now)
	for name, o := range s.overrides {
		if o.Until <= clock {
			s.dropOverride(name)
		}
	}
}
