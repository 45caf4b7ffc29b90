package settings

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

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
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

// Terms is node.Override, which documents it.
type Terms struct {
	Limit       string       `json:"limit,omitempty"`
	Block       bool         `json:"block,omitempty"`
	Rate        policy.Rate  `json:"rate,omitzero"`
	Concurrency policy.Slots `json:"concurrency,omitempty"`
	Burst       int64        `json:"burst,omitempty"`
	Reason      string       `json:"reason,omitempty"`
}

// Override is the value of an override's document. An empty value is one that was removed.
type Override struct {
	Terms
	Kind   decide.Kind `json:"kind"`
	Digest engine.Key  `json:"digest"`
	// Label is the subject in words, and never a secret.
	Label string `json:"label"`
	Until int64  `json:"until"`
}

// ID follows from the limit and the subject.
func (o *Override) ID() string {
	return versionOf(fmt.Appendf(nil, "%d %s %s", o.Kind, hex.EncodeToString(o.Digest[:]), o.Limit))
}

// Ends returns Until as a time.
func (o *Override) Ends() time.Time { return time.Unix(0, o.Until).UTC() }

func (o *Override) forDecider() decide.Override {
	return decide.Override{
		Limit: o.Limit, Subject: decide.Subject{Kind: o.Kind, Digest: o.Digest}, Until: o.Until,
		Block: o.Block, Rate: o.Rate, Slots: o.Concurrency, Burst: o.Burst,
	}
}

// SetOverride gives the client of a request other terms on every member, for a time.
func (s *Settings) SetOverride(ctx context.Context, now int64, of *decide.Request, terms Terms, lasts time.Duration) (Override, error) {
	if lasts <= 0 || lasts > longestOverride {
		return Override{}, fmt.Errorf("an override lasts a positive time of up to 366 days, not %v", lasts)
	}
	if len(terms.Reason) > maxReason {
		return Override{}, fmt.Errorf("a reason has at most %d bytes, not %d", maxReason, len(terms.Reason))
	}
	d, o := s.Decider(), Override{Terms: terms, Until: s.engine.Time(now) + int64(lasts)}
	who, err := d.Validate(ctx, o.forDecider(), of)
	if err != nil {
		return Override{}, err
	}
	o.Kind, o.Digest, o.Label = who.Kind, who.Digest, d.Describe(who)
	value, err := json.Marshal(&o)
	if err != nil {
		return Override{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(now, true)
	if err := s.putOverride(now, &o, value); err != nil {
		return Override{}, err
	}
	s.cfg.Logger.Info("override set", "id", o.ID(), "subject", o.Label, "limit", o.Limit,
		"block", o.Block, "rate", o.Rate.String(), "concurrency", max(0, int64(o.Concurrency)), "until", o.Ends(),
		"burst", o.Burst, "reason", o.Reason)
	return o, nil
}

// RemoveOverride ends an override on every member.
func (s *Settings) RemoveOverride(now int64, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reconcile(now, true)
	all := s.Overrides(now)
	i := slices.IndexFunc(all, func(o Override) bool { return o.ID() == id })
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
func (s *Settings) Overrides(now int64) []Override {
	return storedOverrides(s.engine.Documents(), s.engine.Time(now))
}

func (s *Settings) putOverride(now int64, o *Override, value []byte) error {
	name := overridePrefix + o.ID()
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
func otherOverrides(docs []engine.Document, name string) (others int, removed []engine.Document) {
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
func (s *Settings) forgetRemoved(now int64, removed []engine.Document) {
	soon := s.engine.Time(now) + int64(forgetAfter)
	removed = slices.DeleteFunc(removed, func(doc engine.Document) bool { return doc.Expires <= soon })
	slices.SortFunc(removed, func(a, b engine.Document) int { return cmp.Compare(a.Stamp, b.Stamp) })
	var oldest []string
	for _, doc := range removed[:max(0, len(removed)+1-maxRemoved)] {
		oldest = append(oldest, doc.Name)
	}
	s.engine.Forget(now, oldest, soon)
}

func storedOverrides(docs []engine.Document, clock int64) (all []Override) {
	for _, doc := range docs {
		if !strings.HasPrefix(doc.Name, overridePrefix) {
			continue
		}
		var o Override
		err := json.Unmarshal(doc.Value, &o)
		if err == nil && o.Until > clock {
			all = append(all, o)
		}
	}
	return all
}

func (s *Settings) takeOverrides(now int64, docs []engine.Document) {
	var overrides []decide.Override
	for _, o := range storedOverrides(docs, s.engine.Time(now)) {
		overrides = append(overrides, o.forDecider())
	}
	if slices.Equal(overrides, s.overrides) {
		return
	}
	d, err := s.prepare(s.Decider().Policy(), s.kept, overrides)
	if err != nil {
		s.cfg.Logger.Error("the overrides cannot be applied", "error", err)
		return
	}
	s.overrides = overrides
	s.decider.Store(d)
	s.cfg.Unsaved()
}

// expireOverrides spares checks the search among overrides that have ended.
func (s *Settings) expireOverrides(now int64) {
	clock := s.engine.Time(now)
	if slices.ContainsFunc(s.overrides, func(o decide.Override) bool { return o.Until <= clock }) {
		s.takeOverrides(now, s.engine.Documents())
	}
}
