package bucket

import (
	"errors"
	"fmt"
	"time"
)

// Algorithm says how counts over time become a verdict. The values travel
// between nodes and lie in snapshots, so they never change.
type Algorithm uint8

const (
	// SlidingWindow weights the oldest of a window's twelve slices by how much
	// of it is still inside the window. It is the default.
	SlidingWindow Algorithm = iota
	// SlidingLog never admits more than the amount in any window.
	SlidingLog
	// FixedWindow starts afresh at each multiple of the window, or at each
	// calendar boundary.
	FixedWindow
	// TokenBucket holds Burst tokens and refills at an even pace.
	TokenBucket
	// LeakyBucket queues up to Burst units and lets them go at an even pace.
	LeakyBucket
	// Concurrency counts what is held now. Its Window is the lease: what a
	// holder does not renew is free again within that time.
	Concurrency
)

var algorithmNames = [...]string{
	"sliding-window", "sliding-log", "fixed-window", "token-bucket", "leaky-bucket", "concurrency",
}

// String returns the name that a policy file uses.
func (a Algorithm) String() string {
	if int(a) < len(algorithmNames) {
		return algorithmNames[a]
	}
	return fmt.Sprintf("algorithm(%d)", uint8(a))
}

const (
	// Day is the window of a daily limit. A FixedWindow of this length runs
	// from one midnight to the next in the rule's Location.
	Day = 24 * time.Hour
	// Month is the window of a monthly limit: 30 days, unless the rule sets
	// CalendarMonth.
	Month = 30 * Day

	// MinWindow is the shortest window, and every window is a multiple of it.
	MinWindow = time.Millisecond
	// MaxWindow is the longest window.
	MaxWindow = 366 * Day
)

// Rule is an amount per window and the algorithm that enforces it.
type Rule struct {
	Algorithm Algorithm
	// Amount is how many units a window allows. Zero refuses everything.
	Amount int64
	Window time.Duration
	// Burst is the size of a token or leaky bucket. Zero means Amount.
	Burst int64
	// CalendarMonth makes a FixedWindow of one Month run from the first of one
	// month to the first of the next.
	CalendarMonth bool
	// Location places the boundaries of calendar days and months, and of anchored
	// windows. Nil is UTC.
	Location *time.Location
	// Anchor moves the start of a FixedWindow of whole days. With CalendarMonth it
	// is a day of the month, from 1 to 31, and a shorter month uses its last.
	// Otherwise windows begin this many days after 1970-01-01, from 1 to the days
	// in a window: 4 begins weeks on Monday. Zero is no anchor.
	Anchor int
}

// Validate says why the rule cannot be enforced, or returns nil.
func (r Rule) Validate() error {
	switch {
	case r.Algorithm > Concurrency:
		return fmt.Errorf("unknown %v", r.Algorithm)
	case r.Amount < 0 || r.Burst < 0:
		return errors.New("an amount or a burst cannot be negative")
	case r.Window < MinWindow || r.Window > MaxWindow || r.Window%MinWindow != 0:
		return fmt.Errorf("a window is a whole number of milliseconds from 1ms to 366 days, not %v", r.Window)
	case r.CalendarMonth && (r.Algorithm != FixedWindow || r.Window != Month):
		return errors.New("a calendar month needs a fixed window of one month")
	case r.Anchor != 0 && (r.Algorithm != FixedWindow || r.Window%Day != 0):
		return errors.New("an anchor needs a fixed window of whole days")
	case r.Anchor < 0 || r.Anchor > r.mostDays():
		return fmt.Errorf("an anchor for this window is from 1 to %d, not %d", r.mostDays(), r.Anchor)
	}
	return nil
}

func (r Rule) mostDays() int {
	if r.CalendarMonth {
		return 31
	}
	return int(r.Window / Day)
}

// Budget reports whether the rule's window is longer than a day. People bill from such a
// count, so it is kept with more care: see [Meter.Previous] and [Grace].
func (r Rule) Budget() bool { return r.Window > Day }

// Capacity is the most that the rule admits at one instant.
func (r Rule) Capacity() int64 {
	if r.Algorithm.drains() && r.Burst > 0 && r.Amount > 0 {
		return r.Burst
	}
	return r.Amount
}

func (a Algorithm) drains() bool {
	return a == TokenBucket || a == LeakyBucket
}

func (r Rule) calendar() bool {
	return r.Algorithm == FixedWindow && (r.CalendarMonth || r.Window == Day || r.Anchor != 0)
}
