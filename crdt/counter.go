package crdt

import (
	"math"
	"slices"
)

// Counter is a G-counter for each slice. The zero value is empty and ready.
// Counts saturate at math.MaxInt64. The slices held at one time must lie within
// 2^31 of each other.
type Counter struct {
	grid
	total int64
}

// Merge raises one column to the cell's count and reports whether that changed it.
func (c *Counter) Merge(cell Cell) bool {
	if cell.Count <= 0 {
		return false
	}
	row, col := c.place(cell.Slice, cell.Replica)
	old := c.count(row, col)
	if cell.Count <= old {
		return false
	}
	c.raise(row, col, old, cell.Count)
	return true
}

// Add counts n more in a column. Only the column's owner may call it.
func (c *Counter) Add(slice int64, r Replica, n int64) {
	if n <= 0 {
		return
	}
	if col := c.column(r); col >= 0 && slice == c.newest && c.rows > 0 && !c.mixed {
		cell := c.newestCell(col)
		if count := Sum(c.read(cell), n); c.wideEnough(count) {
			c.write(cell, count)
			c.total = Sum(c.total, n)
			return
		}
	}
	row, col := c.place(slice, r)
	old := c.count(row, col)
	c.raise(row, col, old, Sum(old, n))
}

func (c *Counter) raise(row, col int, old, count int64) {
	if !c.mixed {
		c.setCount(row, col, count)
		c.total = Sum(c.total, count-old)
		return
	}
	var p parts
	c.sum(&p, row)
	before := p.value()
	c.setCount(row, col, count)
	p.add(c.replica(col), count-old)
	c.replace(before, p.value())
}

// replace keeps the total in step with a slice whose value has changed.
func (c *Counter) replace(before, after int64) {
	if c.total < math.MaxInt64 {
		c.total = Sum(c.total-before, after)
		return
	}
	c.total = 0
	for row := range c.Len() {
		c.total = Sum(c.total, c.value(row))
	}
}

// Total is the sum of every slice's value.
func (c *Counter) Total() int64 { return c.total }

// Value is the count of the i-th oldest slice: its charges less its refunds,
// and never below zero.
func (c *Counter) Value(i int) int64 {
	if c.rows == 1 && i == 0 {
		return c.total
	}
	return c.value(i)
}

func (c *Counter) value(i int) int64 {
	if !c.mixed {
		return c.rowSum(i)
	}
	var p parts
	c.sum(&p, i)
	return p.value()
}

// Credit is how far the refunds of the i-th oldest slice exceed its charges.
// Value leaves it out.
func (c *Counter) Credit(i int) int64 {
	if !c.mixed {
		return 0
	}
	var p parts
	c.sum(&p, i)
	return p.credit()
}

// Forgiven returns the count of that column in a slice.
func (c *Counter) Forgiven(slice int64) int64 {
	if !c.mixed {
		return 0
	}
	return c.Get(slice, Forgiven)
}

// Refunded reports whether anything that the counter holds has been given back.
func (c *Counter) Refunded() bool {
	for col := 0; c.mixed && col < int(c.cols); col++ {
		if c.replica(col) > LastReplica {
			return true
		}
	}
	return false
}

// Clone returns a copy that shares no memory with c.
func (c *Counter) Clone() Counter {
	clone := *c
	clone.data = slices.Clone(c.data)
	return clone
}

// parts is a slice's columns, summed by what they mean.
type parts struct {
	charged, refunded            int64 // by the replicas that have columns
	sealedCharges, sealedRefunds int64
	debt, forgiven               int64
	inherited, inheritedRefunds  int64
}

func (p *parts) add(r Replica, n int64) {
	switch {
	case r > LastReplica:
		p.refunded = Sum(p.refunded, n)
	case r >= FirstReplica:
		p.charged = Sum(p.charged, n)
	case r == Sealed:
		p.sealedCharges += n
	case r == SealedRefunds:
		p.sealedRefunds += n
	case r == Forgiven:
		p.forgiven += n
	case r == Inherited:
		p.inherited += n
	case r == InheritedRefunds:
		p.inheritedRefunds += n
	default:
		p.debt += n
	}
}

// Charges and refunds each only grow, so the higher figure is the later one. That is not so
// for their difference, which is why it is never stored.
func (p *parts) charges() int64 { return max(p.sealedCharges, p.charged) }
func (p *parts) refunds() int64 { return max(p.sealedRefunds, p.refunded) }

