package node

import (
	"context"
	"errors"
)

// Close hands unsent counts to the peers and leaves the cluster, within
// LeaveTimeout, and then writes a last snapshot; to Config.State only if no peer stays,
// within ten seconds more. Checks that begin afterwards fail
// with [ErrClosed]. It is safe to repeat. No goroutine outlives it, but for
// memberlist's probe of a silent peer, which ends within eight seconds.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.closed.Store(true)
	close(n.closing)
	ctx, cancel := context.WithTimeout(context.Background(), n.cfg.LeaveTimeout)
	defer cancel()
	n.handOver()
	n.engine.NoteStop()
	n.loops.cancel()
	err := n.transport.Close(ctx)
	n.loops.stop()
	n.outbox.wait()
	n.replica.NoteStart(n.now()) // if it never became ready
	if n.snapshots != nil {
		err = errors.Join(err, n.snapshots.save())
	}
	if n.keeper != nil {
		err = errors.Join(err, n.keeper.saveLast())
	}
	return errors.Join(err, n.release())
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

// release frees what open has acquired.
func (n *Node) release() (err error) {
	n.metrics.unregister()
	if n.transport != nil {
		err = n.transport.Close(context.Background())
	}
	if n.plans != nil {
		n.plans.Close()
	}
	if n.snapshots != nil {
		err = errors.Join(err, n.snapshots.dir.Close())
	}
	return err
}
