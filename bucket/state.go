package bucket

import (
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

// Grace is how long after its end a slice keeps a column for each replica. Then
// it is sealed, and counts that a partition has kept away until then are lost.
// A budget has a day more, for which any replica may settle a charge.
const Grace = time.Hour

func (m *Meter) grace() int64 {
	if m.rule.Budget() {
		return int64(Day + Grace)
	}
	return int64(Grace)
}

// farSlices is how far from the present a slice may lie: half of the range that
// a counter can hold.
const farSlices = 1 << 30

// State is the usage of one key. The zero value has used nothing. A State must
// only be given to meters with the same slices, and is not safe for concurrent
// use.
type State struct {
	counts crdt.Counter
	past   *past
}

// Checkpoint is what remains of the slices that a bucket has let go.
type Checkpoint struct {
	// Through is the last such slice.
	Through int64
	// Carry is the level after that slice, in whole tokens. Part is the rest, in parts of
	// which a token has as many as the window has slices.
	Carry, Part int64
}

// past is kept apart from State because most keys never need one.
type past struct {
	folded level // what the checkpoint stands for
	// cached shortens a reading. It is a bucket's level after a later slice, or the sum of
	// a budget's slices from first to that one.
	cached level
	first  int64
}

// Counts returns the state's counter, for reading. Write through the Meter.
func (s *State) Counts() *crdt.Counter { return &s.counts }

// Checkpoint returns the state's checkpoint, or the zero value if it has none.
func (s *State) Checkpoint() Checkpoint {
	if s.past == nil {
		return Checkpoint{}
	}
	return Checkpoint{Through: s.past.folded.slice, Carry: s.past.folded.whole, Part: s.past.folded.part}
}

// Clone returns a copy that shares no memory with s. Reading a state under a rule
// brings it up to date by that rule, so whoever only looks reads a copy.
func (s *State) Clone() State {
	clone := State{counts: s.counts.Clone()}
	if s.past != nil {
		clone.past = &past{folded: s.past.folded, cached: s.past.folded}
	}
	return clone
}

// Empty reports whether the state holds nothing, and so may be forgotten.
func (s *State) Empty() bool { return s.counts.Len() == 0 && s.past == nil }

// touch notes that a slice is about to change.
func (s *State) touch(slice int64) {
	if s.past != nil && slice <= s.past.cached.slice {
		s.past.cached = s.past.folded
	}
}

// Add counts n more in a column that the caller owns: a charge, or a refund if
// the column is one of refunds. It does nothing if the slice has been let go.
func (m *Meter) Add(s *State, now, slice int64, r crdt.Replica, n int64) {
	if m.current(s, now, slice) {
		s.touch(slice)
		s.counts.Add(slice, r, n)
	}
}

// Merge takes in a cell from another replica, and reports whether it changed
// the state. A cell of a slice that has been let go changes nothing, and nor
// does one that is over MaxWindow, or 2^30 slices, ahead.
func (m *Meter) Merge(s *State, now int64, c crdt.Cell) bool {
	if !m.current(s, now, c.Slice) || !s.counts.Merge(c) {
		return false
	}
	s.touch(c.Slice)
	return true
}

// plausible reports whether a replica with a wrong clock could be in the slice.
// Later ones would overflow a time, or the range of one counter.
func (m *Meter) plausible(now, slice int64) bool {
	return slice >= 0 && slice-m.Slice(now) <= m.horizon
}

// current reports whether the state can take counts for a slice.
func (m *Meter) current(s *State, now, slice int64) bool {
	if !m.plausible(now, slice) || s.counts.Len() > 0 && s.counts.Newest()-slice >= 2*farSlices {
		return false
	}
	if s.counts.Len() > 0 && slice-s.counts.Slice(0) >= 2*farSlices {
		m.Read(s, now) // slices this old would be mistaken for recent ones
	}
	if s.counts.Len() > 0 && slice >= s.counts.Newest() {
		return true
	}
	if m.rule.Algorithm.drains() {
		return slice > s.Checkpoint().Through && slice > m.Slice(now)-m.memory()
	}
	if m.history > 0 {
		return slice > m.Slice(now)-m.history
	}
	return now < m.leaves(slice)+m.fade
}

// MergeCheckpoint takes in another replica's checkpoint. Each of the two stands
// for slices that can no longer be compared, so the higher one is kept: that
// may miss counts, and never repeats one. A window has no use for one.
func (m *Meter) MergeCheckpoint(s *State, c Checkpoint) {
	if !m.rule.Algorithm.drains() || c.Through <= 0 || c.Through > lastTime/m.width || c.Carry < 0 || c.Part < 0 || c.Part >= m.span {
		return
	}
	m.fold(s, c.Through)
	ours := m.drain(s.past.folded, c.Through)
	theirs := m.drain(level{slice: c.Through, whole: c.Carry, part: c.Part}, ours.slice)
	s.past.folded = ours
	if theirs.above(ours) {
		s.past.folded = theirs
	}
	s.past.cached = s.past.folded
}

// Reset forgives the usage that counts now, which a period that has ended does not. It
// appends the cells that tell other replicas of it. They must also call ResetCheckpoint.
func (m *Meter) Reset(dst []crdt.Cell, s *State, now int64) []crdt.Cell {
	m.ResetCheckpoint(s)
	var from int64
	if m.history > 0 {
		from = m.firstOfPeriod(m.Slice(now))
	}
	for i := s.counts.Search(from); i < s.counts.Len(); i++ {
		slice := s.counts.Slice(i)
		s.counts.Add(slice, crdt.Forgiven, s.counts.Value(i))
	}
	return s.counts.Delta(dst, crdt.Forgiven, from)
}

// ResetCheckpoint forgives the usage that the checkpoint stands for.
func (m *Meter) ResetCheckpoint(s *State) {
	if s.past != nil {
		s.past.folded = level{slice: s.past.folded.slice}
		s.past.cached = s.past.folded
	}
}

// Source is a state that another meter has counted the same key in.
type Source struct {
	Meter *Meter
	State *State
}

// Inherit converts the usage that other meters have counted. Each charge is dated at the
// start of its old slice. Repeating the call adds only what is new, and usage that was
// itself inherited is not passed on, so states can follow each other.
//
// Charges, refunds and what is forgiven pass apart, since only figures that never fall can be merged.
func (m *Meter) Inherit(s *State, now int64, sources ...Source) {
	var all crdt.Counter
	for _, from := range sources {
		if !m.Holds() && !from.Meter.Holds() {
			m.convert(&all, s, now, from)
		}
	}
	for _, cell := range all.Cells(nil, 0) {
		m.Merge(s, now, cell)
	}
}

// convert adds a source's charges and refunds to those of the others, in the slices that a
// state can take. What is forgiven is the same in each, and does not add up. It passes only
// with a slice's first charges, since a later reset has covered the state itself.
func (m *Meter) convert(all *crdt.Counter, s *State, now int64, from Source) {
	old := &from.State.counts
	forgiven := crdt.Cell{Replica: crdt.Forgiven}
	for i := range old.Len() {
		slice := m.Slice(from.Meter.start(old.Slice(i)))
		if !m.current(s, now, slice) {
			continue
		}
		charges, refunds := old.Own(i)
		all.Add(slice, crdt.Inherited, charges)
		all.Add(slice, crdt.InheritedRefunds, refunds)
		if charges == 0 || s.counts.Get(slice, crdt.Inherited) > 0 {
			continue
		}
		if slice != forgiven.Slice {
			forgiven.Slice = slice
			forgiven.Count = 0
		}
		forgiven.Count = crdt.Sum(forgiven.Count, old.Forgiven(old.Slice(i)))
		all.Merge(forgiven)
	}
}

// Tidy lets go of all that the state no longer needs. It changes no verdict.
func (m *Meter) Tidy(s *State, now int64) {
	r := m.Read(s, now)
	if s.counts.Len() == 0 && r.Used == 0 {
		*s = State{}
		return
	}
	if m.rule.Window > Grace {
		s.counts.Seal(m.Slice(now-m.grace()) - 1)
	}
	s.counts.Compact()
}
