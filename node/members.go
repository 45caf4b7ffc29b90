package node

import (
	"context"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// callMembers asks some members, of which this node may be one, and waits for their
// replies for as long as its patience lasts.
func (n *Node) callMembers(ctx context.Context, topic wire.Topic, body []byte, patience time.Duration, to ...engine.ID) ([]gossip.Reply, error) {
	call := n.engine.Call(n.now(), topic, body, to...)
	timer := n.clock.BriefTimer(n.clock.Now().Add(patience), call.Done())
	defer timer.Stop()
	var err error
	select {
	case <-call.Done():
	case <-timer.C:
	case <-ctx.Done():
		err = ctx.Err()
	case <-n.stopping:
		err = ErrClosed
	}
	return n.engine.EndCall(call), err
}
