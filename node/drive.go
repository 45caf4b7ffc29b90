package node

import (
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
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
