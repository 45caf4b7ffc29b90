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
	// Anchor is a bucket.Rule's. It lies in the last field of the shape's first record.
	Anchor int64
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
	// Through and Carry are the key's checkpoint, if Through is not 0.
	Through, Carry int64
	// Reset says that the usage behind the checkpoint is forgiven.
	Reset bool
	// Report is set in the payloads of Ask, Answer and Tell.
	Report Report
	// Statement is set in the payload of ToHome, and Ruling in that of FromHome.
	Statement *Statement
	Ruling    *Ruling
}

// Report is what a node of protocol 0 says of a key, for peers that decide on it.
type Report struct {
	// Spent is what the node has charged from the slice From onward. Omitted is
	// the part of that for which the record had no room. In a Chunk, an Omitted of 1
	// marks a record whose cells the origin had not yet sent in a batch.
	From, Spent, Omitted int64
	// Claims is the demand that waits at the node.
	Claims []Claim
	// Seen, in an answer, is all that the node knows to come before the round.
	Seen int64
}

// Claim is the demand of one round on one key. The lower Stamp is served first.
type Claim struct{ Stamp, Amount int64 }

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
	hasReport
	hasStatement
	hasRuling
	hasAnchor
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

// more codes the optional parts of a record that every release knows, and returns
// its bits. Reading appends to claims.
func (c *coder) more(r *Record, bits int64, claims *[]Claim) int64 {
	c.count(&bits)
	r.Reset = bits&hasReset != 0
	if bits&hasCheckpoint != 0 {
		c.count(&r.Through, &r.Carry)
	}
	if bits&hasReport != 0 {
		c.count(&r.Report.From, &r.Report.Spent, &r.Report.Omitted, &r.Report.Seen)
		list(c, claims, 2, func(c *coder, cl *Claim) { c.count(&cl.Stamp, &cl.Amount) })
	}
	return bits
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
}
