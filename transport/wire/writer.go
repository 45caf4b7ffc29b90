package wire

import "slices"

// Writer builds a payload, record by record. It is not safe for concurrent use.
type Writer struct {
	c, later coder
	tables
}

// Reset starts a payload. Origin is the replica that the reader will be given.
func (w *Writer) Reset(origin uint64) {
	w.c.startWriting(w.c.out.bytes[:0])
	w.reset(origin)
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
	w.c.out.bytes, w.shapes, w.replicas = w.c.out.bytes[:size], w.shapes[:shapes], w.replicas[:replicas]
	return false
}

func (w *Writer) record(r *Record) {
	c := &w.c
	index := 0
	for index < len(w.shapes) && w.shapes[index].shape != r.Shape {
		index++
	}
	head, more := int64(index)<<formBits, moreBits(r)
	if index == len(w.shapes) && r.Shape.Anchor != 0 {
		more |= hasAnchor
	}
	if len(r.Cells) != 1 || r.Cells[0].Replica != w.replicas[0] || r.Cells[0].Refunds {
		head |= hasCells
	}
	if more != 0 {
		head |= hasMore
	}
	c.count(&head)
	if index == len(w.shapes) {
		ref := shapeRef{shape: r.Shape}
		if len(r.Cells) > 0 {
			ref.base = r.Cells[0].Slice
		}
		c.shape(r.Shape)
		c.count(&ref.base)
		w.shapes = append(w.shapes, ref)
	}
	c.writeBytes(r.Key[:])
	if head&hasCells != 0 {
		c.length(len(r.Cells), 0)
	}
	slice := w.shapes[index].base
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
		c.more(r, more, &r.Report.Claims)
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
	if p := &r.Report; p.From|p.Spent|p.Omitted|p.Seen != 0 || len(p.Claims) > 0 {
		bits |= hasReport
	}
	if r.Statement != nil {
		bits |= hasStatement
	}
	if r.Ruling != nil {
		bits |= hasRuling
	}
	return bits
}
