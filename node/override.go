package node

import (
	"context"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/ops"
)

// ErrNoOverride is returned by RemoveOverride for an ID that is not in force.
var ErrNoOverride = ops.ErrNoOverride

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
	return n.replica.Settings.SetOverride(ctx, n.now(), of, o, lasts)
}

// RemoveOverride ends an override on every member.
func (n *Node) RemoveOverride(id string) error {
	if n.closed.Load() {
		return ErrClosed
	}
	return n.replica.Settings.RemoveOverride(n.now(), id)
}

// Overrides returns the overrides in force, by ID.
func (n *Node) Overrides() []ActiveOverride { return n.replica.Settings.Overrides(n.now()) }
