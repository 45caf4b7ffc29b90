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

// readWindow retires the slices that have left the window and sums the rest. Unless
// the state may grow, it gives up at a slice that may leave a debt.
func (m *Meter) readWindow(s *State, now, maxDebt int64, mayGrow bool) (used int64, done bool) {
	for s.counts.Len() > 0 {
		oldest := s.counts.Slice(0)
		from := m.leaves(oldest)
		if now < from {
			break
		}
		switch tally := s.Checkpoint(); {
		case maxDebt <= 0 || tally.Through >= oldest:
		case crdt.Sum(crdt.Sum(tally.Carry, s.counts.Total()), s.counts.Get(oldest, crdt.Deferred)) <= m.rule.Amount:
			s.past = nil // nothing in the window is overshoot
		case mayGrow:
			m.carryOver(s, tally, oldest, maxDebt)
		default:
			return 0, false
		}
		if now < from+m.fade {
			fading := s.counts.Value(0)
			left, _ := mulDiv(fading, now-from, m.width)
			return s.counts.Total() - left, true
		}
		s.counts.Expire(oldest)
	}
	return s.counts.Total(), true
}

// carryOver moves the overshoot of the oldest slice, as it begins to leave, into
// the slice that takes its place. The debt so falls due just where the flood
// would get its quota back.
func (m *Meter) carryOver(s *State, tally Checkpoint, oldest, maxDebt int64) {
	// A peer's figures for this same debt may have come first, so the slice is
	// tallied as it was before them, and ours are merged rather than added.
	value := crdt.Sum(s.counts.Value(0), s.counts.Get(oldest, crdt.Deferred))
	debt := m.tally(&tally, oldest, value, maxDebt)
	if crdt.Sum(tally.Carry, s.counts.Total()-s.counts.Value(0)) <= m.rule.Amount {
		s.past = nil // the rest of this aligned window cannot overshoot either
		return
	}
	if s.past == nil {
		s.past = &past{}
	}
	s.past.folded = level{slice: tally.Through, whole: tally.Carry}
	s.counts.Merge(crdt.Cell{Slice: oldest, Replica: crdt.Deferred, Count: debt})
	if m.rule.Algorithm == FixedWindow {
		debt = m.overshoot(tally.Carry, maxDebt) // the window's slices share one successor
	}
	s.counts.Merge(crdt.Cell{Slice: m.successor(oldest), Replica: crdt.Debt, Count: debt})
}

func (m *Meter) overshoot(count, maxDebt int64) int64 {
	return min(max(0, count-m.rule.Amount), maxDebt)
}

// tally adds a slice to the count of its aligned window, and returns the part
// of it that is overshoot.
func (m *Meter) tally(t *Checkpoint, slice, value, maxDebt int64) int64 {
	if slice >= m.nextPeriod(t.Through) {
		t.Carry = 0
	}
	before := m.overshoot(t.Carry, maxDebt)
	t.Through, t.Carry = slice, crdt.Sum(t.Carry, value)
	return m.overshoot(t.Carry, maxDebt) - before
}

// windowFallsAt returns when usage falls to target, were extra charged now.
func (m *Meter) windowFallsAt(s *State, r *Reading, extra, target int64) int64 {
	staying, tally := crdt.Sum(s.counts.Total(), extra), s.Checkpoint()
	mayOwe := r.maxDebt > 0 && crdt.Sum(staying, tally.Carry) > m.rule.Amount
	lastDebt := r.Slice // the latest slice in which debt may start to be paid
	for i := 0; i < s.counts.Len() || extra > 0; i++ {
		slice, value := r.Slice, int64(0)
		if i < s.counts.Len() {
			slice, value = s.counts.Slice(i), s.counts.Value(i)
		}
		if slice == r.Slice {
			value, extra = crdt.Sum(value, extra), 0
		}
		if mayOwe && slice > tally.Through {
			if debt := m.tally(&tally, slice, value, r.maxDebt); debt > 0 {
				due := m.successor(slice)
				if due < m.nextPeriod(r.Slice) {
					due = m.successor(due) // this aligned window may be full already
				}
				value, lastDebt = value-debt, max(lastDebt, due)
			}
		}
		if staying -= value; staying <= target && value > 0 {
			early, _ := mulDiv(min(target-staying, value), m.fade, value)
			return max(r.now, m.leaves(slice)+m.fade-early)
		}
	}
	// Only debt is left, and each further window pays off the amount.
	by := m.leaves(lastDebt) + m.fade
	window := m.span * m.width // slices may round the window up
	if m.zone != nil {
		window += int64(Day) + int64(time.Hour) // months and days vary
	}
	more, _ := mulDiv((staying-target-1)/max(1, m.rule.Amount), window, 1)
	return by + min(more, int64(longestWait))
}
