package crdt

import (
	"math/bits"
	"slices"
)

// Spares is memory for small counters to move into as they grow and shrink. It is for a
// caller that changes counters under a lock: an allocation may be made to help the garbage
// collector, and all who want the lock would wait. What a counter leaves is used again, so
// no counter that is given to it may have been copied, except by Clone.
//
// The zero value is ready. It is not safe for concurrent use.
type Spares struct {
	free  [smallGrid/roomStep + 1][][]byte // by capacity, in steps
	drawn uint64                           // a bit for each list that has been drawn on
}

const (
	roomStep = 32
	// Refill brings a list up to fewestSpares. What counters leave takes it to mostSpares.
	fewestSpares = 16
	mostSpares   = 64
)

// Grow makes the room that a counter would allocate to merge a cell.
func (s *Spares) Grow(c *Counter, cell Cell) {
	rows, cols := c.Len()+1, int(c.cols)+1
	if c.size(rows, cols) <= cap(c.data) {
		return
	}
	if c.column(cell.Replica) >= 0 {
		cols--
	}
	if row := c.Search(cell.Slice); row < c.Len() && c.Slice(row) == cell.Slice {
		rows--
	}
	if size := c.size(rows, cols); size > cap(c.data) && size <= smallGrid {
		s.move(c, roomFor(size))
	}
}

// Shrink frees the room that a counter would not need even with one more slice.
func (s *Spares) Shrink(c *Counter) {
	room := roomFor(c.size(c.Len()+1, int(c.cols)))
	if room < cap(c.data) && room <= smallGrid {
		s.move(c, room)
	}
}

// move allocates only if the list has run out.
func (s *Spares) move(c *Counter, room int) {
	old, list := c.data, &s.free[room/roomStep]
	s.drawn |= 1 << (room / roomStep)
	if last := len(*list) - 1; last >= 0 {
		c.data = (*list)[last]
		*list = slices.Delete(*list, last, last+1)
	} else {
		c.data = make([]byte, 0, room)
	}
	c.data = append(c.data, old...)
	if n := cap(old); n > 0 && n <= smallGrid && n == roomFor(n) {
		list = &s.free[n/roomStep]
		if len(*list) < cap(*list) {
			*list = append(*list, old[:0])
		}
	}
}

// Refill makes up for what has been taken. Call it with no lock held.
func (s *Spares) Refill() {
	for ; s.drawn != 0; s.drawn &= s.drawn - 1 {
		step := bits.TrailingZeros64(s.drawn)
		list := &s.free[step]
		if *list == nil {
			*list = make([][]byte, 0, mostSpares)
		}
		for len(*list) < fewestSpares {
			*list = append(*list, make([]byte, 0, roomFor(max(1, step*roomStep))))
		}
	}
}
