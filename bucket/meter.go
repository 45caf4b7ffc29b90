package bucket

import (
	"math"
	"math/bits"
	"time"
)

const (
	windowSlices  = 12
	leaseSlices   = 3
	shortestMonth = 28 // days
	// A fine slice is at least minFineSlice long, and a window has at most
	// maxFineSlices of them.
	minFineSlice  = int64(100 * time.Microsecond)
	maxFineSlices = 100_000
)

// Meter applies one rule to any number of states. It never changes, so it is
// safe to share.
type Meter struct {
	rule     Rule
	capacity int64
	width    int64          // of a slice, in nanoseconds
	span     int64          // slices in a window
	phase    int64          // added to a time before it is divided into slices
	fade     int64          // how long a slice takes to leave the window
	horizon  int64          // how many slices ahead a replica with a wrong clock may be
	history  int64          // for how many slices a FixedWindow budget keeps one, or 0
	zone     *time.Location // set if slices are calendar days
}

// NewMeter returns the meter of a rule, or why the rule is not valid.
func NewMeter(r Rule) (*Meter, error) {
	if err := r.Validate(); err != nil {
		return nil, err
	}
	window := int64(r.Window)
	m := &Meter{rule: r, capacity: r.Capacity()}
	switch r.Algorithm {
	case SlidingWindow:
		m.width = ceilDiv(window, windowSlices)
		m.fade = m.width
	case Concurrency:
		m.width = ceilDiv(window, leaseSlices)
	case FixedWindow:
		// Long windows are cut into days, so that past days can be sealed.
		if m.width = window; r.Window%Day == 0 {
			m.width = int64(Day)
		}
		m.history = historyOf(r)
	case SlidingLog, TokenBucket, LeakyBucket:
		m.width = minFineSlice
		for window/m.width > maxFineSlices && window%(m.width*10) == 0 {
			m.width *= 10
		}
		m.width = max(m.width, ceilDiv(window, maxFineSlices))
	}
	m.span, m.horizon = ceilDiv(window, m.width), min(farSlices, ceilDiv(int64(MaxWindow), m.width))
	if r.Algorithm == SlidingLog {
		m.phase = m.width - 1 // a charge is dated by its slice's end
	}
	if r.calendar() {
		if m.zone = r.Location; m.zone == nil {
			m.zone = time.UTC
		}
	}
	return m, nil
}

// Rule returns the rule that the meter applies.
func (m *Meter) Rule() Rule { return m.rule }

// Amount is the Rule's, for a caller that cannot afford to copy all of that.
func (m *Meter) Amount() int64 { return m.rule.Amount }

// Window is the Rule's, as Amount is.
func (m *Meter) Window() time.Duration { return m.rule.Window }

// Capacity is the most that the meter admits at one instant.
func (m *Meter) Capacity() int64 { return m.capacity }

// SameSlices reports whether two meters can read one state: they may differ in
// amount, burst and anchor, and in nothing else.
func (m *Meter) SameSlices(o *Meter) bool {
	return m.rule.Algorithm == o.rule.Algorithm && m.rule.Window == o.rule.Window &&
		m.rule.CalendarMonth == o.rule.CalendarMonth &&
		(m.zone == o.zone || m.zone.String() == o.zone.String())
}

// Slice returns the slice that a time falls in.
func (m *Meter) Slice(now int64) int64 {
	if m.zone != nil {
		return m.day(now)
	}
	return (now + m.phase) / m.width
}

func (m *Meter) day(now int64) int64 {
	_, offset := time.Unix(0, now).In(m.zone).Zone()
	return (now + int64(offset)*int64(time.Second)) / m.width
}

// start returns the first instant of a slice.
func (m *Meter) start(slice int64) int64 {
	if m.zone == nil {
		return slice*m.width - m.phase
	}
	midnight := time.Date(1970, time.January, 1+int(slice), 0, 0, 0, 0, m.zone)
	if m.Slice(midnight.UnixNano()) < slice {
		// The clocks skipped midnight, and the day begins where they land.
		_, midnight = midnight.ZoneBounds()
	} else if before := midnight.Add(-1); m.Slice(before.UnixNano()) == slice {
		// The clocks showed midnight twice, and the day begins at the first.
		_, offset := before.Zone()
		return slice*m.width - int64(offset)*int64(time.Second)
	}
	return midnight.UnixNano()
}

// nextPeriod returns the first slice after the aligned window that holds slice.
func (m *Meter) nextPeriod(slice int64) int64 {
	if !m.rule.CalendarMonth {
		// Adding a span keeps the dividend from being negative.
		anchor := int64(m.rule.Anchor)
		return (slice+m.span-anchor)/m.span*m.span + anchor
	}
	year, month, _ := time.Unix(0, slice*m.width).UTC().Date()
	if first := m.monthBegins(year, month); first > slice {
		return first
	}
	return m.monthBegins(year, month+1)
}

// firstOfPeriod returns the first slice of the aligned window that holds slice.
func (m *Meter) firstOfPeriod(slice int64) int64 {
	if !m.rule.CalendarMonth {
		return m.nextPeriod(slice) - m.span
	}
	year, month, _ := time.Unix(0, slice*m.width).UTC().Date()
	if first := m.monthBegins(year, month); first <= slice {
		return first
	}
	return m.monthBegins(year, month-1)
}

// Period returns when the FixedWindow that holds a time begins and ends. Both are 0 under
// any other algorithm.
func (m *Meter) Period(now int64) (start, end int64) {
	if m.rule.Algorithm != FixedWindow {
		return 0, 0
	}
	slice := m.Slice(now)
	return m.start(m.firstOfPeriod(slice)), m.periodEnds(slice)
}

// monthBegins returns the slice with which a window begins in a month.
func (m *Meter) monthBegins(year int, month time.Month) int64 {
	day := func(month time.Month, day int) int64 {
		return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).UnixNano() / m.width
	}
	if m.rule.Anchor <= shortestMonth {
		return day(month, max(1, m.rule.Anchor))
	}
	return min(day(month, m.rule.Anchor), day(month+1, 0))
}

// leaves returns when a slice's charges begin to leave a window. They have left m.fade later.
func (m *Meter) leaves(slice int64) int64 {
	if m.rule.Algorithm == FixedWindow {
		return m.periodEnds(slice)
	}
	return (slice + m.span) * m.width
}

func (m *Meter) periodEnds(slice int64) int64 { return m.start(m.nextPeriod(slice)) }

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// mulDiv returns the quotient and remainder of a*b/c, for values that are not
// negative. A quotient too large for an int64 saturates.
func mulDiv(a, b, c int64) (quo, rem int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	if hi >= uint64(c) {
		return math.MaxInt64, 0
	}
	q, r := bits.Div64(hi, lo, uint64(c))
	return int64(min(q, math.MaxInt64)), int64(r)
}
