package node

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/node/internal/replica"
)

// stateRest is the usual least time between a member's attempts to save.
const stateRest = time.Second

// saver is what saving to a folder and saving to a database have in common.
type saver struct {
	replica *replica.Replica
	clock   *clock
	log     *slog.Logger
	results *prometheus.CounterVec

	waker   waker
	unsaved atomic.Bool           // something has changed that should not wait for the interval
	fault   atomic.Pointer[error] // of the last attempt
	// notBefore keeps a run of changes from keeping the disk or the database busy. It
	// belongs to the work that whenRested runs.
	notBefore int64
}

func (n *Node) newSaver() *saver {
	s := &saver{replica: n.replica, clock: &n.clock, log: n.log, results: n.metrics.snapshots}
	n.savers = append(n.savers, s)
	return s
}

// saveSoon is told of a change that a crash should not undo.
func (n *Node) saveSoon() {
	for _, s := range n.savers {
		s.unsaved.Store(true)
		s.waker.wake()
	}
}

// whenRested runs some work after each saveSoon and each wait that it returns, but never before notBefore.
func (s *saver) whenRested(ls *loops, work func() (again time.Duration)) {
	ls.whenWoken(&s.waker, func() time.Duration {
		if wait := -s.clock.since(s.notBefore); wait > 0 {
			return wait
		}
		return work()
	})
}

// note takes the outcome of an attempt. It logs the start and the end of each run of failures.
func (s *saver) note(err error, failing, mended string) {
	if err == nil {
		if s.fault.Swap(nil) != nil {
			s.log.Info(mended)
		}
		return
	}
	s.results.WithLabelValues("failed").Inc()
	if s.fault.Swap(&err) == nil {
		s.log.Warn(failing, "error", err)
	}
}
