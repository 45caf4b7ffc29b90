package crdt

import (
	"encoding/binary"
	"slices"
	"sort"
)

// grid packs the counts of a Counter into one allocation without pointers: a
// row for each slice, a column for each replica, and cells only as wide as the
// largest count needs. Every node holds every key, so these bytes decide how
// large a cluster's table can be.
//
//	data = row... column-name...
//	row  = low 32 bits of the slice, then a cell for each column
//
// The names come last, so that the oldest rows can be cut off the front.
type grid struct {
	data   []byte
	newest int64
	rows   uint32
	cols   uint16
	shift  uint8 // a cell is 1<<shift bytes; masking it spares a shift the check of its range
	mixed  bool  // some column is not a plain count
}

const (
	sliceBytes = 4
	nameBytes  = 2
	// smallGrid is the size up to which moving bytes is cheaper than keeping
	// spare room for them.
	smallGrid = 1024
)

// Len is the number of slices held.
func (g *grid) Len() int { return int(g.rows) }

// Slice returns the i-th oldest slice.
func (g *grid) Slice(i int) int64 {
	low := binary.LittleEndian.Uint32(g.data[i*g.stride():])
	return g.newest - int64(uint32(g.newest)-low)
}

// Newest returns the latest slice. It means nothing while Len is zero.
func (g *grid) Newest() int64 { return g.newest }

// Search returns the index of the oldest slice that is not before the given
// one, or Len.
func (g *grid) Search(slice int64) int {
	switch {
	case g.rows == 0 || slice > g.newest:
		return g.Len()
	case slice == g.newest:
		return g.Len() - 1
	}
	return sort.Search(g.Len()-1, func(i int) bool { return g.Slice(i) >= slice })
}

func (g *grid) stride() int { return sliceBytes + int(g.cols)<<(g.shift&3) }

func (g *grid) names() []byte { return g.data[len(g.data)-nameBytes*int(g.cols):] }

func (g *grid) replica(col int) Replica { return nameAt(g.names(), col) }

func nameAt(names []byte, col int) Replica {
	return Replica(binary.LittleEndian.Uint16(names[nameBytes*col:]))
}

func (g *grid) column(r Replica) int {
	names := g.names()
	for i := 0; i+1 < len(names); i += nameBytes {
		if Replica(names[i])|Replica(names[i+1])<<8 == r {
			return i / nameBytes
		}
	}
	return -1
}

func (g *grid) cell(row, col int) []byte {
	return g.data[row*g.stride()+sliceBytes+col<<(g.shift&3):]
}

func (g *grid) count(row, col int) int64 { return g.read(g.cell(row, col)) }

func (g *grid) read(b []byte) int64 {
	switch g.shift {
	case 0:
		return int64(b[0])
	case 1:
		return int64(binary.LittleEndian.Uint16(b))
	case 2:
		return int64(binary.LittleEndian.Uint32(b))
	default:
		return int64(binary.LittleEndian.Uint64(b))
	}
}

func (g *grid) wideEnough(count int64) bool { return count>>(8<<(g.shift&3)) == 0 }

func (g *grid) setCount(row, col int, n int64) {
	for !g.wideEnough(n) {
		g.widen()
	}
	g.write(g.cell(row, col), n)
}

func (g *grid) write(b []byte, n int64) {
	switch g.shift {
	case 0:
		b[0] = byte(n)
	case 1:
		binary.LittleEndian.PutUint16(b, uint16(n))
	case 2:
		binary.LittleEndian.PutUint32(b, uint32(n))
	default:
		binary.LittleEndian.PutUint64(b, uint64(n))
	}
}

// newestCell returns a column's cell in the newest row, which nearly every charge is for.
func (g *grid) newestCell(col int) []byte {
	cols := int(g.cols)
	return g.data[len(g.data)-nameBytes*cols-(cols-col)<<(g.shift&3):]
}

// Prefetch reads the start of the counts, and each cache line of their last rows. It
// returns a number that means nothing. Calling it on several counters before using any
// lets their cache misses overlap.
func (g *grid) Prefetch() byte {
	if len(g.data) == 0 {
		return 0
	}
	// No branch depends on the length, so that the reads of many grids overlap.
	const line = 64
	d, last := g.data, len(g.data)-1
	return d[0] + d[last] + d[max(0, last-line)] + d[max(0, last-2*line)] + d[max(0, last-3*line)] + d[max(0, last-4*line)]
}

func (g *grid) rowSum(row int) (sum int64) {
	cells := g.cell(row, 0)[:int(g.cols)<<g.shift]
	if g.shift == 0 {
		for _, n := range cells {
			sum += int64(n)
		}
		return sum
	}
	for ; len(cells) > 0; cells = cells[1<<g.shift:] {
		sum = Sum(sum, g.read(cells))
	}
	return sum
}

// place returns the position of a cell, making room for it if need be.
func (g *grid) place(slice int64, r Replica) (row, col int) {
	if col = g.column(r); col < 0 {
		col = g.addColumn(r)
	}
	if g.rows > 0 && slice == g.newest {
		return g.Len() - 1, col
	}
	if row = g.Search(slice); row == g.Len() || g.Slice(row) != slice {
		g.insertRow(row, slice)
	}
	return row, col
}

