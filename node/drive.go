package node

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport"
)

// pollEvery is the pace of catching up and of handing over, which are brief.
const pollEvery = 10 * time.Millisecond

// handler passes the transport's events to the replica.
type handler struct {
	*clock
	engine *engine.Engine
}

func (h handler) Receive(msg []byte)        { h.engine.Receive(h.now(), msg) }
func (h handler) Joined(m transport.Member) { h.engine.Joined(h.now(), m.ID) }
func (h handler) Gone(m transport.Member)   { h.engine.Gone(m.ID) }

// send drops what it cannot send. The transport counts that, and the engine
// repairs it like any other loss.
func (n *Node) send(to uint64, msg []byte, reliable bool) {
	if !host.IsClosed(n.connected) {
		return
	}
	if reliable {
		_ = n.transport.SendReliable(to, msg)
	} else {
		_ = n.transport.Send(to, msg)
	}
}

// run starts the node's background work.
func (n *Node) run() {
	ls := &n.loops
	if len(n.cfg.GossipJoin) == 0 {
		n.setReady()
	} else {
		ls.start(0, n.catchUp)
	}
	ls.whenWoken(&n.flusher, n.pump)
	ls.whenWoken(&n.follower, n.follow)
	ls.every(n.cfg.SyncInterval, n.engine.Sync)
	ls.every(store.TendInterval, func(now int64) { n.engine.Tend(now, n.wall()) })
	ls.every(replica.TickInterval, n.replica.Tick)
	var warner replica.Warner
	ls.every(replica.TickInterval, func(int64) { warner.Look(n.replica, n.figures().Figures) })
	if n.cfg.takesNotices() {
		n.outbox.run(ls, &n.cfg)
	}
	if n.snapshots != nil {
		n.snapshots.run(ls, n.cfg.SnapshotInterval)
	}
	if n.keeper != nil {
		n.keeper.run(ls)
	}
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

func (n *Node) follow() time.Duration {
	if !n.closed.Load() {
		n.replica.Settings.Follow(n.now())
	}
	return host.Never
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

// handOver leaves half of the time for the transport's own goodbye.
func (n *Node) handOver() {
	began := n.now()
	for !n.replica.Leave(n.now()) {
		if n.since(began) >= n.cfg.LeaveTimeout/2 {
			n.engine.Leave(n.now()) // a check that still waits must not keep the counts back
			n.log.Warn("leaving before every peer has confirmed this node's last counts")
			return
		}
		<-n.source.BriefTimer(n.source.Now().Add(pollEvery), nil).C
	}
}
