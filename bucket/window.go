package bucket

import (
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

const (
	// longestWait keeps a retry time clear of overflow.
	longestWait = 100 * 365 * 24 * time.Hour
	// lastTime is the latest time to which that wait can be added.
	lastTime = math.MaxInt64 - int64(longestWait+4*MaxWindow)
)

// readWindow retires the slices that have left the window and sums the rest.
func (m *Meter) readWindow(s *State, now int64) (used int64) {
	for s.counts.Len() > 0 {
		oldest := s.counts.Slice(0)
		from := m.leaves(oldest)
		if now < from {
			break
		}
		if now < from+m.fade {
			faded, _ := mulDiv(s.counts.Value(0), now-from, m.width)
			return s.counts.Total() - faded
		}
		s.counts.Expire(oldest)
	}
	return s.counts.Total()
}

// windowFallsAt returns when usage falls to target, were extra charged now.
func (m *Meter) windowFallsAt(s *State, r *Reading, extra, target int64) int64 {
	staying := crdt.Sum(s.counts.Total(), extra)
	for i := 0; i < s.counts.Len() && s.counts.Slice(i) < r.Slice; i++ {
		value := s.counts.Value(i)
		staying -= value
		if staying <= target && value > 0 {
			return max(r.now, m.fadedAt(s.counts.Slice(i), value, target-staying))
		}
	}
	return max(r.now, m.fadedAt(r.Slice, staying, target))
}

// fadedAt returns when only so much is left of a slice's value.
func (m *Meter) fadedAt(slice, value, left int64) int64 {
	gone := m.leaves(slice) + m.fade
	if left == 0 || value == 0 {
		return gone
	}
	early, _ := mulDiv(min(left, value), m.fade, value)
	return gone - early
}
