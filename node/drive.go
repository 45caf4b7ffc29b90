package node

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/gossiplimit/gossiplimit/transport"
)

// pollEvery is the pace of catching up and of handing over, which are brief.
const pollEvery = 10 * time.Millisecond

// handler passes the transport's events to the engine.
type handler struct{ *Node }

func (h handler) Receive(msg []byte)        { h.engine.Receive(h.now(), msg) }
func (h handler) Joined(m transport.Member) { h.engine.Joined(h.now(), m.ID) }
func (h handler) Gone(m transport.Member)   { h.engine.Gone(m.ID) }

// send drops what it cannot send. The transport counts that, and the engine
// repairs it like any other loss.
func (n *Node) send(to uint64, msg []byte, reliable bool) {
	select {
	case <-n.connected:
	default:
		return
	}
	if reliable {
		_ = n.transport.SendReliable(to, msg)
	} else {
		_ = n.transport.Send(to, msg)
	}
}

// pump sends rounds and pushes as soon as the engine has any.
func (n *Node) pump() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-n.wake:
		case <-timer.C:
		case <-n.stopping:
			return
		}
		if n.engine.Waiting() > 0 {
			n.transport.Drain(nil)
		}
		if next := n.engine.Flush(n.now()); next == math.MaxInt64 {
			timer.Stop()
		} else {
			timer.Reset(time.Duration(next - n.now()))
		}
	}
}

// every does some work at an interval until the node stops. The first wait is
// random, so that nodes started together do not all work at once.
func (n *Node) every(interval time.Duration, work func()) {
	n.goroutines.Go(func() {
		ticker := time.NewTicker(interval/2 + rand.N(interval/2+1) + 1)
		defer ticker.Stop()
		for first := true; ; first = false {
			select {
			case <-ticker.C:
			case <-n.stopping:
				return
			}
			if first {
				ticker.Reset(interval)
			}
			work()
		}
	})
}

// poll reports whether done came true before the context or the channel ended.
func poll(ctx context.Context, abort <-chan struct{}, done func() bool) bool {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for !done() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return false
		case <-abort:
			return false
		}
	}
	return true
}

// catchUp makes the node ready once it has a peer's table, or has found no peer.
func (n *Node) catchUp() {
	ctx, cancel := context.WithTimeout(context.Background(), n.cfg.ReadyTimeout)
	defer cancel()
	poll(ctx, n.closing, func() bool {
		select {
		case <-n.transport.SeedsTried():
			return n.engine.CaughtUp() || n.Members() == 1
		default:
			return n.engine.CaughtUp()
		}
	})
	if ctx.Err() != nil {
		n.log.Warn("serving before catching up with the cluster; raise -ready-timeout if the key table is large",
			"waited", n.cfg.ReadyTimeout)
	}
	n.setReady()
}

func (n *Node) setReady() {
	if !n.closed.Load() {
		n.follow(true)
	}
	n.engine.SetReady()
	close(n.ready)
}

// Ready reports whether the node should be sent traffic: it has caught up with its
// peers, or has found none, or has tried for ReadyTimeout, and it is not closed.
// Before that it decides requests too, but asks its peers about each.
func (n *Node) Ready() bool {
	select {
	case <-n.ready:
		return !n.closed.Load()
	default:
		return false
	}
}

// WaitReady waits until the node is [Node.Ready].
func (n *Node) WaitReady(ctx context.Context) error {
	select {
	case <-n.ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	if n.closed.Load() {
		return ErrClosed
	}
	return nil
}

// handOver lets waiting checks end, and then sends the last counts. It leaves half
// of the time for the transport's own goodbye.
func (n *Node) handOver(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, n.cfg.LeaveTimeout/2)
	defer cancel()
	poll(ctx, nil, func() bool { return n.engine.Stats(n.now()).Waiting == 0 })
	if !poll(ctx, nil, func() bool { return n.engine.Leave(n.now()) }) {
		n.log.Warn("leaving before every peer has confirmed this node's last counts")
	}
}
