package node

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/statedir"
)

// ownVersionFile, in the state folder, holds the version of the node's own policy.
const ownVersionFile = "own-policy-version"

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
	lastRun, _ := os.ReadFile(filepath.Join(n.cfg.StateDir, ownVersionFile)) // it may well be missing
	n.replica.Settings.Recall(string(lastRun))
	err = dir.Load(func(r io.Reader) error { return n.replica.Restore(n.now(), r) })
	if err != nil {
		n.log.Warn("starting without the snapshot; usage comes from the peers, if they have it", "error", err)
	}
	if errors.Is(err, statedir.ErrSetAside) {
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

func (n *Node) keepOwnVersion(version string) {
	if n.stateDir == nil {
		return
	}
	if err := os.WriteFile(filepath.Join(n.cfg.StateDir, ownVersionFile), []byte(version), 0o600); err != nil {
		n.log.Warn("cannot note the policy's version in -state-dir; a rollback by restart will take longer to notice", "error", err)
	}
}

func (n *Node) saveSoon() {
	n.unsaved.Store(true)
	n.saver.wake()
}

// changeSaver returns the work that snapshots soon after a change of the settings, so
// that a crash does not undo it.
func (n *Node) changeSaver() func() time.Duration {
	const pause = time.Second // a run of changes must not keep the disk busy
	snapshot, notBefore := n.snapshotter(), int64(0)
	return func() time.Duration {
		if wait := -n.since(notBefore); wait > 0 {
			return wait
		}
		if n.unsaved.Swap(false) {
			snapshot()
			notBefore = n.now() + int64(pause)
		}
		return host.Never
	}
}
