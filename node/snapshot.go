package node

import (
	"errors"
	"io"

	"github.com/gossiplimit/gossiplimit/node/internal/statedir"
)

// restore locks the state folder and merges its snapshot. A bad snapshot must not
// be why the service is down, so it only draws a warning.
func (n *Node) restore() error {
	if n.cfg.StateDir == "" {
		return nil
	}
	dir, err := statedir.Open(n.cfg.StateDir)
	if err != nil {
		return err
	}
	n.stateDir = dir
	err = dir.Load(func(r io.Reader) error { return n.engine.ReadSnapshot(n.now(), r) })
	if err != nil {
		n.log.Warn("starting without the snapshot; usage comes from the peers, if they have it", "error", err)
	}
	if _, setAside := errors.AsType[*statedir.SetAsideError](err); setAside {
		n.metrics.snapshots.WithLabelValues("set_aside").Inc()
	}
	return nil
}

func (n *Node) snapshot() error {
	err := n.stateDir.Save(func(w io.Writer) error { return n.engine.WriteSnapshot(n.now(), w) })
	if err != nil {
		n.metrics.snapshots.WithLabelValues("failed").Inc()
		return err
	}
	n.metrics.snapshots.WithLabelValues("written").Inc()
	return nil
}

// snapshotter returns the periodic work, which warns once for each run of failures.
func (n *Node) snapshotter() func() {
	failing := false
	return func() {
		err := n.snapshot()
		if err != nil && !failing {
			n.log.Warn("snapshots are failing; checks are not affected, and the last good one is kept", "error", err)
		} else if err == nil && failing {
			n.log.Info("snapshots work again")
		}
		failing = err != nil
	}
}
