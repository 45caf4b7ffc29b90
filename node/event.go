package node

import (
	"context"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// Event is a decision, as [Config.OnDecision] is told it. It holds no token or key.
type Event struct {
	Decision
	// Client is the name that the request or its token's account gave, if any. It, Plan and
	// Addr are empty for a request that met no limit.
	Client, Plan string
	Addr         netip.Addr
	// Shadowed says that the request was admitted, and that a shadow limit would have refused it.
	Shadowed bool

	node *Node
	call *call
}

// Refusals returns each limit that refused the request or, as a shadow, would have. Call it
// only before OnDecision returns. It allocates, so that an Event alone need not.
func (e Event) Refusals() []why.Refusal {
	if e.call == nil {
		return nil
	}
	return e.node.replica.Refusals(&e.call.Call)
}

// announce tells Config.OnDecision, which is set, of a call that has ended.
func (n *Node) announce(ctx context.Context, c *call, overall *decide.Decision) {
	e := Event{Decision: Decision(*overall), Shadowed: overall.Allowed && c.Refusing(), node: n, call: c}
	e.Client, e.Plan, e.Addr = c.Sender()
	n.cfg.OnDecision(ctx, e)
}

// announceHopeless tells of a wait that has been given up, which counts as a refusal.
func (n *Node) announceHopeless(ctx context.Context, c *call) {
	if n.cfg.OnDecision != nil {
		n.announce(ctx, c, new(c.Obstacle().Decision))
	}
}
