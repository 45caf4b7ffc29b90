package ops

import (
	"sync"
	"time"
)

// These are for each shard. In all there are 57,344 rows for known clients, 20,480 for
// other clients, which last 80 minutes or more, and 16,384 for the excess.
const (
	shards = 16

	knownRows, strangerRows, excessRows = 3584, 1280, 1024
	knownRation, strangerRation         = 6, 16
	// No minute may take more than a part of the known clients' ring.
	knownRowsAMinute = knownRows / 4
)

// record has the requests that a replica has lately refused, summed by minute. It is safe for
// concurrent use. The zero value is empty, and grows to a fixed most size as it is used.
//
// Rows lie in three rings, each of which overwrites its oldest. Known clients have one,
// and strangers another. Both are rationed by the minute, so that what is in them lasts:
// the first for each client, the second for all together. Whatever exceeds a ration goes
// to the third, until that is full of one minute, and is then dropped. So a flood costs
// little, and takes the place only of other excess.
type record struct{ shards [shards]shard }

type row struct {
	refusal
	hash          uint64
	minute, count uint32
}

type shard struct {
	mu     sync.Mutex
	minute uint32 // the latest, since the epoch
	lost   loss

	rings [rings]ring

	// These are of the latest minute: where its rows are, and how many each known sender has.
	places map[uint64]place
	taken  map[tag]uint8
	// seen has a bit set for each hash in places. It fits the processor's cache, as places
	// does not, and so spares a flood the search.
	seen [256]uint64
}

const (
	knownRing = iota
	strangerRing
	excessRing
	rings
)

type ring struct {
	rows []row
	next int
	// fresh is how many of the rows are of the latest minute.
	fresh int
}

type place struct{ ring, row uint16 }

// loss is the last minute of which some row has been dropped, or 0.
type loss struct{ Known, Strangers uint32 }

func (l *loss) note(known bool, minute uint32) {
	if known {
		l.Known = max(l.Known, minute)
	} else {
		l.Strangers = max(l.Strangers, minute)
	}
}

// minuteOf returns the minute of a time in Unix nanoseconds, which is never 0.
func minuteOf(clock int64) uint32 { return uint32(max(1, clock/int64(time.Minute))) }

// add counts a refusal, and calls whole if it needs a new row for it.
func (rec *record) add(minute uint32, b brief, whole func() refusal) {
	s := &rec.shards[b.hash%shards]
	s.mu.Lock()
	defer s.mu.Unlock()
	if minute > s.minute {
		s.beginMinute(minute)
	}
	if r := s.current(b.hash); r != nil {
		r.count++
		return
	}
	switch {
	case b.known && s.rings[knownRing].fresh < knownRowsAMinute && s.taken[b.sender] < knownRation:
		s.taken[b.sender]++
		s.push(knownRing, knownRows, b.hash, whole)
	case !b.known && s.rings[strangerRing].fresh < strangerRation:
		s.push(strangerRing, strangerRows, b.hash, whole)
	case s.rings[excessRing].fresh < excessRows:
		s.push(excessRing, excessRows, b.hash, whole)
	default:
		s.lost.note(b.known, s.minute)
	}
}

func (s *shard) bitOf(hash uint64) (word *uint64, bit uint64) {
	return &s.seen[hash>>56], 1 << (hash >> 50 % 64)
}

// current returns a refusal's row of the latest minute, or nil.
func (s *shard) current(hash uint64) *row {
	if word, bit := s.bitOf(hash); *word&bit == 0 {
		return nil
	}
	if p, ok := s.places[hash]; ok {
		return &s.rings[p.ring].rows[p.row]
	}
	return nil
}

func (s *shard) beginMinute(minute uint32) {
	clear(s.seen[:])
	s.minute = minute
	s.places = make(map[uint64]place)
	s.taken = make(map[tag]uint8)
	for i := range s.rings {
		s.rings[i].fresh = 0
	}
}

// push writes a row over a ring's oldest, which is never of the latest minute.
func (s *shard) push(number uint16, size int, hash uint64, whole func() refusal) {
	g := &s.rings[number]
	if g.next == size {
		g.next = 0
	}
	if g.next == len(g.rows) {
		g.grow(size)
	}
	old := &g.rows[g.next]
	s.lost.note(old.Known, old.minute)
	*old = row{refusal: whole(), hash: hash, minute: s.minute, count: 1}
	s.places[hash] = place{number, uint16(g.next)}
	word, bit := s.bitOf(hash)
	*word |= bit
	g.next++
	g.fresh++
}

// grow doubles the ring. Append would go past its size.
func (g *ring) grow(size int) {
	rows := make([]row, min(size, max(4, 2*len(g.rows))))
	copy(rows, g.rows)
	g.rows = rows
}
