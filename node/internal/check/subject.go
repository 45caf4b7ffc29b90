package check

import (
	"crypto/sha256"
	"encoding/binary"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Kind is a way of naming a client. Each has its own counters, so that no token
// can pass for an address. The values are part of every key, and never change.
type Kind uint8

// The kinds.
const (
	KindGlobal Kind = iota
	KindClient
	KindToken
	KindAddress
	KindValue // of a header or the like, or of a whole list
	kinds
)

// KindOf returns the kind of subject that a dimension asks for.
func KindOf(dim compiled.Dimension) Kind {
	switch dim.Kind {
	case compiled.DimensionGlobal:
		return KindGlobal
	case compiled.DimensionClient:
		return KindClient
	case compiled.DimensionToken:
		return KindToken
	case compiled.DimensionIP:
		return KindAddress
	default:
		return KindValue
	}
}

// Subject is whom a limit counts. It holds no text, so it may be stored and sent. The zero
// value is everyone.
type Subject struct {
	Digest store.Key // the first half of a SHA-256
	Kind   Kind
}

// SubjectOf returns the subject that some text names.
func SubjectOf(kind Kind, text string) Subject { return subjectOf(kind, new(policy.DigestToken(text))) }

func subjectOf(kind Kind, digest *policy.TokenDigest) (s Subject) {
	s.set(kind, digest)
	return s
}

// set copies by words, as the digest was written. A wider load would stall the processor
// until those writes had reached its cache.
func (s *Subject) set(kind Kind, digest *policy.TokenDigest) {
	le := binary.LittleEndian
	le.PutUint64(s.Digest[:8], le.Uint64(digest[:8]))
	le.PutUint64(s.Digest[8:], le.Uint64(digest[8:]))
	s.Kind = kind
}

// Valid reports whether a subject from a peer is of a kind that this release knows.
func (s *Subject) Valid() bool { return s.Kind < kinds }

// Counter is one subject's place under one limit.
type Counter struct {
	Limit *Limit
	Subject
	// Known says that a stranger cannot make the subject up, so that it may use the room in
	// the table that is kept from strangers.
	Known bool
	// generation counts the subject's bans, each of which starts its count afresh.
	generation uint16

	// Name and Addr are what the limit's first dimension has counted, if that is a client's
	// name or an address. They are for operators. Anything else may be a secret.
	Name string
	Addr netip.Addr
}

// Key returns the key under which the counter is charged.
func (c *Counter) Key() (key store.Key) {
	c.keyInto(&key)
	return key
}

// keyInto is Key without the copies, which a check would notice.
func (c *Counter) keyInto(key *store.Key) {
	xorInto(key, &c.Digest, &c.Limit.salts[c.Kind])
	if c.generation != 0 {
		*key = beside(*key, c.generation)
	}
}

// BaseKey is Key for a subject that has had no ban. It never changes.
func (c *Counter) BaseKey() store.Key { return xor(c.Digest, c.Limit.salts[c.Kind]) }

// These lie beside a counter's base key. Below them are its generations.
const (
	banOffset       = 1 << generationBits
	changeOffset    = 2 << generationBits
	resetOffset     = 3 << generationBits
	estimatesOffset = 4 << generationBits
)

// beside returns the key at an offset from another. A key is a digest, so no client's lies near.
func beside(key store.Key, offset uint16) store.Key {
	key[0] ^= byte(offset)
	key[1] ^= byte(offset >> 8)
	return key
}

// The labels of derived keys. Members must agree on them, so they never change.
const (
	labelLine     = 'l'
	labelPace     = 'p'
	labelRecent   = 'n'
	labelReserved = 'r'
	labelSide     = 's'
	labelWhole    = 'w'
	LabelNotice   = 'm'
	LabelTurn     = 't'
)

// Derived returns a further key that belongs to one, for a purpose that label tells from all others.
func Derived(key store.Key, label ...byte) store.Key {
	var buf [32]byte
	sum := sha256.Sum256(append(append(buf[:0], key[:]...), label...))
	return store.Key(sum[:])
}

func xor(a, b store.Key) store.Key {
	xorInto(&a, &a, &b)
	return a
}

func xorInto(dst, a, b *store.Key) {
	le := binary.LittleEndian
	le.PutUint64(dst[:8], le.Uint64(a[:8])^le.Uint64(b[:8]))
	le.PutUint64(dst[8:], le.Uint64(a[8:])^le.Uint64(b[8:]))
}
