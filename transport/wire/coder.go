package wire

import (
	"bytes"

	"github.com/vmihailenco/msgpack/v5"
)

// coder writes or reads one msgpack value at a time, through the same calls.
// After the first error, reads give zero values.
//
// msgpack.Unmarshal is not fit for network input: five bytes can make it
// allocate 256 MB, and skipping a value recurses without limit.
type coder struct {
	reading bool
	err     error

	enc *msgpack.Encoder
	out sink

	dec  *msgpack.Decoder
	in   bytes.Reader
	data []byte
	// names holds the texts last read, which recur in message after message.
	names map[string]string
}

const maxNames = 256

// sink is a writer that appends, and so cannot fail.
type sink struct{ bytes []byte }

func (s *sink) Write(p []byte) (int, error) {
	s.bytes = append(s.bytes, p...)
	return len(p), nil
}

func (s *sink) WriteByte(b byte) error {
	s.bytes = append(s.bytes, b)
	return nil
}

func (c *coder) startWriting(dst []byte) {
	if c.enc == nil {
		c.enc = msgpack.NewEncoder(&c.out)
	}
	c.reading, c.err, c.out.bytes = false, nil, dst
}

func (c *coder) startReading(data []byte) {
	if c.dec == nil {
		c.dec = msgpack.NewDecoder(&c.in)
	}
	c.reading, c.err, c.data = true, nil, data
	c.in.Reset(data)
}

// rest returns what has yet to be read.
func (c *coder) rest() []byte { return c.data[len(c.data)-c.in.Len():] }

func (c *coder) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.in.Reset(nil)
}

func (c *coder) require(ok bool) {
	if !ok {
		c.fail(ErrMalformed)
	}
}

// optional reports whether to code a field that a message may end before.
func (c *coder) optional(worthWriting bool) bool {
	if c.reading {
		return c.in.Len() > 0
	}
	return worthWriting
}

func (c *coder) signed(v *int64) {
	var err error
	if c.reading {
		*v, err = c.dec.DecodeInt64()
	} else {
		err = c.enc.EncodeInt(*v)
	}
	c.require(err == nil)
}

// count is for integers that cannot be negative.
func (c *coder) count(vs ...*int64) {
	for _, v := range vs {
		if c.signed(v); c.reading && *v < 0 {
			*v = 0
			c.fail(ErrMalformed)
		}
	}
}

func (c *coder) id(v *uint64) {
	var err error
	if c.reading {
		*v, err = c.dec.DecodeUint64()
	} else {
		err = c.enc.EncodeUint(*v)
	}
	c.require(err == nil)
}

func (c *coder) flag(v *bool) {
	var err error
	if c.reading {
		*v, err = c.dec.DecodeBool()
	} else {
		err = c.enc.EncodeBool(*v)
	}
	c.require(err == nil)
}

// bytes reads without copying.
func (c *coder) bytes(v *[]byte) {
	if !c.reading {
		c.writeBytes(*v)
		return
	}
	*v = nil
	n, err := c.dec.DecodeBytesLen()
	if c.require(err == nil && n >= 0 && n <= c.in.Len()); c.err == nil && n > 0 {
		rest := c.rest()
		*v = rest[:n:n]
		c.in.Reset(rest[n:])
	}
}

func (c *coder) writeBytes(v []byte) {
	c.require(c.enc.EncodeBytesLen(len(v)) == nil)
	c.out.bytes = append(c.out.bytes, v...)
}

func (c *coder) name(v *string) {
	if !c.reading {
		c.require(c.enc.EncodeString(*v) == nil)
		return
	}
	var b []byte
	c.bytes(&b)
	if c.require(len(b) <= MaxName); c.err == nil {
		*v = c.intern(b)
	}
}

func (c *coder) intern(b []byte) string {
	name, ok := c.names[string(b)]
	if ok || len(b) == 0 {
		return name
	}
	if c.names == nil || len(c.names) == maxNames {
		c.names = map[string]string{}
	}
	name = string(b)
	c.names[name] = name
	return name
}

// length writes or reads the length of a list whose items take at least size
// bytes each.
func (c *coder) length(n, size int) int {
	count := int64(n)
	if c.count(&count); c.reading && count > int64(c.in.Len()/size) {
		c.fail(ErrMalformed)
		return 0
	}
	return int(count)
}

// list codes a length and that many items. Reading appends to items.
func list[T int64 | Position | Document](c *coder, items *[]T, size int, item func(*coder, *T)) {
	n := c.length(len(*items), size)
	for i := 0; i < n && c.err == nil; i++ {
		if c.reading {
			var zero T
			*items = append(*items, zero)
			item(c, &(*items)[len(*items)-1])
		} else {
			item(c, &(*items)[i])
		}
	}
}
