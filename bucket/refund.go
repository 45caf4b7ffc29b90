package bucket

import (
	"iter"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

// Spend is a charge that may yet be given back.
type Spend struct {
	// Slice is where it was counted, and After is the usage with it.
	Slice, After int64
	// At is when it was counted, and Forgiven is what resets had by then taken off the slice.
	At, Forgiven int64
	// Reset says that the key has been reset since, which a folded slice no longer shows.
	Reset bool
	// Missed says that no replica had it until now, so no reset has given it back.
	Missed bool
}

// Spend returns the charge that was made on the reading, at the given cost.
func (r *Reading) Spend(cost int64) Spend {
	return Spend{Slice: r.Slice, After: crdt.Sum(max(0, r.Used-1), cost), At: r.now, Forgiven: r.forgiven} // Used is rounded up
}

// Refund gives back n units of a charge, in the replica's column. It returns the oldest
// slice that it changed, and whose column: the replica's, or [crdt.Forgiven]. The
// reading is the state's latest, and does not hold afterwards.
//
// The units come off the slice of the charge while every replica still keeps that
// slice as it was. Later a bucket gets a credit in the present slice, of as much as
// the units still raise its level, and a window forgives them.
func (m *Meter) Refund(s *State, r *Reading, replica crdt.Replica, spend Spend, n int64) (from int64, owner crdt.Replica) {
	sealed := m.maySeal(r, spend.Slice)
	switch {
	case m.Holds():
		from, _ = m.Renew(s, r, replica)
		m.Add(s, r.now, r.Slice, replica.Refunds(), min(n, s.counts.Spent(replica, r.Slice)))
		return from, replica
	case !sealed && !spend.Missed && s.counts.Forgiven(spend.Slice) > spend.Forgiven:
		return r.Slice, replica // a reset has given the charge back
	case m.rule.Algorithm.drains() && (sealed || !m.keptEverywhere(s, r, spend.Slice)):
		if !spend.Reset {
			m.Add(s, r.now, r.Slice, replica.Refunds(), min(n, m.lowestSince(s, r, spend)))
		}
		return r.Slice, replica
	case sealed:
		if i := s.counts.Search(spend.Slice); i < s.counts.Len() && s.counts.Slice(i) == spend.Slice {
			m.Add(s, r.now, spend.Slice, crdt.Forgiven, min(n, s.counts.Value(i)))
		}
		return spend.Slice, crdt.Forgiven
	}
	m.Add(s, r.now, spend.Slice, replica.Refunds(), n)
	return spend.Slice, replica
}

// ChargeMore counts a further cost of a charge that was made in some slice, and returns where.
// A budget with periods bills it with the charge, while every replica keeps that slice as it
// was. Otherwise it goes in the present one, so that it delays later requests in full.
func (m *Meter) ChargeMore(s *State, r *Reading, replica crdt.Replica, charged, cost int64) (slice int64) {
	slice = r.Slice
	if m.rule.Algorithm == FixedWindow && m.rule.Budget() && !m.maySeal(r, charged) {
		slice = charged
	}
	m.Add(s, r.now, slice, replica, cost)
	return slice
}

// maySeal reports whether some replica may seal a slice before a change has reached it.
func (m *Meter) maySeal(r *Reading, slice int64) bool {
	return m.rule.Window > Grace && slice < m.Slice(r.now-m.grace()+int64(Grace/2))
}

// Refills returns how long an empty bucket takes to fill. It is 0 under any other algorithm.
func (m *Meter) Refills() time.Duration {
	if !m.rule.Algorithm.drains() {
		return 0
	}
	return time.Duration(min(m.memory(), m.horizon) * m.width)
}

// Latest yields the charges that make up the last n units of a state's usage, newest
// first, with their units. It is for a refund whose own charge is not known.
func (m *Meter) Latest(s *State, r *Reading, n int64) iter.Seq2[Spend, int64] {
	return func(yield func(Spend, int64) bool) {
		left := min(n, r.Used)
		if m.rule.Algorithm.drains() {
			yield(Spend{Slice: r.Slice, After: r.Used, Forgiven: s.counts.Forgiven(r.Slice)}, left)
			return
		}
		for i := s.counts.Len() - 1; i >= 0 && left > 0; i-- {
			part := min(left, s.counts.Value(i))
			slice := s.counts.Slice(i)
			if !yield(Spend{Slice: slice, After: r.Used, Forgiven: s.counts.Forgiven(slice)}, part) {
				return
			}
			left -= part
		}
	}
}

// keptEverywhere reports whether a bucket's slice is at most half way to being
// folded, so that a refund can reach it on every replica.
func (m *Meter) keptEverywhere(s *State, r *Reading, slice int64) bool {
	newer := s.counts.Len() - s.counts.Search(slice)
	if slice <= s.Checkpoint().Through || newer > manySlices/2 {
		return false
	}
	age := r.Slice - slice
	return age <= m.lateSlices()/2 || newer <= fewSlices/2 && age < m.memory()-m.lateSlices()/2
}

// lowestSince returns the lowest level that a bucket has had since a charge. Without
// that many of its units, every level since would have been lower by just as many.
// For the slices that have been folded, it assumes that nothing else was charged.
func (m *Meter) lowestSince(s *State, r *Reading, spend Spend) int64 {
	var l level
	if s.past != nil {
		l = s.past.folded
	}
	lowest := r.level.whole
	if spend.Slice <= l.slice {
		lowest = min(lowest, m.drain(level{slice: spend.Slice, whole: spend.After}, l.slice).whole)
	}
	for i := s.counts.Search(l.slice + 1); i < s.counts.Len(); i++ {
		l = m.drain(l, s.counts.Slice(i))
		if l.slice > spend.Slice {
			lowest = min(lowest, l.whole)
		}
		l = l.plus(&s.counts, i)
	}
	return lowest
}

// Renew keeps the slots that a replica holds in the present slice, by giving them
// back in older ones. The slots of a replica that has died stay behind, and expire
// with their slice. It returns the oldest slice that it changed, or else the present
// one, and whether any slots moved.
func (m *Meter) Renew(s *State, r *Reading, replica crdt.Replica) (from int64, moved bool) {
	counts := &s.counts
	if counts.Get(r.Slice, replica) > 0 {
		return r.Slice, false // whoever charged this slice has moved the rest already
	}
	from = r.Slice
	for i := 0; i < counts.Len() && counts.Slice(i) < r.Slice; i++ {
		slice := counts.Slice(i)
		if held := counts.Get(slice, replica) - counts.Get(slice, replica.Refunds()); held > 0 {
			counts.Add(slice, replica.Refunds(), held)
			counts.Add(r.Slice, replica, held)
			from = min(from, slice)
		}
	}
	return from, from < r.Slice
}
