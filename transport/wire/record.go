package wire

// Key is a digest of a limit's name and a client's key.
type Key [16]byte

// Shape is the rule under which a key is counted. It travels with the counts,
// so that a node can keep and expire a key without knowing its policy or plan.
type Shape struct {
	// Group is a hash of the limit's name, by which the key table is shared out.
	Group uint64
	// Algorithm is a bucket.Algorithm, and Window is in milliseconds.
	Algorithm, Amount, Window, Burst int64
	CalendarMonth                    bool
	Zone                             string
	// Known is set for keys that a stranger cannot make up.
	Known  bool
	Strict bool
	// Anchor is a bucket.Rule's, and Label says where the rule came from. They lie in the last
	// field of the shape's first record.
	Anchor, Label int64
}

// FirstID is the lowest replica ID. Those below name the derived columns of
// package crdt.
const FirstID = 16

// Cell is the absolute count of one replica's charges or refunds in one slice.
type Cell struct {
	Slice   int64
	Replica uint64
	Refunds bool
	Count   int64
}

// Record is what a payload says about one key.
type Record struct {
	Key   Key
	Shape *Shape
	Cells []Cell
	// These are the key's bucket.Checkpoint, if Through is not 0.
	Through, Carry, Part int64
	// Reset says that the usage behind the checkpoint is forgiven.
	Reset bool
	// Ahead, in a Chunk, says that the record may have cells that no batch has carried.
	Ahead bool
	// Outdated, in a Chunk, says that the key has since been charged under another shape.
	Outdated bool
	// Statement and Ruling are for the payload of Admit.
	Statement *Statement
	Ruling    *Ruling
	// Finished, if set, makes this a record of finished receipts and not of counts. It is a
	// bitmap in Roaring's portable format, and when decoded points into the input.
	Finished []byte
}

// A record begins with one integer: the index of its shape, then these bits.
// With none set, it is one cell of the origin's charges, as nearly all are.
const (
	hasCells = 1 << iota
	hasMore
	formBits = iota
)

// The bits that follow hasMore. The parts from hasStatement on lie in one last field
// of bytes, in the order of their bits, so that a reader can skip those that a later
// release has added.
const (
	hasCheckpoint = 1 << iota
	hasReset
	hasAhead
	hasStatement
	hasRuling
	hasAnchor
	hasFinished
	hasLabel
	hasPart
	hasOutdated
	moreEnd
)

// maxShapes bounds the shapes of one payload.
const maxShapes = 1024

// tables holds what a payload spells out once and then refers to by index. An
// index one past the end is followed by its definition. Replica 0 is the origin.
type tables struct {
	shapes   []*Shape
	bases    []int64 // a shape's slices are written as distances from its base
	replicas []uint64
}

func (t *tables) reset(origin uint64) {
	t.shapes, t.bases, t.replicas = t.shapes[:0], t.bases[:0], append(t.replicas[:0], origin)
}

func (t *tables) define(shape *Shape, base int64) {
	t.shapes, t.bases = append(t.shapes, shape), append(t.bases, base)
}

func (c *coder) shape(s *Shape) {
	c.id(&s.Group)
	c.count(&s.Algorithm, &s.Amount, &s.Window, &s.Burst)
	c.flag(&s.CalendarMonth)
	c.name(&s.Zone)
	c.flag(&s.Known)
	c.flag(&s.Strict)
}

func (c *coder) key(k *Key) {
	b := k[:]
	c.bytes(&b)
	c.require(len(b) == len(k))
	if c.reading {
		copy(k[:], b)
	}
}

// more codes the optional parts that come before a record's last field, and returns its bits.
func (c *coder) more(r *Record, bits int64) int64 {
	c.count(&bits)
	if bits&hasCheckpoint != 0 {
		c.count(&r.Through, &r.Carry)
	}
	if bits&hasAhead != 0 {
		c.ahead(&r.Ahead)
	}
	return bits
}

// ahead codes that mark. It is the third of four counts, after which comes a list of
// pairs. Nothing else there has a meaning.
func (c *coder) ahead(ahead *bool) {
	var unused int64
	mark := int64(1)
	c.count(&unused, &unused, &mark, &unused)
	for range c.length(0, 2) {
		c.count(&unused, &unused)
	}
	if c.reading {
		*ahead = mark > 0
	}
}

// later codes the parts in a record's last field.
func (c *coder) later(r *Record, bits int64) {
	if r.Statement != nil {
		c.statement(r.Statement)
	}
	if r.Ruling != nil {
		c.ruling(r.Ruling)
	}
	if bits&hasAnchor != 0 {
		c.count(&r.Shape.Anchor)
	}
	if bits&hasFinished != 0 {
		c.bytes(&r.Finished)
	}
	if bits&hasLabel != 0 {
		c.count(&r.Shape.Label)
	}
	if bits&hasPart != 0 {
		c.count(&r.Part)
	}
}
