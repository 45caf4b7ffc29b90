package crdt

import "slices"

// Spares keeps the memory that small counters leave as they grow and shrink, for others to
// move into. In a busy table that would be most of the garbage. No counter that is given to
// it may have been copied, except by Clone.
//
// The zero value is ready. It is not safe for concurrent use.
type Spares struct {
	free [smallGrid/roomStep + 1][][]byte // by capacity, in steps
}

const (
	roomStep   = 32
	mostSpares = 256 // of each capacity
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

func (s *Spares) move(c *Counter, room int) {
	old, list := c.data, &s.free[room/roomStep]
	if last := len(*list) - 1; last >= 0 {
		c.data = (*list)[last]
		*list = slices.Delete(*list, last, last+1)
	} else {
		c.data = make([]byte, 0, room)
	}
	c.data = append(c.data, old...)
	if n := cap(old); n > 0 && n <= smallGrid && n == roomFor(n) {
		if list = &s.free[n/roomStep]; len(*list) < mostSpares {
			*list = append(*list, old[:0])
		}
	}
}
