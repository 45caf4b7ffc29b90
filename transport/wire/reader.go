package wire

import "slices"

// Reader decodes payloads. The zero value is ready. It is not safe for
// concurrent use.
type Reader struct {
	c, later coder
	tables
	defined []Shape
	records []Record
	cells   []Cell

	statements []Statement
	rulings    []Ruling
}

// Records decodes a whole payload that origin wrote, or none of it. The result
// holds until the next call. Records of one shape share its address.
func (r *Reader) Records(payload []byte, origin uint64) ([]Record, error) {
	r.c.startReading(payload)
	r.reset(origin)
	r.defined = r.defined[:0]
	r.records = r.records[:0]
	r.cells = r.cells[:0]
	r.statements = r.statements[:0]
	r.rulings = r.rulings[:0]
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

func (r *Reader) newShape(like Shape) *Shape {
	r.defined = append(r.defined, like)
	return &r.defined[len(r.defined)-1]
}

func (r *Reader) newRecord(index int) *Record {
	r.records = append(r.records, Record{})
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
		bits := c.more(rec, 0)
		rec.Reset = bits&hasReset != 0
		rec.Outdated = bits&hasOutdated != 0
		if bits >= hasStatement {
			r.laterParts(rec, bits)
		}
	}
}

func (r *Reader) laterParts(rec *Record, bits int64) {
	var field []byte
	r.c.bytes(&field)
	if bits&hasStatement != 0 {
		r.statements = append(r.statements, Statement{})
		rec.Statement = &r.statements[len(r.statements)-1]
	}
	if bits&hasRuling != 0 {
		r.rulings = append(r.rulings, Ruling{})
		rec.Ruling = &r.rulings[len(r.rulings)-1]
	}
	r.later.startReading(field)
	r.later.later(rec, bits)
	r.c.require(r.later.err == nil)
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
