package node

import (
	"context"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
)

// Ready reports whether the node should be sent traffic: it has caught up with its
// peers, or has found none, or has got no further for ReadyTimeout, and it is not closed.
// It is not ready while its seeds reject its gossip key or cluster name.
// Before that it decides requests too, but asks the key's home about each.
func (n *Node) Ready() bool { return n.replica.Ready() && !n.closed.Load() }

// WaitReady waits until the node is [Node.Ready].
func (n *Node) WaitReady(ctx context.Context) error {
	select {
	case <-n.ready:
	case <-n.closing:
	case <-ctx.Done():
		return ctx.Err()
	}
	if n.closed.Load() {
		return ErrClosed
	}
	return nil
}

// catchUp makes the node ready once it has a peer's table and plan cache, or has found no peer.
func (n *Node) catchUp() (again time.Duration) {
	switch {
	case n.closed.Load():
		return host.Never
	case n.rejected():
		if n.rejectedAt == 0 {
			n.log.Error("not ready: the seeds in -gossip-join turn this node away; give it their -gossip-key-file and -cluster-name")
		}
		n.rejectedAt = n.now()
		return pollEvery
	case n.caughtUp():
	case n.since(max(n.rejectedAt, n.engine.CopiedAt())) < n.cfg.ReadyTimeout:
		return pollEvery
	default:
		n.log.Warn("serving before catching up with the cluster; raise -ready-timeout if peers are slow or the plan cache is large",
			"waited", n.cfg.ReadyTimeout)
		if n.plans != nil {
			n.planCopy.Abandon()
		}
	}
	n.setReady()
	return host.Never
}

// rejected reports whether the node seems to have the wrong gossip key or cluster name. If it
// became ready, a deploy would go on to stop the nodes that have the counts.
//
// A ready peer clears it. Peers that are not ready may have the same wrong key, so they clear
// it only by outnumbering the seeds that reject it.
func (n *Node) rejected() bool {
	if n.transport.Stats().RejectingSeeds < n.Members() {
		return false
	}
	return !slices.ContainsFunc(n.engine.Stats(n.now()).Peers, func(p gossip.PeerStats) bool { return p.Ready })
}

func (n *Node) caughtUp() bool {
	if !n.replica.CaughtUp(host.IsClosed(n.transport.SeedsTried())) {
		return false
	}
	return n.plans == nil || n.planCopy.Step(n.now())
}

func (n *Node) setReady() {
	if n.keeper != nil {
		n.keeper.setReady()
	}
	n.replica.SetReady(n.now())
	n.saveSoon() // until then, what is saved may say that the cluster has stopped and lacks nothing
	close(n.ready)
}
