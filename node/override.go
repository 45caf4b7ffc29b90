package node

import (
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
)

// ErrNoOverride is returned by RemoveOverride for an ID that is not in force.
var ErrNoOverride = errors.New("no such override")

// Override blocks a subject, or gives it other terms, for a while. Set one of
// Block, Rate and Concurrency.
type Override struct {
	// Limit names the limit. A block may leave it empty, to mean every limit.
	Limit       string       `json:"limit,omitempty"`
	Block       bool         `json:"block,omitempty"`
	Rate        policy.Rate  `json:"rate,omitzero"`
	Concurrency policy.Slots `json:"concurrency,omitempty"`
}

// ActiveOverride is an override that is in force.
type ActiveOverride struct {
	// ID follows from the limit and the subject, so a second override for the
	// same pair replaces the first.
	ID string
	// Subject is a name, an address or a short digest, and never a secret.
	Subject string
	Until   time.Time
	Override
}

// storedOverride is the value of an override's document. An empty value is one
// that was removed.
type storedOverride struct {
	Override
	Kind   decide.Kind `json:"kind"`
	Digest engine.Key  `json:"digest"`
	Label  string      `json:"label"`
	Until  int64       `json:"until"`
}

func (o *storedOverride) id() string {
	return versionOf(fmt.Appendf(nil, "%d %s %s", o.Kind, hex.EncodeToString(o.Digest[:]), o.Limit))
}

func (o *storedOverride) terms() decide.Override {
	return decide.Override{
		Limit: o.Limit, Subject: decide.Subject{Kind: o.Kind, Digest: o.Digest}, Until: o.Until,
		Block: o.Block, Rate: o.Rate, Slots: o.Concurrency,
	}
}

func (o *storedOverride) active() ActiveOverride {
	return ActiveOverride{ID: o.id(), Subject: o.Label, Until: time.Unix(0, o.Until).UTC(), Override: o.Override}
}

// SetOverride puts an override in force on every member, for a time. It beats the
// policy, and outlasts changes of it. Usage is kept.
func (n *Node) SetOverride(ctx context.Context, of Subject, o Override, lasts time.Duration) (ActiveOverride, error) {
	if lasts <= 0 || lasts > longestOverride {
		return ActiveOverride{}, fmt.Errorf("an override lasts a positive time of up to 366 days, not %v", lasts)
	}
	d := n.decider.Load()
	req := of.request()
	// A block under every limit is of the token itself, so one that has leaked can be
	// stopped while the plan source is down.
	if o.Limit != "" {
		if err := n.awaitAccount(ctx, d, of.Token); err != nil {
			return ActiveOverride{}, err
		}
	}
	stored := storedOverride{Override: o, Until: n.engine.Time(n.now()) + int64(lasts)}
	who, err := d.Validate(ctx, stored.terms(), req)
	if err != nil {
		return ActiveOverride{}, err
	}
	stored.Kind, stored.Digest, stored.Label = who.Kind, who.Digest, d.Describe(who)
	value, err := json.Marshal(&stored)
	if err == nil {
		err = n.edit(func() error { return n.putOverride(stored.id(), value, stored.Until) })
	}
	if err != nil {
		return ActiveOverride{}, err
	}
	active := stored.active()
	n.log.Info("override set", "id", active.ID, "subject", active.Subject, "limit", o.Limit,
		"block", o.Block, "rate", o.Rate.String(), "concurrency", max(0, int64(o.Concurrency)), "until", active.Until)
	return active, nil
}

// RemoveOverride ends an override on every member.
func (n *Node) RemoveOverride(id string) error {
	return n.edit(func() error {
		all := n.Overrides()
		i := slices.IndexFunc(all, func(o ActiveOverride) bool { return o.ID == id })
		if i < 0 {
			return ErrNoOverride
		}
		err := n.putOverride(id, nil, all[i].Until.UnixNano())
		if err == nil {
			n.log.Info("override removed", "id", id, "subject", all[i].Subject, "limit", all[i].Limit)
		}
		return err
	})
}

// Overrides returns the overrides in force, by ID.
func (n *Node) Overrides() []ActiveOverride {
	var all []ActiveOverride
	for _, o := range n.storedOverrides(n.engine.Documents()) {
		all = append(all, o.active())
	}
	return all
}

func (n *Node) putOverride(id string, value []byte, until int64) error {
	name, docs := overridePrefix+id, n.engine.Documents()
	if len(docs) > maxOverrides && !slices.ContainsFunc(docs, func(d engine.Document) bool { return d.Name == name }) {
		return fmt.Errorf("there are %d overrides, counting removed ones until they would have ended; "+
			"put lasting ones in the policy", maxOverrides)
	}
	if err := n.engine.Put(n.now(), name, value, until); err != nil {
		return err
	}
	n.takeOverrides(n.engine.Documents())
	return nil
}

func (n *Node) storedOverrides(docs []engine.Document) (all []storedOverride) {
	clock := n.engine.Time(n.now())
	for _, doc := range docs {
		var o storedOverride
		if strings.HasPrefix(doc.Name, overridePrefix) && json.Unmarshal(doc.Value, &o) == nil && o.Until > clock {
			all = append(all, o)
		}
	}
	return all
}

// takeOverrides is called with the settings locked.
func (n *Node) takeOverrides(docs []engine.Document) {
	var overrides []decide.Override
	for _, o := range n.storedOverrides(docs) {
		overrides = append(overrides, o.terms())
	}
	if slices.Equal(overrides, n.settings.overrides) {
		return
	}
	d, err := n.newDecider(n.Policy(), overrides)
	if err != nil {
		n.log.Error("the overrides cannot be applied", "error", err)
		return
	}
	n.settings.overrides = overrides
	n.decider.Store(d)
	n.settings.unsaved.raise()
}

// expireOverrides spares checks the search among overrides that have ended.
func (n *Node) expireOverrides() {
	clock := n.engine.Time(n.now())
	if slices.ContainsFunc(n.settings.overrides, func(o decide.Override) bool { return o.Until <= clock }) {
		n.takeOverrides(n.engine.Documents())
	}
}
