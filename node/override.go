package node

import (
	"context"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/settings"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// ErrNoOverride is returned by RemoveOverride for an ID that is not in force.
var ErrNoOverride = settings.ErrNoOverride

// Override blocks a subject, or gives it other terms, for a while. Set one of
// Block, Rate and Concurrency.
type Override struct {
	// Limit names the limit. A block may leave it empty, to mean every limit.
	Limit       string       `json:"limit,omitempty"`
	Block       bool         `json:"block,omitempty"`
	Rate        policy.Rate  `json:"rate,omitzero"`
	Concurrency policy.Slots `json:"concurrency,omitempty"`
	// Burst may go with the Rate of a token bucket or a leaky bucket.
	Burst int64 `json:"burst,omitempty"`
	// Reason is a note for other operators, of up to 200 bytes.
	Reason string `json:"reason,omitempty"`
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

func activeOverride(o *settings.Override) ActiveOverride {
	return ActiveOverride{ID: o.ID(), Subject: o.Label, Until: o.Ends(), Override: Override(o.Terms)}
}

// SetOverride puts an override in force on every member, for a time. It beats the
// policy, and outlasts changes of it. Usage is kept.
func (n *Node) SetOverride(ctx context.Context, of Subject, o Override, lasts time.Duration) (ActiveOverride, error) {
	token := of.Token
	if o.Limit == "" {
		// A block under every limit is of the token itself, so one that has leaked can be
		// stopped while the plan source is down.
		token = ""
	}
	if err := n.awaitAccount(ctx, token); err != nil {
		return ActiveOverride{}, err
	}
	set, err := n.replica.Settings.SetOverride(ctx, n.now(), of.request(), settings.Terms(o), lasts)
	if err != nil {
		return ActiveOverride{}, err
	}
	return activeOverride(&set), nil
}

// RemoveOverride ends an override on every member.
func (n *Node) RemoveOverride(id string) error {
	if n.closed.Load() {
		return ErrClosed
	}
	return n.replica.Settings.RemoveOverride(n.now(), id)
}

// Overrides returns the overrides in force, by ID.
func (n *Node) Overrides() []ActiveOverride {
	var all []ActiveOverride
	for _, o := range n.replica.Settings.Overrides(n.now()) {
		all = append(all, activeOverride(&o))
	}
	return all
}
