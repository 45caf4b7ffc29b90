package node

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/statedir"
)

// ownVersionFile, in the state folder, holds the version of the node's own policy.
const ownVersionFile = "own-policy-version"

// snapshots keeps a replica in its state folder.
type snapshots struct {
	folder  string
	dir     *statedir.Dir
	replica *replica.Replica // from restore on
	clock   *clock
	log     *slog.Logger
	results *prometheus.CounterVec

	saver   waker
	unsaved atomic.Bool // the settings have changed since the last snapshot
	failing atomic.Bool // the last snapshot has failed
}

// restore merges the snapshot. A bad one must not be why the service is down, so it only
// draws a warning.
func (s *snapshots) restore(r *replica.Replica) {
	s.replica = r
	lastRun, _ := os.ReadFile(filepath.Join(s.folder, ownVersionFile)) // it may well be missing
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
	if err != nil {
		s.results.WithLabelValues("failed").Inc()
		return err
	}
	s.results.WithLabelValues("written").Inc()
	return nil
}

// saveOrWarn warns once for each run of failures.
func (s *snapshots) saveOrWarn() {
	if !s.replica.Ready() {
		return // it has yet to note what the snapshot that it started from may lack
	}
	err := s.save()
	failed := s.failing.Swap(err != nil)
	if err != nil && !failed {
		s.log.Warn("snapshots are failing; checks are not affected, and the last good one is kept", "error", err)
	} else if err == nil && failed {
		s.log.Info("snapshots work again")
	}
}

// run saves at an interval, and soon after a change of the settings, so that a crash does
// not undo that.
func (s *snapshots) run(ls *loops, interval time.Duration) {
	ls.every(interval, func(int64) { s.saveOrWarn() })

	const pause = time.Second // a run of changes must not keep the disk busy
	var notBefore int64
	ls.whenWoken(&s.saver, func() time.Duration {
		if wait := -s.clock.since(notBefore); wait > 0 {
			return wait
		}
		if s.unsaved.Swap(false) {
			s.saveOrWarn()
			notBefore = s.clock.now() + int64(pause)
		}
		return host.Never
	})
}

func (s *snapshots) saveSoon() {
	s.unsaved.Store(true)
	s.saver.wake()
}

func (s *snapshots) keepOwnVersion(version string) {
	if err := os.WriteFile(filepath.Join(s.folder, ownVersionFile), []byte(version), 0o600); err != nil {
		s.log.Warn("cannot note the policy's version in -state-dir; a rollback by restart will take longer to notice", "error", err)
	}
}
