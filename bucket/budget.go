package bucket

import "github.com/gossiplimit/gossiplimit/crdt"

// A budget with a FixedWindow keeps the period before the present one, so that it can be
// billed once it has ended. It keeps two windows' worth of slices, whatever its anchor: a
// request that comes with the wrong one then erases nothing.

// historyOf returns for how many slices a FixedWindow keeps one, or 0 if that is only until
// its period ends.
func historyOf(r Rule) int64 {
	switch {
	case !r.Budget():
		return 0
	case r.Window%Day != 0:
		return 2
	}
	return 2 * int64(r.mostDays())
}

// readPeriod retires a budget's slices that are too old, and sums those of the present period.
func (m *Meter) readPeriod(s *State, slice int64) (used int64) {
	counts := &s.counts
	if counts.Len() > 0 && counts.Slice(0) <= slice-m.history {
		counts.Expire(slice - m.history)
	}
	first := m.firstOfPeriod(slice)
	if counts.Len() == 0 || counts.Slice(0) >= first {
		return counts.Total()
	}
	if s.past == nil {
		s.past = new(past)
	}
	// The present slice still changes, so it stays out of the cache.
	if s.past.first != first || s.past.cached.slice != slice-1 {
		s.past.first = first
		s.past.cached = level{slice: slice - 1, whole: sumOf(counts, first, slice)}
	}
	return crdt.Sum(s.past.cached.whole, sumOf(counts, slice, slice+1))
}

// Previous returns the total of the period before the present one. It is 0 unless the rule
// is a budget with a FixedWindow.
func (m *Meter) Previous(s *State, now int64) int64 {
	if m.history == 0 {
		return 0
	}
	present := m.firstOfPeriod(m.Slice(now))
	return sumOf(&s.counts, m.firstOfPeriod(present-1), present)
}

// sumOf sums the slices from one up to, and not including, another.
func sumOf(counts *crdt.Counter, from, to int64) (sum int64) {
	for i := counts.Search(from); i < counts.Len() && counts.Slice(i) < to; i++ {
		sum = crdt.Sum(sum, counts.Value(i))
	}
	return sum
}
