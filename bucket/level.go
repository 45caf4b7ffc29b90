package bucket

import (
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

// A bucket's level depends on its whole busy period, so old slices are folded
// into a checkpoint rather than dropped. A cell that arrives after that is
// lost, so slices are kept for as long as a full bucket takes to drain, with
// two exceptions that bound memory and the cost of a replay.
const (
	// Beyond the newest fewSlices, a slice is folded at the age of lateCells.
	fewSlices = 64
	lateCells = 5 * time.Second
	// Beyond the newest manySlices, it is folded at once.
	manySlices = 2048
	// Replaying shortReplay slices is cheaper than caching the outcome.
	shortReplay = 4
)

// level is how full a bucket is at the end of a slice: whole tokens, and parts
// of which a token has as many as the window has slices.
type level struct {
	slice, whole, part int64
}

func (l level) ceil() int64 { return crdt.Sum(l.whole, min(l.part, 1)) }

func (l level) above(o level) bool {
	return l.whole > o.whole || l.whole == o.whole && l.part > o.part
}

// drain moves a level forward to a slice.
func (m *Meter) drain(l level, slice int64) level {
	if slice <= l.slice {
		return l
	}
	if l.whole == 0 && l.part == 0 {
		return level{slice: slice}
	}
	whole, part := mulDiv(slice-l.slice, m.rule.Amount, m.span)
	if l.whole < whole || l.whole == whole && l.part <= part {
		return level{slice: slice}
	}
	l = level{slice: slice, whole: l.whole - whole, part: l.part - part}
	if l.part < 0 {
		l.whole, l.part = l.whole-1, l.part+m.span
	}
	return l
}

// replay applies the slices after l's, up to and including through.
func (m *Meter) replay(s *State, l level, through int64) level {
	for i := s.counts.Search(l.slice + 1); i < s.counts.Len() && s.counts.Slice(i) <= through; i++ {
		l = m.drain(l, s.counts.Slice(i)).plus(&s.counts, i)
	}
	return l
}

// plus applies the i-th oldest slice to the level that it begins with.
func (l level) plus(counts *crdt.Counter, i int) level {
	l.whole = crdt.Sum(l.whole, counts.Value(i)) - counts.Credit(i)
	if l.whole < 0 {
		return level{slice: l.slice}
	}
	return l
}

// memory is the age, in slices, at which a slice is folded at the latest.
func (m *Meter) memory() int64 {
	empties, _ := mulDiv(m.capacity, m.span, max(1, m.rule.Amount))
	return max(min(empties, farSlices-2)+1, m.lateSlices())
}

func (m *Meter) lateSlices() int64 { return ceilDiv(int64(lateCells), m.width) + 1 }

func (m *Meter) fold(s *State, through int64) {
	if s.past == nil {
		s.past = &past{}
	}
	s.past.folded = m.replay(s, s.past.folded, through)
	if s.past.cached.slice <= s.past.folded.slice {
		s.past.cached = s.past.folded
	}
	s.counts.Expire(through)
}

// HandOver readies a state for a meter with another amount. A bucket's past, up to the
// given time, then keeps the rate at which it did drain. Cells from before that time
// which arrive later are lost. It reports whether it has changed the state.
func (m *Meter) HandOver(s *State, to *Meter, until int64) bool {
	if !m.rule.Algorithm.drains() || m.rule.Amount == to.rule.Amount || s.Empty() {
		return false
	}
	through := m.Slice(until) - 1
	m.fold(s, through)
	s.past.folded = m.drain(s.past.folded, through)
	s.past.cached = s.past.folded
	return true
}

// foldable returns the last slice to fold before a given one is read, and whether a
// fold is due.
func (m *Meter) foldable(s *State, slice int64) (through int64, due bool) {
	n := s.counts.Len()
	if n == 0 {
		return 0, false
	}
	through = slice - m.memory()
	if n > fewSlices {
		through = max(through, min(s.counts.Slice(n-fewSlices-1), slice-m.lateSlices()))
	}
	if n > manySlices {
		through = max(through, s.counts.Slice(n-manySlices-1))
	}
	return through, s.counts.Slice(0) <= through || n > shortReplay && s.past == nil
}

// readLevel returns the level in a slice.
func (m *Meter) readLevel(s *State, slice int64) level {
	var l level
	if s.past != nil {
		// The newest slice still changes, so it stays out of the cache.
		s.past.cached = m.replay(s, s.past.cached, s.counts.Newest()-1)
		l = s.past.cached
		if s.past.folded.slice-slice > farSlices {
			// No clock is this far ahead, and a charge dated by it would never drain.
			s.past.folded.slice = slice - 1
			s.past.cached, l = s.past.folded, s.past.folded
		}
		slice = max(slice, s.past.folded.slice+1)
	}
	return m.drain(m.replay(s, l, slice), slice)
}

// untilLevel returns how long the level takes to fall to target, were extra
// charged now.
func (m *Meter) untilLevel(r *Reading, extra, target int64) time.Duration {
	over := crdt.Sum(r.level.whole, extra) - target
	if over < 0 || over == 0 && r.level.part == 0 {
		return 0
	}
	slices, rest := mulDiv(over, m.span, m.rule.Amount)
	if parts := uint64(rest) + uint64(r.level.part); parts > 0 {
		slices = crdt.Sum(slices, int64((parts-1)/uint64(m.rule.Amount))+1)
	}
	return time.Duration(m.start(r.Slice+min(slices, int64(longestWait)/m.width)) - r.now)
}
