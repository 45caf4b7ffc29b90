package wire

import "slices"

// Reader decodes payloads. The zero value is ready. It is not safe for
// concurrent use.
type Reader struct {
	c, later coder
	tables
	defined []Shape
	records []Record
	indexes []int // of each record's shape
	cells   []Cell
	claims  []Claim

	statements []Statement
	rulings    []Ruling
}

// Records decodes a whole payload that origin wrote, or none of it. The result
// holds until the next call. Records of one shape share its address.
func (r *Reader) Records(payload []byte, origin uint64) ([]Record, error) {
	r.c.startReading(payload)
	r.reset(origin)
	r.defined, r.records, r.cells, r.claims = r.defined[:0], r.records[:0], r.cells[:0], r.claims[:0]
	r.indexes, r.statements, r.rulings = r.indexes[:0], r.statements[:0], r.rulings[:0]
	for r.shortRecords(); r.c.in.Len() > 0; r.shortRecords() {
		var head int64
		r.c.signed(&head)
		if head < 0 {
			r.variant(^head)
		} else {
			r.record(head)
		}
	}
	if r.c.err != nil {
		return nil, r.c.err
	}
	return r.records, nil
}

// Shapes returns the shapes of the payload that Records has just read, and for each
// record the index of its own.
func (r *Reader) Shapes() (shapes []*Shape, indexes []int) { return r.shapes, r.indexes }

func (r *Reader) newShape(like Shape) *Shape {
	r.defined = append(r.defined, like)
	return &r.defined[len(r.defined)-1]
}

func (r *Reader) newRecord(index int) *Record {
	r.records, r.indexes = append(r.records, Record{}), append(r.indexes, index)
	rec := &r.records[len(r.records)-1]
	rec.Shape = r.shapes[index]
	return rec
}

func (r *Reader) record(head int64) {
	c := &r.c
	index := head >> formBits
	if c.require(index <= int64(len(r.shapes)) && index < maxShapes); c.err != nil {
		return
	}
	if index == int64(len(r.shapes)) {
		shape, base := r.newShape(Shape{}), int64(0)
		c.shape(shape)
		c.count(&base)
		r.define(shape, base)
	}
	rec := r.newRecord(int(index))
	c.key(&rec.Key)

	n, first := 1, len(r.cells)
	if head&hasCells != 0 {
		n = c.length(0, 3)
	}
	for slice := r.bases[index]; n > 0 && c.err == nil; n-- {
		cell := Cell{Replica: r.replicas[0]}
		if head&hasCells != 0 {
			r.replica(&cell)
		}
		c.signed(&cell.Slice)
		c.count(&cell.Count)
		slice += cell.Slice
		c.require(slice >= 0)
		cell.Slice = slice
		r.cells = append(r.cells, cell)
	}
	rec.Cells = slices.Clip(r.cells[first:])

	if head&hasMore != 0 {
		first = len(r.claims)
		bits := c.more(rec, 0, &r.claims)
		rec.Report.Claims = slices.Clip(r.claims[first:])
		if bits >= hasStatement {
			r.laterParts(rec, bits)
		}
	}
}

func (r *Reader) laterParts(rec *Record, bits int64) {
	var field []byte
	r.c.bytes(&field)
	if bits&hasStatement != 0 {
		rec.Statement = reuse(&r.statements)
		rec.Statement.Tickets = rec.Statement.Tickets[:0]
	}
	if bits&hasRuling != 0 {
		rec.Ruling = reuse(&r.rulings)
		rec.Ruling.Grants = rec.Ruling.Grants[:0]
	}
	r.later.startReading(field)
	r.later.later(rec, bits)
	r.c.require(r.later.err == nil)
}

// reuse lengthens a list by one item, which keeps the memory that it last had.
func reuse[T Statement | Ruling](items *[]T) *T {
	*items = slices.Grow(*items, 1)[:len(*items)+1]
	return &(*items)[len(*items)-1]
}

func (r *Reader) replica(cell *Cell) {
	var ref int64
	r.c.count(&ref)
	cell.Refunds = ref&1 != 0
	switch index := ref >> 1; {
	case index < int64(len(r.replicas)):
		cell.Replica = r.replicas[index]
	case index == int64(len(r.replicas)):
		r.c.id(&cell.Replica)
		r.replicas = append(r.replicas, cell.Replica)
	default:
		r.c.fail(ErrMalformed)
	}
}