// net is all charges less all refunds.
func (p *parts) net() int64 {
	return Sum(p.charges(), Sum(p.debt, p.inherited)) - Sum(p.refunds(), p.inheritedRefunds)
}

func (p *parts) credit() int64 { return max(0, -p.net()) }

func (p *parts) value() int64 { return max(0, max(0, p.net())-p.forgiven) }

// Own returns the charges and the refunds of the i-th oldest slice, but for those that are inherited.
func (c *Counter) Own(i int) (charges, refunds int64) {
	var p parts
	c.sum(&p, i)
	return Sum(p.charges(), p.debt), p.refunds()
}

func (c *Counter) sum(p *parts, row int) {
	names, cells := c.names(), c.cell(row, 0)
	for col := range int(c.cols) {
		p.add(nameAt(names, col), c.read(cells[col<<c.shift:]))
	}
}

// Get returns the count of one column in one slice.
func (c *Counter) Get(slice int64, r Replica) int64 {
	if !c.mixed && !r.plain() {
		return 0
	}
	col := c.column(r)
	if col < 0 {
		return 0
	}
	row := c.Search(slice)
	if row == c.Len() || c.Slice(row) != slice {
		return 0
	}
	return c.count(row, col)
}

// Spent returns what r has charged, less its refunds, from a slice onward.
func (c *Counter) Spent(r Replica, from int64) int64 {
	return c.columnSum(r, from) - c.columnSum(r.Refunds(), from)
}

func (c *Counter) columnSum(r Replica, from int64) (sum int64) {
	if col := c.column(r); col >= 0 {
		for row := c.Search(from); row < c.Len(); row++ {
			sum = Sum(sum, c.count(row, col))
		}
	}
	return sum
}

// Delta appends the cells that r has written from a slice onward, oldest first.
func (c *Counter) Delta(dst []Cell, r Replica, from int64) []Cell {
	charges, refunds := c.column(r), c.column(r.Refunds())
	for row := c.Search(from); row < c.Len(); row++ {
		dst = c.appendCell(dst, row, charges)
		dst = c.appendCell(dst, row, refunds)
	}
	return dst
}

// Cells appends the cells of every column from a slice onward, oldest first.
func (c *Counter) Cells(dst []Cell, from int64) []Cell {
	for row := c.Search(from); row < c.Len(); row++ {
		for col := range int(c.cols) {
			dst = c.appendCell(dst, row, col)
		}
	}
	return dst
}

func (c *Counter) appendCell(dst []Cell, row, col int) []Cell {
	if col < 0 || c.count(row, col) == 0 {
		return dst
	}
	return append(dst, Cell{Slice: c.Slice(row), Replica: c.replica(col), Count: c.count(row, col)})
}

// Replicas appends the columns that the counter has room for.
func (c *Counter) Replicas(dst []Replica) []Replica {
	for col := range int(c.cols) {
		dst = append(dst, c.replica(col))
	}
	return dst
}

// Expire forgets every slice up to and including through.
func (c *Counter) Expire(through int64) {
	var gone int64
	n := 0
	for ; n < c.Len() && c.Slice(n) <= through; n++ {
		gone = Sum(gone, c.Value(n))
	}
	if n > 0 {
		c.dropRows(n)
		c.replace(gone, 0)
	}
}

// Seal folds the replicas' columns of every slice up to and including through into
// Sealed and SealedRefunds. No value changes, and Compact can then free the columns of
// replicas that are long gone.
//
// It works back from through, and stops after sealedRun slices with nothing to fold,
// so that repeating it costs little. A cell that came later than that keeps its column.
func (c *Counter) Seal(through int64) {
	for row, run := c.Search(min(through, math.MaxInt64-1)+1)-1, 0; row >= 0 && run < sealedRun; row-- {
		var p parts
		c.sum(&p, row)
		run++
		if p.charged == 0 && p.refunded == 0 {
			continue
		}
		for col := range int(c.cols) {
			if c.replica(col) >= FirstReplica {
				c.setCount(row, col, 0)
			}
		}
		c.set(row, Sealed, p.charges())
		c.set(row, SealedRefunds, p.refunds())
		run = 0
	}
}

const sealedRun = 64

// set writes a count that changes no value.
func (c *Counter) set(row int, r Replica, count int64) {
	if count > 0 {
		_, col := c.place(c.Slice(row), r)
		c.setCount(row, col, count)
	}
}

// Sum adds two counts, neither negative, and saturates at math.MaxInt64.
func Sum(a, b int64) int64 {
	if s := a + b; s >= 0 {
		return s
	}
	return math.MaxInt64
}
