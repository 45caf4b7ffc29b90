// Package wire is the format of what nodes send each other and keep in
// snapshots: a run of msgpack values, read field by field.
//
// A message begins with its version, and a reader refuses one it does not
// know. It ignores bytes after the last field it knows, so a release can add
// fields at the end, and kinds, without a new version.
//
// Decoding checks every length against the bytes left, so memory is bounded by
// a constant times the input, and it allocates nothing once its buffers are warm.
// The package does no I/O.
package wire

import (
	"errors"
	"fmt"
)

// Version is the format that this release writes.
const Version = 1

const (
	// MaxPacket is the largest message that is sent as one datagram. It is transport.MaxPacket.
	MaxPacket = 1136
	// maxSmall is the largest message that is read, unless its kind is large. Version 1
	// allows more than MaxPacket, and a batch is passed on whole.
	maxSmall = 1280
	// MaxPayload is the largest Payload with which a message fits MaxPacket.
	MaxPayload = MaxPacket - 72
	// MaxMessage is the largest message of all.
	MaxMessage = 8 << 20
	// MaxName is the longest zone, note or document name.
	MaxName = 255
)

// The reasons that a message is refused.
var (
	ErrMalformed = errors.New("malformed message")
	ErrOversized = errors.New("oversized message")
	ErrNewer     = errors.New("message from a newer release")
)

// Kind says what a message is for, and so which of its fields travel.
type Kind uint8

const (
	// Sync goes to each peer every sync interval. It has Head, Ack and WantAck,
	// and, if Seq is not 0, that batch of the sender's changes as Payload.
	Sync Kind = iota + 1
	// Want asks for the batches Seqs of Origin.
	Want
	// Repair answers Want with Origin's batch Seq as Payload. An empty Payload
	// says that the batch has been merged and is no longer kept.
	Repair
	// Vector tells how far the sender has got with each origin, in Positions.
	Vector
	// Ping asks for a Pong. Both have Vitals, and the Pong has Echo.
	Ping
	// Pong answers a Ping.
	Pong
	// Pull asks for the Chunk at Cursor of the transfer Stamp.
	Pull
	// Chunk has the keys from Cursor to Next as Payload. Next is 0 in the last.
	// The first also has Positions, Documents, Expected and Vitals.Clock.
	Chunk
	_ // a kind that has been retired keeps its number, and is ignored
	_
	// Tell has counts in Payload ahead of the next Sync, and needs no reply.
	Tell
	// Publish has Documents.
	Publish
	// Leave says that the sender is stopping, and that Head is its last batch.
	Leave
	// Release answers Leave once every batch has arrived.
	Release
	_
	_
	// Collect asks for the receiver's own counts of Key, under every rule.
	Collect
	// Collected has those counts as Payload, and the Stamp of the Collect.
	Collected
	// Call puts the question Body, on a Topic. Its Stamp is random.
	Call
	// Reply has the Stamp and Topic of a Call, and the answer as Body unless Declined.
	Reply
	// Relay is a Sync whose batch the receiver passes on to the rest of its zone.
	Relay
	// Relayed does that. It has Origin's batch Seq as Payload.
	Relayed
	// Admit has records with a Statement or a Ruling as Payload. Echo is set if it
	// answers a message at once.
	Admit

	lastKind = Admit
)

// Protocol is the [Vitals.Protocol] of this release.
const Protocol = 1

// Message is any message. See Kind for the fields that each uses.
type Message struct {
	Kind Kind
	From uint64
	// Sent is the sender's monotonic clock, and differs in each of its messages.
	Sent int64
	// Echo is the Sent of the message that this one answers.
	Echo int64

	// Head is the sender's last batch. Ack is the receiver's last batch that the
	// sender had, with none missing, before it closed Head.
	Head, Ack int64
	WantAck   bool

	Origin uint64
	Seq    int64
	Seqs   []int64

	Stamp        int64
	Cursor, Next int64
	Expected     int64
	Key          Key

	Topic    Topic
	Declined bool
	// Body, when decoded, points into the input.
	Body []byte

	Vitals    Vitals
	Positions []Position
	Documents []Document
	// Payload is a run of records. When decoded it points into the input.
	Payload []byte
}

// Vitals is what a node tells of itself.
type Vitals struct {
	// Clock is the time by which the node slices, in Unix nanoseconds, and Drift
	// is how far its wall clock is ahead of that.
	Clock, Drift int64
	// Uptime is in seconds.
	Uptime int64
	Ready  bool
	// Documents is a digest of the documents it holds.
	Documents uint64
	// Note is a short text for operators.
	Note string
	// Protocol is the generation of the node's stream.
	Protocol int64
	// Zone is the node's availability zone, if it has been given one.
	Zone string
	// Head, in a Pong, is the node's last batch.
	Head int64
}

