package bucket

import (
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

// Reading is a state's usage at one time. It holds until the state changes.
type Reading struct {
	// Used is how much of the capacity is taken. It may exceed the capacity.
	Used int64
	// Slice is where a charge made now is counted.
	Slice int64

	now      int64
	level    level // of a bucket
	forgiven int64 // of Slice, once it has been charged
}

// Read brings a state up to the given time and returns its usage.
func (m *Meter) Read(s *State, now int64) (r Reading) {
	m.ReadInto(&r, s, now)
	return r
}

// ReadInto is Read without the copy of its result, which a check would notice.
func (m *Meter) ReadInto(r *Reading, s *State, now int64) {
	r.Slice = m.Slice(now)
	r.now = now
	if newest := s.counts.Newest(); newest > r.Slice && s.counts.Len() > 0 {
		r.Slice = newest
		r.now = m.start(newest)
	}
	if m.history > 0 {
		r.Used = m.readPeriod(s, r.Slice)
		return
	}
	if !m.rule.Algorithm.drains() {
		r.Used = m.readWindow(s, r.now)
		return
	}
	if through, due := m.foldable(s, r.Slice); due {
		m.fold(s, through)
	}
	r.level = m.readLevel(s, r.Slice)
	r.Slice = r.level.slice
	r.Used = r.level.ceil()
}

// Demand is what one request asks of a key.
type Demand struct {
	Cost int64
	// Withheld is the part of the capacity that this request may not use.
	Withheld int64
	// Promised is capacity that is spoken for, though not counted yet.
	Promised int64
}

// Verdict is the answer to a Demand.
type Verdict struct {
	Allowed bool
	// Never is set if the cost is more than the request could ever be given.
	Never bool
	// Remaining is what is left for such a request, after this one if allowed.
	Remaining int64
	// RetryAfter is how long a refused request must wait, if there is no other
	// traffic. It is zero where no wait is known to help.
	RetryAfter time.Duration
	// ResetAfter is how long it takes for Remaining to grow.
	ResetAfter time.Duration
	// Delay is how long a leaky bucket's request must wait for its turn.
	Delay time.Duration
}

// Room is what the demand leaves free for its own cost. It is negative where
// the key is overdrawn.
func (m *Meter) Room(r *Reading, d Demand) int64 {
	return max(0, m.capacity-d.Withheld) - crdt.Sum(r.Used, d.Promised)
}

// Decide answers a demand, and changes nothing. To admit the request, Charge it.
func (m *Meter) Decide(s *State, r *Reading, d Demand) (v Verdict) {
	m.DecideInto(&v, s, r, d)
	return v
}

// DecideInto is Decide without the copy of its result.
func (m *Meter) DecideInto(v *Verdict, s *State, r *Reading, d Demand) {
	ceiling := max(0, m.capacity-d.Withheld)
	// Promises beyond the capacity will not be kept, so no one waits for them.
	d.Promised = min(d.Promised, max(0, m.capacity-r.Used))
	room := m.Room(r, d)
	*v = Verdict{}
	switch {
	case d.Cost > ceiling || ceiling == 0:
		v.Never, v.Remaining = true, max(0, room)
	case d.Cost <= room:
		v.Allowed, v.Remaining = true, room-d.Cost
		if taken := r.Used + d.Promised + d.Cost; taken > 0 {
			v.ResetAfter = m.until(s, r, d.Promised+d.Cost, taken-1)
		}
		if m.rule.Algorithm == LeakyBucket {
			v.Delay = m.until(s, r, d.Promised, 0)
		}
	default:
		v.Remaining, v.RetryAfter = max(0, room), m.until(s, r, d.Promised, ceiling-d.Cost)
		if v.ResetAfter = v.RetryAfter; d.Cost > v.Remaining+1 {
			v.ResetAfter = m.until(s, r, d.Promised, ceiling-v.Remaining-1)
		}
	}
}

// Charge counts an admitted request in the column of the replica that admitted it.
func (m *Meter) Charge(s *State, r *Reading, replica crdt.Replica, cost int64) {
	s.touch(r.Slice)
	r.forgiven = s.counts.Forgiven(r.Slice)
	s.counts.Add(r.Slice, replica, cost)
}

// until returns how long usage takes to fall to target, were extra charged now.
func (m *Meter) until(s *State, r *Reading, extra, target int64) time.Duration {
	switch {
	case m.rule.Algorithm == Concurrency:
		return 0 // a slot is freed by its holder, not by time
	case m.rule.Algorithm.drains():
		return m.untilLevel(r, extra, target)
	case m.rule.Algorithm == FixedWindow:
		return time.Duration(m.periodEnds(r.Slice) - r.now)
	default:
		return time.Duration(m.windowFallsAt(s, r, extra, target) - r.now)
	}
}
