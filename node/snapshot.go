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

// snapshots keeps a replica in its state folder.
type snapshots struct {
	*saver
	dir *statedir.Dir
}

// restore merges the snapshot. A bad one must not be why the service is down, so it only
// draws a warning.
func (s *snapshots) restore(folder string) {
	r := s.replica
	lastRun, _ := os.ReadFile(filepath.Join(folder, ownVersionFile)) // it may well be missing
	r.Settings.Recall(string(lastRun))
	err := s.dir.Load(func(snapshot io.Reader) error { return r.Restore(s.clock.now(), snapshot) })
	if err != nil {
		r.Engine.NoteUnreadable()
		s.log.Warn("starting without the snapshot; usage comes from the peers, if they have it", "error", err)
	}
	if errors.Is(err, statedir.ErrSetAside) {
		s.results.WithLabelValues("set_aside").Inc()
	}
}

func (s *snapshots) save() error {
	err := s.dir.Save(func(w io.Writer) error { return s.replica.Engine.WriteSnapshot(s.clock.now(), w) })
	if err == nil {
		s.results.WithLabelValues("written").Inc()
	}
	return err
}

func (s *snapshots) saveOrWarn() {
	if !s.replica.Ready() {
		return // it has yet to note what the snapshot that it started from may lack
	}
	s.note(s.save(), "snapshots are failing; checks are not affected, and the last good one is kept", "snapshots work again")
}

// run saves at an interval, and soon after a change of the settings, so that a crash does
// not undo that.
func (s *snapshots) run(ls *loops, interval time.Duration) {
	ls.every(interval, func(int64) { s.saveOrWarn() })
	s.whenRested(ls, func() time.Duration {
		if s.unsaved.Swap(false) {
			s.saveOrWarn()
			s.notBefore = s.clock.now() + int64(stateRest)
		}
		return host.Never
	})
}

func (n *Node) keepOwnVersion(version string) {
	if !n.cfg.hasFolder() {
		return
	}
	if err := os.WriteFile(filepath.Join(n.cfg.StateDir, ownVersionFile), []byte(version), 0o600); err != nil {
		n.log.Warn("cannot note the policy's version in -state-dir; a rollback by restart will take longer to notice", "error", err)
	}
}
