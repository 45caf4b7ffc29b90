package store

import (
	"math"
	"sync/atomic"
)

// Drop is a reason for which a peer's message, or a part of one, was not used.
type Drop uint8

// The reasons for a drop.
const (
	DropMalformed Drop = iota
	DropOversized
	DropNewer     // from a release with a later format
	DropStranger  // from a replica that is not a member
	DropStale     // replayed, or very late
	DropFuture    // a cell dated beyond MaxSkew
	DropTableFull // a key for which there is no room
	DropQueueFull
	DropReasons // how many reasons there are
)

// String returns the reason as a metric's label.
func (d Drop) String() string {
	return [...]string{"malformed", "oversized", "newer_version", "not_a_member", "stale", "future", "table_full", "queue_full"}[d]
}

type counters struct {
	overflows atomic.Uint64
	drops     [DropReasons]atomic.Uint64
	// The worst overshoot of this sweep and of the last, as float64 bits, which
	// are ordered as positive floats are.
	overshoot, lastOvershoot atomic.Uint64
	// When a key under a budget first found no room, and when one last did.
	firstNoRoom, lastNoRoom atomic.Int64
}

// Dropped counts a drop.
func (s *Store) Dropped(reason Drop) { s.stats.drops[reason].Add(1) }

func (c *counters) observe(l *Limit, used int64) {
	capacity := l.Capacity()
	if used <= capacity || capacity == 0 {
		return
	}
	bits := math.Float64bits(float64(used-capacity) / float64(capacity))
	if bits > c.overshoot.Load() {
		c.overshoot.Store(bits)
	}
}

func (c *counters) noteNoRoom(l *Limit, clock int64) {
	if l.Rule().Budget() {
		c.firstNoRoom.CompareAndSwap(0, clock)
		c.lastNoRoom.Store(clock)
	}
}

// NoRoom returns the Time at which a key under a budget first found no room in the table, and
// that at which one last did. The last is 0 if none ever has.
func (s *Store) NoRoom() (first, last int64) {
	return s.stats.firstNoRoom.Load(), s.stats.lastNoRoom.Load()
}

func (c *counters) endSweep() { c.lastOvershoot.Store(c.overshoot.Swap(0)) }

// Counts is how a store stands.
type Counts struct {
	Keys int64
	// Overflows counts the charges that fell on a coarse counter.
	Overflows uint64
	Drops     [DropReasons]uint64
	// Overshoot is the most that any key has lately been seen over its limit, as a
	// fraction of that limit.
	Overshoot float64
}

// Counts returns the store's figures.
func (s *Store) Counts() Counts {
	c := Counts{
		Keys:      s.keys.Load(),
		Overflows: s.stats.overflows.Load(),
		Overshoot: math.Float64frombits(max(s.stats.overshoot.Load(), s.stats.lastOvershoot.Load())),
	}
	for reason := range c.Drops {
		c.Drops[reason] = s.stats.drops[reason].Load()
	}
	return c
}
