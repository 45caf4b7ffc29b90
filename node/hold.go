package node

import (
	"context"
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
)

// await waits until a hold is decided, or withdraws it if the context ends first.
func (n *Node) await(ctx context.Context, hold *admit.Hold) error {
	timer := n.clock.BriefTimer(n.timeAt(hold.Deadline), hold.Done())
	defer timer.Stop()
	select {
	case <-hold.Done():
	case <-timer.C:
		// On a busy machine, a peer's silence may be only this node's own backlog.
		now := n.now()
		n.transport.Drain(hold.Done())
		if !isClosed(hold.Done()) { // else some of the backlog is left, which other checks may need
			n.engine.Flush(max(now, hold.Deadline))
			n.flusher.wake() // so that it learns when it is next due
		}
	case <-ctx.Done():
		if n.engine.Admission.Cancel(n.now(), hold) {
			return ctx.Err()
		}
	case <-n.stopping:
		if n.engine.Admission.Cancel(n.now(), hold) {
			return ErrClosed
		}
	}
	<-hold.Done()
	return nil
}

// pump sends what the engine has for its peers. It runs whenever the engine asks.
func (n *Node) pump() (again time.Duration) {
	now := n.now() // first, so that nothing falls due whose news has yet to be read
	n.transport.Drain(nil)
	next := n.engine.Flush(now)
	if next == math.MaxInt64 {
		return host.Never
	}
	return time.Duration(next - n.now())
}