// Position says that all of an origin's batches up to Seq have been merged.
// Active is when the origin last sent one, in Unix seconds.
type Position struct {
	Origin      uint64
	Seq, Active int64
}

// Document is a named value that every node keeps. The highest Stamp wins, then
// the highest Author. Stamp and Expires are Unix nanoseconds; an Expires of 0
// is never.
type Document struct {
	Name           string
	Value          []byte
	Stamp, Expires int64
	Author         uint64
}

// Codec encodes and decodes messages. The zero value is ready. It is not safe
// for concurrent use.
type Codec struct{ c coder }

// Append appends the encoding of m to dst.
func (c *Codec) Append(dst []byte, m *Message) []byte {
	c.c.startWriting(dst)
	c.c.message(m)
	return c.c.out.bytes
}

// Decode reads data into m, whose slices it reuses.
func (c *Codec) Decode(m *Message, data []byte) error {
	if len(data) > MaxMessage {
		return ErrOversized
	}
	*m = Message{Seqs: m.Seqs[:0], Positions: m.Positions[:0], Documents: m.Documents[:0]}
	c.c.startReading(data)
	c.c.message(m)
	if c.c.err == nil && len(data) > maxSmall && !m.Kind.large() {
		return ErrOversized
	}
	return c.c.err
}

// large reports whether a message of this kind may exceed maxSmall.
func (k Kind) large() bool { return k == Chunk || k == Publish || k == Call || k == Reply }

// message lists the fields of each kind, once for both directions.
func (c *coder) message(m *Message) {
	version, kind := int64(Version), int64(m.Kind)
	if c.count(&version); version > Version {
		c.fail(fmt.Errorf("%w: version %d", ErrNewer, version))
	}
	c.count(&kind)
	if kind > int64(lastKind) {
		c.fail(fmt.Errorf("%w: kind %d", ErrNewer, kind))
	}
	c.require(version > 0 && kind > 0)
	m.Kind = Kind(kind)
	c.id(&m.From)
	c.count(&m.Sent)
	switch m.Kind {
	case Sync, Relay:
		c.count(&m.Head, &m.Ack, &m.Seq)
		c.flag(&m.WantAck)
		c.bytes(&m.Payload)
	case Want:
		c.id(&m.Origin)
		list(c, &m.Seqs, 1, func(c *coder, seq *int64) { c.count(seq) })
	case Repair, Relayed:
		c.id(&m.Origin)
		c.count(&m.Seq)
		c.bytes(&m.Payload)
	case Vector:
		list(c, &m.Positions, 3, (*coder).position)
	case Ping, Pong:
		c.count(&m.Echo)
		c.vitals(&m.Vitals)
	case Pull:
		c.count(&m.Stamp, &m.Cursor)
	case Chunk:
		c.count(&m.Stamp, &m.Cursor, &m.Next, &m.Expected, &m.Vitals.Clock)
		list(c, &m.Positions, 3, (*coder).position)
		list(c, &m.Documents, 5, (*coder).document)
		c.bytes(&m.Payload)
	case Collect:
		c.count(&m.Stamp)
		c.key(&m.Key)
	case Tell, Collected, Admit:
		c.count(&m.Stamp, &m.Echo)
		c.bytes(&m.Payload)
	case Publish:
		list(c, &m.Documents, 5, (*coder).document)
	case Leave, Release:
		c.count(&m.Head)
	case Call, Reply:
		c.call(m)
	}
}

func (c *coder) position(p *Position) {
	c.id(&p.Origin)
	c.count(&p.Seq, &p.Active)
}

func (c *coder) vitals(v *Vitals) {
	c.count(&v.Clock, &v.Uptime)
	c.signed(&v.Drift)
	c.flag(&v.Ready)
	c.id(&v.Documents)
	c.name(&v.Note)
	if c.optional(v.Protocol != 0 || v.Zone != "" || v.Head != 0) {
		c.count(&v.Protocol)
	}
	if c.optional(v.Zone != "" || v.Head != 0) {
		c.name(&v.Zone)
	}
	if c.optional(v.Head != 0) {
		c.flag(new(bool)) // a field that has been retired keeps its place
	}
	if c.optional(v.Head != 0) {
		c.count(&v.Head)
	}
}

func (c *coder) document(d *Document) {
	c.name(&d.Name)
	c.bytes(&d.Value)
	c.count(&d.Stamp, &d.Expires)
	c.id(&d.Author)
}
