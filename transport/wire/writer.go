package wire

import "slices"

// Writer builds a payload, record by record. It is not safe for concurrent use.
type Writer struct {
	c, later coder
	tables
	// indexes has the shapes past the first fewShapes.
	indexes map[*Shape]int
}

// fewShapes is how many are sooner searched than hashed. No packet holds more.
const fewShapes = 64

// Reset starts a payload. Origin is the replica that the reader will be given.
func (w *Writer) Reset(origin uint64) {
	w.c.startWriting(w.c.out.bytes[:0])
	w.reset(origin)
	clear(w.indexes)
}

// Bytes returns the payload, which holds until the next Reset.
func (w *Writer) Bytes() []byte { return w.c.out.bytes }

// Crowded reports whether the payload has half of the shapes that it may have.
func (w *Writer) Crowded() bool { return len(w.shapes) > maxShapes/2 }

// Add appends a record, unless the payload would then be longer than limit.
// Shapes are told apart by address.
func (w *Writer) Add(r *Record, limit int) bool {
	size, shapes, replicas := len(w.Bytes()), len(w.shapes), len(w.replicas)
	w.record(r)
	if len(w.Bytes()) <= limit && len(w.shapes) <= maxShapes {
		return true
	}
	if len(w.shapes) > shapes {
		delete(w.indexes, r.Shape)
	}
	w.c.out.bytes, w.replicas = w.c.out.bytes[:size], w.replicas[:replicas]
	w.shapes, w.bases = w.shapes[:shapes], w.bases[:shapes]
	return false
}

// index returns a shape's index, which is one past the end if it is not yet defined.
func (w *Writer) index(shape *Shape) int {
	index := slices.Index(w.shapes[:min(len(w.shapes), fewShapes)], shape)
	if index >= 0 {
		return index
	}
	index, ok := w.indexes[shape]
	if !ok {
		return len(w.shapes)
	}
	return index
}

func (w *Writer) define(shape *Shape, base int64) {
	if len(w.shapes) >= fewShapes {
		if w.indexes == nil {
			w.indexes = make(map[*Shape]int)
		}
		w.indexes[shape] = len(w.shapes)
	}
	w.tables.define(shape, base)
}

func (w *Writer) record(r *Record) {
	c := &w.c
	index := w.index(r.Shape)
	if index == len(w.shapes) {
		w.variant(r.Shape)
	}
	head, more := int64(index)<<formBits, moreBits(r)
	if index == len(w.shapes) && r.Shape.Anchor != 0 {
		more |= hasAnchor
	}
	if index == len(w.shapes) && r.Shape.Label != 0 {
		more |= hasLabel
	}
	if len(r.Cells) != 1 || r.Cells[0].Replica != w.replicas[0] || r.Cells[0].Refunds {
		head |= hasCells
	}
	if more != 0 {
		head |= hasMore
	}
	if head&(hasCells|hasMore) == 0 && w.fitsShort(index, r.Cells[0]) {
		w.shortRecord(index, r)
		return
	}
	c.count(&head)
	if index == len(w.shapes) {
		var base int64
		if len(r.Cells) > 0 {
			base = r.Cells[0].Slice
		}
		c.shape(r.Shape)
		c.count(&base)
		w.define(r.Shape, base)
	}
	c.writeBytes(r.Key[:])
	if head&hasCells != 0 {
		c.length(len(r.Cells), 0)
	}
	slice := w.bases[index]
	for _, cell := range r.Cells {
		if head&hasCells != 0 {
			w.replica(cell)
		}
		distance := cell.Slice - slice
		c.signed(&distance)
		c.count(&cell.Count)
		slice = cell.Slice
	}
	if more != 0 {
		c.more(r, more)
	}
	if more >= hasStatement {
		w.later.startWriting(w.later.out.bytes[:0])
		w.later.later(r, more)
		c.writeBytes(w.later.out.bytes)
	}
}

func (w *Writer) replica(cell Cell) {
	index := slices.Index(w.replicas, cell.Replica)
	unseen := index < 0
	if unseen {
		index = len(w.replicas)
		w.replicas = append(w.replicas, cell.Replica)
	}
	ref := int64(index) << 1
	if cell.Refunds {
		ref |= 1
	}
	if w.c.count(&ref); unseen {
		w.c.id(&cell.Replica)
	}
}

func moreBits(r *Record) (bits int64) {
	if r.Through != 0 {
		bits |= hasCheckpoint
	}
	if r.Reset {
		bits |= hasReset
	}
	if r.Ahead {
		bits |= hasAhead
	}
	if r.Statement != nil {
		bits |= hasStatement
	}
	if r.Ruling != nil {
		bits |= hasRuling
	}
	if r.Finished != nil {
		bits |= hasFinished
	}
	if r.Part != 0 {
		bits |= hasPart
	}
	if r.Outdated {
		bits |= hasOutdated
	}
	return bits
}
