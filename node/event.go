package node

import (
	"net/netip"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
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

	refusals *ops.Refusals // nil if there are none
}

// Refusals returns each limit that refused the request or, as a shadow, would have.
func (e Event) Refusals() []why.Refusal {
	if e.refusals == nil {
		return nil
	}
	return e.refusals.Show()
}

// eventOf describes a check that has ended. It allocates only for a refusal.
func eventOf(ck *check.Check, overall *Decision) Event {
	e := Event{Decision: *overall}
	if len(ck.Parts) > 0 {
		e.Client = ck.Client()
		e.Plan = ck.Sender.Plan
		e.Addr = ck.Sender.Addr
	}
	if ck.Refusing() {
		e.Shadowed = overall.Allowed
		e.refusals = ops.RefusalsOf(ck)
	}
	return e
}
