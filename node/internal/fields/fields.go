// Package fields packs values tightly, with no names and no types. One function lists a
// value's fields for both directions, so that the two cannot differ. It is for bytes that
// come back sealed: it detects input that ends early, and nothing else.
package fields

import "encoding/binary"

// Coder appends to Data, or takes from its start if Reading.
type Coder struct {
	Data    []byte
	Reading bool
	// Short says that the data has ended early. Later fields are left as they were.
	Short bool
}

// Int codes a number, in fewer bytes the nearer it is above zero.
func Int[T ~int | ~int64 | ~uint8 | ~uint16 | ~uint64](c *Coder, v *T) {
	if !c.Reading {
		c.Data = binary.AppendUvarint(c.Data, uint64(*v))
		return
	}
	value, n := binary.Uvarint(c.Data)
	if n <= 0 {
		c.Short = true
		return
	}
	*v = T(value)
	c.Data = c.Data[n:]
}

// Ints codes several numbers.
func (c *Coder) Ints(vs ...*int64) {
	for _, v := range vs {
		Int(c, v)
	}
}

// Flags codes up to 64 flags as one number.
func (c *Coder) Flags(vs ...*bool) {
	var bits uint64
	for i, v := range vs {
		if *v {
			bits |= 1 << i
		}
	}
	Int(c, &bits)
	for i := 0; c.Reading && i < len(vs); i++ {
		*vs[i] = bits&(1<<i) != 0
	}
}

// Array codes bytes whose number is known.
func (c *Coder) Array(v []byte) {
	if c.Reading {
		copy(v, c.take(uint64(len(v))))
	} else {
		c.Data = append(c.Data, v...)
	}
}

// Text codes a string.
func (c *Coder) Text(v *string) {
	n := uint64(len(*v))
	Int(c, &n)
	if c.Reading {
		*v = string(c.take(n))
	} else {
		c.Data = append(c.Data, *v...)
	}
}

func (c *Coder) take(n uint64) (taken []byte) {
	if n > uint64(len(c.Data)) {
		c.Short = true
		return nil
	}
	taken, c.Data = c.Data[:n], c.Data[n:]
	return taken
}
