package node

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport"
)

// pollEvery is the pace of catching up and of handing over, which are brief.
const pollEvery = 10 * time.Millisecond

// handler passes the transport's events to the replica.
type handler struct{ *Node }

func (h handler) Receive(msg []byte)        { h.replica.Receive(h.now(), msg) }
func (h handler) Joined(m transport.Member) { h.engine.Joined(h.now(), m.ID) }
func (h handler) Gone(m transport.Member)   { h.engine.Gone(m.ID) }

// send drops what it cannot send. The transport counts that, and the engine
// repairs it like any other loss.
func (n *Node) send(to uint64, msg []byte, reliable bool) {
	if !isClosed(n.connected) {
		return
	}
	if reliable {
		_ = n.transport.SendReliable(to, msg)
	} else {
		_ = n.transport.Send(to, msg)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// run starts the node's background work.
func (n *Node) run() {
	if len(n.cfg.GossipJoin) == 0 {
		n.setReady()
	} else {
		n.loop(0, n.catchUp)
	}
	n.whenWoken(&n.flusher, n.pump)
	n.whenWoken(&n.follower, n.follow)
	n.every(n.cfg.SyncInterval, func() { n.engine.Sync(n.now()) })
	n.every(store.TendInterval, func() { n.engine.Tend(n.now(), n.clock.Now().UnixNano()) })
	n.every(replica.TickInterval, func() { n.replica.Tick(n.now()) })
	var warner replica.Warner
	n.every(replica.TickInterval, func() { warner.Look(n.replica, n.figures().Figures) })
	if n.cfg.OnNotice != nil {
		n.whenWoken(&n.outbox.waker, n.deliverNotices)
	}
	if n.stateDir != nil {
		n.every(n.cfg.SnapshotInterval, n.snapshotter())
		n.whenWoken(&n.saver, n.changeSaver())
	}
}

// loop runs some work as host.Clock's Loop does, until the node stops.
func (n *Node) loop(first time.Duration, work func() (again time.Duration)) host.Loop {
	l := n.clock.Loop(first, func() time.Duration {
		if isClosed(n.stopping) {
			return host.Never
		}
		return work()
	})
	n.loops = append(n.loops, l)
	return l
}

// every does some work at an interval. The first wait is random, so that nodes started
// together do not all work at once.
func (n *Node) every(interval time.Duration, work func()) {
	n.loop(interval/2+rand.N(interval/2+1), func() time.Duration {
		began := n.now()
		work()
		return interval - n.since(began)
	})
}

// waker wakes a loop that may not have begun. It never blocks.
type waker struct{ loop atomic.Pointer[host.Loop] }

func (w *waker) wake() {
	if l := w.loop.Load(); l != nil {
		(*l).Wake()
	}
}

// whenWoken also does the work at once, for the wakes that came before.
func (n *Node) whenWoken(w *waker, work func() (again time.Duration)) {
	w.loop.Store(new(n.loop(host.Never, work)))
	w.wake()
}

func (n *Node) follow() time.Duration {
	if !n.closed.Load() {
		n.replica.Follow(n.now())
	}
	return host.Never
}

// catchUp makes the node ready once it has a peer's table and plan cache, or has found no peer.
func (n *Node) catchUp() (again time.Duration) {
	switch {
	case n.closed.Load():
		return host.Never
	case n.caughtUp():
	case n.since(0) < n.cfg.ReadyTimeout:
		return pollEvery
	default:
		n.log.Warn("serving before catching up with the cluster; raise -ready-timeout if the key table or the plan cache is large",
			"waited", n.cfg.ReadyTimeout)
		if n.plans != nil {
			n.plans.fromPeers.Abandon()
		}
	}
	n.setReady()
	return host.Never
}

func (n *Node) caughtUp() bool {
	if !n.replica.CaughtUp(isClosed(n.transport.SeedsTried())) {
		return false
	}
	return n.plans == nil || n.plans.fromPeers.Step(n.now())
}

func (n *Node) setReady() {
	n.replica.SetReady(n.now())
	close(n.ready)
}

// Ready reports whether the node should be sent traffic: it has caught up with its
// peers, or has found none, or has tried for ReadyTimeout, and it is not closed.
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
		<-n.clock.BriefTimer(n.clock.Now().Add(pollEvery), nil).C
	}
}
