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
	// maxWithRemoved leaves the policy a place among the documents.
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

// id follows from the limit and the subject.
func (o *storedOverride) id() string {
	return versionOf(fmt.Appendf(nil, "%d %s %s", o.Kind, hex.EncodeToString(o.Digest[:]), o.Limit))
}

func (o *storedOverride) subject() check.Subject {
	return check.Subject{Kind: o.Kind, Digest: o.Digest}
}

func (o *storedOverride) active() api.ActiveOverride {
	return api.ActiveOverride{ID: o.id(), Subject: o.Label, Until: time.Unix(0, o.Until).UTC(), Override: o.Override}
}

// overridden returns whom an override applies to, or why the policy cannot take it.
func overridden(ctx context.Context, rules *check.Rules, o *api.Override, req *api.Request) (who, error) {
	switch rate, slots := !o.Rate.IsZero(), o.Concurrency != 0; {
	case isToken(rules, req.Client):
		return who{}, ErrTokenAsClient
	case o.Block == (rate || slots), rate && slots:
		return who{}, errors.New("an override has one of a block, a rate and a concurrency")
	case o.Burst != 0 && !rate:
		return who{}, errors.New("a burst goes with a rate: give both")
	case o.Concurrency < 0 && o.Concurrency != policy.NoSlots:
		return who{}, errors.New("a concurrency cannot be negative")
	case o.Limit == "" && o.Block:
		return blockedEverywhere(rules, req)
	case o.Limit == "":
		return who{}, errors.New("name the limit: only a block can apply to all of them")
	}
	l, err := findLimit(rules, o.Limit)
	if err != nil {
		return who{}, err
	}
	// Under a list it names the first dimension, and applies to each of its combinations.
	c, err := l.Locate(ctx, req)
	if err != nil {
		return who{}, fmt.Errorf("limit %q %w", o.Limit, err)
	}
	return firstOf(&c), l.Takes(o)
}

// blockedEverywhere returns whom a block under every limit applies to. A token stands for
// itself and not its account, so that one that has leaked can be stopped alone.
func blockedEverywhere(rules *check.Rules, req *api.Request) (who, error) {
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
		return who{}, errors.New("a block under every limit names just one of a client, a token, an address and a key")
	}
	return firstOf(&named[0]), nil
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
	w, err := overridden(ctx, rules, &terms, requestOf(of))
	if err != nil {
		return set, err
	}
	o := storedOverride{Override: terms, Kind: w.Kind, Digest: w.Digest, Label: w.describe(rules), Until: s.engine.Time(now) + int64(lasts)}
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
	set = o.active()
	s.cfg.Logger.Info("override set", "id", set.ID, "subject", o.Label, "limit", o.Limit,
		"block", o.Block, "rate", o.Rate.String(), "concurrency", max(0, int64(o.Concurrency)), "until", set.Until,
		"burst", o.Burst, "reason", o.Reason)
	return set, nil
}

// RemoveOverride ends an override on every member.
func (s *Settings) RemoveOverride(now int64, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(now, true)
	all := s.stored(now)
	i := slices.IndexFunc(all, func(o storedOverride) bool { return o.id() == id })
	if i < 0 {
		return ErrNoOverride
	}
	if err := s.putOverride(now, &all[i], nil); err != nil {
		return err
	}
	s.cfg.Logger.Info("override removed", "id", id, "subject", all[i].Label, "limit", all[i].Limit)
	return nil
}

// Overrides returns the overrides in force, by ID.
func (s *Settings) Overrides(now int64) (all []api.ActiveOverride) {
	for _, o := range s.stored(now) {
		all = append(all, o.active())
	}
	return all
}

func (s *Settings) stored(now int64) []storedOverride {
	return storedOverrides(s.engine.Documents(), s.engine.Time(now))
}

func (s *Settings) putOverride(now int64, o *storedOverride, value []byte) error {
	name := overridePrefix + o.id()
	others, removed := otherOverrides(s.engine.Documents(), name)
	switch {
	case value == nil:
		s.forgetRemoved(now, removed)
	case others >= maxOverrides:
		return fmt.Errorf("there are %d overrides: remove some, or put lasting ones in the policy", maxOverrides)
	case others+len(removed) >= maxWithRemoved:
		return fmt.Errorf("a great many overrides have just been removed: try again in %v", forgetAfter)
	}
	if err := s.engine.Put(now, name, value, o.Until); err != nil {
		return err
	}
	s.takeOverrides(now, s.engine.Documents())
	return nil
}

// otherOverrides counts the overrides but one, and returns those that have been removed.
func otherOverrides(docs []gossip.Document, name string) (others int, removed []gossip.Document) {
	for _, doc := range docs {
		switch {
		case !strings.HasPrefix(doc.Name, overridePrefix) || doc.Name == name:
		case len(doc.Value) == 0:
			removed = append(removed, doc)
		default:
			others++
		}
	}
	return others, removed
}

// forgetRemoved makes room for one more removal to be remembered.
func (s *Settings) forgetRemoved(now int64, removed []gossip.Document) {
	soon := s.engine.Time(now) + int64(forgetAfter)
	removed = slices.DeleteFunc(removed, func(doc gossip.Document) bool { return doc.Expires <= soon })
	slices.SortFunc(removed, func(a, b gossip.Document) int { return cmp.Compare(a.Stamp, b.Stamp) })
	var oldest []string
	for _, doc := range removed[:max(0, len(removed)+1-maxRemoved)] {
		oldest = append(oldest, doc.Name)
	}
	s.engine.Forget(now, oldest, soon)
}

func storedOverrides(docs []gossip.Document, clock int64) (all []storedOverride) {
	for _, doc := range docs {
		if !strings.HasPrefix(doc.Name, overridePrefix) {
			continue
		}
		var o storedOverride
		err := json.Unmarshal(doc.Value, &o)
		if err == nil && o.Until > clock {
			all = append(all, o)
		}
	}
	return all
}

func (s *Settings) takeOverrides(now int64, docs []gossip.Document) {
	var overrides []check.Override
	for _, o := range storedOverrides(docs, s.engine.Time(now)) {
		overrides = append(overrides, check.Override{Override: o.Override, Subject: o.subject(), Until: o.Until})
	}
	if slices.Equal(overrides, s.overrides) {
		return
	}
	rules, err := s.prepare(s.Rules().Policy(), s.kept, overrides)
	if err != nil {
		s.cfg.Logger.Error("the overrides cannot be applied", "error", err)
		return
	}
	s.overrides = overrides
	s.rules.Store(rules)
	s.cfg.Unsaved()
}

// expireOverrides spares checks the search among overrides that have ended.
func (s *Settings) expireOverrides(now int64) {
	clock := s.engine.Time(now)
	if slices.ContainsFunc(s.overrides, func(o check.Override) bool { return o.Until <= clock }) {
		s.takeOverrides(now, s.engine.Documents())
	}
}
