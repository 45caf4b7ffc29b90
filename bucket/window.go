package bucket

import (
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

// longestWait keeps a retry time clear of overflow.
const longestWait = 100 * 365 * 24 * time.Hour

// readWindow retires the slices that have left the window and sums the rest.
func (m *Meter) readWindow(s *State, now, maxDebt int64) int64 {
	for s.counts.Len() > 0 {
		oldest := s.counts.Slice(0)
		from, by := m.leaves(oldest)
		if now < from {
			break
		}
		if maxDebt > 0 {
			m.carryOver(s, oldest, maxDebt)
		}
		if now < by {
			fading := s.counts.Value(0)
			left, _ := mulDiv(fading, now-from, m.width)
			return s.counts.Total() - left
		}
		s.counts.Expire(oldest)
	}
	return s.counts.Total()
}

// carryOver moves the overshoot of the oldest slice, as it begins to leave, into
// the slice that takes its place. The debt so falls due just where the flood
// would get its quota back.
func (m *Meter) carryOver(s *State, oldest, maxDebt int64) {
	tally := s.Checkpoint()
	if tally.Through >= oldest {
		return
	}
	debt := m.tally(&tally, oldest, s.counts.Value(0), maxDebt)
	if crdt.Sum(tally.Carry, s.counts.Total()-s.counts.Value(0)) <= m.rule.Amount {
		s.past = nil // the rest of this aligned window cannot overshoot either
		return
	}
	if s.past == nil {
		s.past = &past{}
	}
	s.past.folded = level{slice: tally.Through, whole: tally.Carry}
	s.counts.Add(oldest, crdt.Deferred, debt)
	s.counts.Add(m.successor(oldest), crdt.Debt, debt)
}

// tally adds a slice to the count of its aligned window, and returns the part
// of it that is overshoot.
func (m *Meter) tally(t *Checkpoint, slice, value, maxDebt int64) int64 {
	if slice >= m.nextPeriod(t.Through) {
		t.Carry = 0
	}
	overshoot := func() int64 { return min(max(0, t.Carry-m.rule.Amount), maxDebt) }
	before := overshoot()
	t.Through, t.Carry = slice, crdt.Sum(t.Carry, value)
	return overshoot() - before
}

// windowFallsAt returns when usage falls to target, were extra charged now.
func (m *Meter) windowFallsAt(s *State, r *Reading, extra, target int64) int64 {
	staying, tally := crdt.Sum(s.counts.Total(), extra), s.Checkpoint()
	mayOwe := r.maxDebt > 0 && crdt.Sum(staying, tally.Carry) > m.rule.Amount
	for i := 0; i < s.counts.Len() || extra > 0; i++ {
		slice, value := r.Slice, int64(0)
		if i < s.counts.Len() {
			slice, value = s.counts.Slice(i), s.counts.Value(i)
		}
		if slice == r.Slice {
			value, extra = crdt.Sum(value, extra), 0
		}
		if mayOwe && slice > tally.Through {
			value -= m.tally(&tally, slice, value, r.maxDebt)
		}
		if staying -= value; staying <= target && value > 0 {
			from, by := m.leaves(slice)
			early, _ := mulDiv(min(target-staying, value), by-from, value)
			return max(r.now, by-early)
		}
	}
	// Only debt is left, and each further window pays off the amount.
	_, by := m.leaves(m.successor(r.Slice))
	window := int64(m.rule.Window)
	if m.zone != nil {
		window += int64(Day) + int64(time.Hour) // months and days vary
	}
	more, _ := mulDiv((staying-target-1)/max(1, m.rule.Amount), window, 1)
	return by + min(more, int64(longestWait))
}
