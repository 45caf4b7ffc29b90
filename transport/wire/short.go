package wire

import (
	"slices"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A payload has two short forms.
//
// A short record is one small count of the origin's, in its shape's base slice. It is one
// msgpack extension value, whose data is the key. The value's type has the count less one
// in its low bits. Above them is the shape's index plus one, or 0 for the latest shape.
//
// A variant defines a shape that differs from an earlier one only in what a customer's
// terms set. It is the complement of that one's index, and then Amount, Burst and Anchor.
// It has the same base.
const (
	shortCountBits = 3
	shortCounts    = 1 << shortCountBits
	shortShapes    = 1<<(7-shortCountBits) - 1 // msgpack reserves the negative types
	shortSize      = 2 + len(Key{})
)

func (w *Writer) fitsShort(index int, cell Cell) bool {
	named := index < min(shortShapes, len(w.shapes)) || index == len(w.shapes)-1
	return named && cell.Slice == w.bases[index] && cell.Count > 0 && cell.Count <= shortCounts
}

func (w *Writer) shortRecord(index int, r *Record) {
	form := byte(r.Cells[0].Count - 1)
	if index < shortShapes {
		form |= byte(index+1) << shortCountBits
	}
	w.c.out.bytes = append(append(w.c.out.bytes, msgpcode.FixExt16, form), r.Key[:]...)
}

// shortRecords reads as many as come next. They are nearly all that a busy node reads,
// so it takes their bytes without the decoder.
func (r *Reader) shortRecords() {
	rest := r.c.rest()
	for ; len(rest) >= shortSize && rest[0] == msgpcode.FixExt16; rest = rest[shortSize:] {
		index := int(rest[1]>>shortCountBits) - 1
		if index < 0 {
			index = len(r.shapes) - 1
		}
		if index < 0 || index >= len(r.shapes) || int8(rest[1]) < 0 {
			r.c.fail(ErrMalformed)
			return
		}
		r.cells = append(r.cells, Cell{Slice: r.bases[index], Replica: r.replicas[0], Count: int64(rest[1]%shortCounts) + 1})
		rec := r.newRecord(index)
		rec.Key, rec.Cells = Key(rest[2:]), slices.Clip(r.cells[len(r.cells)-1:])
	}
	r.c.in.Reset(rest)
}

// variant defines a shape by an earlier one, if any is like it.
func (w *Writer) variant(shape *Shape) {
	like := slices.IndexFunc(w.shapes[:min(len(w.shapes), fewShapes)], func(earlier *Shape) bool {
		varied := *earlier
		varied.Amount, varied.Burst, varied.Anchor = shape.Amount, shape.Burst, shape.Anchor
		return varied == *shape
	})
	if like < 0 {
		return
	}
	head := ^int64(like)
	w.c.signed(&head)
	w.c.terms(shape)
	w.define(shape, w.bases[like])
}

func (r *Reader) variant(like int64) {
	if like >= int64(len(r.shapes)) || len(r.shapes) == maxShapes {
		r.c.fail(ErrMalformed)
		return
	}
	shape := r.newShape(*r.shapes[like])
	r.c.terms(shape)
	r.c.require(r.c.in.Len() > 0) // a record comes next
	r.define(shape, r.bases[like])
}

func (c *coder) terms(s *Shape) { c.count(&s.Amount, &s.Burst, &s.Anchor) }
