package store

import (
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// MaxSkew is how far members' clocks may differ. Cells dated later than that are dropped.
const MaxSkew = time.Second

// clock is the time by which keys are sliced. It starts at the wall clock and runs on the
// monotonic one, so a step of the wall clock erases no quota and locks nobody out.
type clock struct {
	offset atomic.Int64 // from the driver's monotonic clock
	lag    atomic.Int64 // how long peers' cells usually take to come
}

// Time returns the time by which keys are sliced, in Unix nanoseconds.
func (s *Store) Time(now int64) int64 { return now + s.clock.offset.Load() }

// ShiftTime moves Time by some nanoseconds. Taking it back by more than MaxSkew needs RewindTime.
func (s *Store) ShiftTime(by int64) { s.clock.offset.Add(by) }

// SetLag says how long peers' cells usually take to come.
func (s *Store) SetLag(lag time.Duration) { s.clock.lag.Store(int64(lag)) }

// RewindTime takes Time back, and drops what was counted in the time that is now to come:
// its keys would stand still until then. This replica's own charges are counted anew, if
// they lie further ahead than a peer could still accept them under their old date.
func (s *Store) RewindTime(now, by int64, acceptable time.Duration) {
	s.ShiftTime(-by)
	s.epochs.confirmedAt.Add(-by)
	s.scan(func(en *Entry) { s.forgetFuture(now, en, int64(acceptable)) })
}

func (s *Store) forgetFuture(now int64, en *Entry, acceptable int64) {
	clock := s.Time(now)
	latest := en.limit.Slice(clock + int64(MaxSkew))
	counts := en.state.Counts()
	past := en.state.Checkpoint()
	if past.Through <= latest && (counts.Len() == 0 || counts.Newest() <= latest) {
		return
	}
	cells := counts.Cells(nil, 0)
	own := counts.Spent(self, en.limit.Slice(clock+acceptable)+1)
	en.state = bucket.State{}
	if past.Through <= latest {
		en.limit.MergeCheckpoint(&en.state, past)
	}
	for _, cell := range cells {
		if cell.Slice <= latest {
			en.limit.Merge(&en.state, clock, cell)
		}
	}
	if own > 0 {
		reading := s.Read(now, en)
		s.charge(en, &reading, own)
		s.markDirty(en, reading.Slice) // it may be queued from the time that was taken back
	}
}