func (g *grid) insertRow(row int, slice int64) {
	stride := g.stride()
	g.extend(stride)
	at := g.data[row*stride:]
	copy(at[stride:], at)
	clear(at[:stride])
	binary.LittleEndian.PutUint32(at, uint32(slice))
	if row == g.Len() {
		g.newest = slice
	}
	g.rows++
}

func (g *grid) addColumn(r Replica) int {
	rows, col, narrow := g.Len(), int(g.cols), g.stride()
	wide := narrow + 1<<g.shift
	g.extend(rows<<g.shift + nameBytes)
	copy(g.data[rows*wide:], g.data[rows*narrow:][:col*nameBytes])
	for row := rows - 1; row >= 0; row-- {
		copy(g.data[row*wide:], g.data[row*narrow:][:narrow])
		clear(g.data[row*wide+narrow : (row+1)*wide])
	}
	binary.LittleEndian.PutUint16(g.data[len(g.data)-nameBytes:], uint16(r))
	g.cols++
	g.mixed = g.mixed || !r.plain()
	return col
}

// extend lengthens data by n bytes of unknown content.
func (g *grid) extend(n int) {
	size := len(g.data) + n
	if size > cap(g.data) {
		g.move(roomFor(size))
	}
	g.data = g.data[:size]
}

// roomFor returns the capacity to give a grid of some size. Unlike append it does not
// double a small one, which would waste a third of the table's memory.
func roomFor(size int) int {
	switch {
	case size > smallGrid:
		return size + size/4
	case size > 32:
		return (size + 63) &^ 63
	case size > 8:
		return 32
	case size > 0: // a key that is spent on once needs no more
		return 8
	}
	return 0
}

func (g *grid) move(room int) { g.data = append(slices.Grow([]byte(nil), room), g.data...) }

func (g *grid) dropRows(n int) {
	rest := g.data[n*g.stride():]
	if len(rest) <= smallGrid {
		rest = g.data[:copy(g.data, rest)]
	}
	g.data = rest
	g.rows -= uint32(n)
}

// Compact frees the columns that hold nothing, and room that a busier past left.
func (g *grid) Compact() {
	all := g.mergedRow(make([]byte, 0, 64))
	kept := make([]span, 0, 16)
	cols := 0
	for col := range int(g.cols) {
		if g.read(all[col<<g.shift:]) == 0 {
			continue
		}
		if len(kept) == 0 || kept[len(kept)-1].end != col {
			kept = append(kept, span{start: col})
		}
		kept[len(kept)-1].end = col + 1
		cols++
	}
	if cols < int(g.cols) {
		g.keepColumns(kept, cols)
	}
	if cap(g.data) > 2*len(g.data)+64 {
		g.move(roomFor(len(g.data)))
	}
}

// span is the columns from start up to end.
type span struct{ start, end int }

// mergedRow appends the cells of all rows ORed together, so that a cell is 0 where its
// column is empty. Eight bytes at a time, that needs no branch that depends on the counts.
func (g *grid) mergedRow(dst []byte) []byte {
	stride, end := g.stride(), g.Len()*g.stride()
	for first := sliceBytes; first < stride; first += 8 {
		var word uint64
		for at := first; at < end; at += stride {
			word |= wordAt(g.data, at)
		}
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	return dst
}

// wordAt returns eight bytes, with zeros for those past the end.
func wordAt(b []byte, at int) uint64 {
	if at+8 <= len(b) {
		return binary.LittleEndian.Uint64(b[at:])
	}
	var last [8]byte
	copy(last[:], b[at:])
	return binary.LittleEndian.Uint64(last[:])
}

// keepColumns closes up the grid in place, over all but some columns.
func (g *grid) keepColumns(kept []span, cols int) {
	names, stride, n := g.names(), g.stride(), 0
	for row := range g.Len() {
		from := g.data[row*stride:]
		binary.LittleEndian.PutUint32(g.data[n:], binary.LittleEndian.Uint32(from))
		n += sliceBytes
		for _, s := range kept {
			n += copy(g.data[n:], from[sliceBytes+s.start<<g.shift:sliceBytes+s.end<<g.shift])
		}
	}
	for _, s := range kept {
		n += copy(g.data[n:], names[s.start*nameBytes:s.end*nameBytes])
	}
	g.data, g.cols = g.data[:n], uint16(cols)
	if g.mixed {
		g.mixed = false
		for col := range cols {
			g.mixed = g.mixed || !g.replica(col).plain()
		}
	}
}

// widen doubles the width of the cells.
func (g *grid) widen() {
	next := *g
	next.data, next.shift = nil, g.shift+1
	next.extend(g.Len()*next.stride() + len(g.names()))
	for row := range g.Len() {
		copy(next.data[row*next.stride():], g.data[row*g.stride():][:sliceBytes])
		for col := range int(g.cols) {
			// Cells are little-endian, so a narrow one is the start of a wide one.
			copy(next.cell(row, col), g.cell(row, col)[:1<<g.shift])
		}
	}
	copy(next.names(), g.names())
	*g = next
}
