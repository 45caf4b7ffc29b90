// Package refusals is one replica's record of the requests that it has lately refused,
// summed by minute. It has a fixed most size, whatever comes, and holds no client's text.
//
// Rows lie in three rings, each of which overwrites its oldest. Known clients have one,
// and strangers another. Both are rationed by the minute, so that what is in them lasts:
// the first for each client, the second for all together. Whatever exceeds a ration goes
// to the third. So a flood overwrites only itself, and others' excess.
package refusals

import (
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
)

// These are for each shard. In all there are 57,344 rows for known clients, 20,480 for
// other clients, which last 80 minutes or more, and 16,384 for the excess.
const (
	shards = 16

	knownRows, strangerRows, excessRows = 3584, 1280, 1024
	knownRation, strangerRation         = 6, 16

	excessIndex = 256
)

// Record is safe for concurrent use. The zero value is empty, and grows as it is used.
type Record struct{ shards [shards]shard }

type row struct {
	decide.Refusal
	hash          uint64
	minute, count uint32
}

type shard struct {
	mu     sync.Mutex
	minute uint32 // the latest, since the epoch
	lost   Lost

	known, strangers, excess ring

	// The rest finds this minute's rows, and rations them.
	knownAt     map[uint64]int
	knownTaken  map[decide.Tag]int
	strangersAt []place
	// excessAt may lose a row, which then goes on in another.
	excessAt [excessIndex]place
}

type place struct {
	hash uint64
	at   int
}

// Lost is the last minute of which some row has been dropped, or 0.
type Lost struct{ Known, Strangers uint32 }

func (l *Lost) note(known bool, minute uint32) {
	if known {
		l.Known = max(l.Known, minute)
	} else {
		l.Strangers = max(l.Strangers, minute)
	}
}

func (l *Lost) merge(other Lost) {
	l.note(true, other.Known)
	l.note(false, other.Strangers)
}

// MinuteOf returns the minute of a time in Unix nanoseconds.
func MinuteOf(clock int64) uint32 { return uint32(max(0, clock) / int64(time.Minute)) }

// Add counts a refusal. Equal refusals have the same hash.
func (rec *Record) Add(minute uint32, hash uint64, r *decide.Refusal) {
	s := &rec.shards[hash%shards]
	s.mu.Lock()
	if minute > s.minute {
		s.beginMinute(minute)
	}
	var found *row
	if r.Known {
		found = s.knownRow(hash, r)
	} else {
		found = s.strangerRow(hash, r)
	}
	if found == nil {
		found = s.excessRow(hash, r)
	}
	found.count++
	s.mu.Unlock()
}

func (s *shard) beginMinute(minute uint32) {
	s.minute, s.knownAt, s.knownTaken, s.strangersAt = minute, nil, nil, s.strangersAt[:0]
}

// knownRow returns nil if the sender has had its ration.
func (s *shard) knownRow(hash uint64, r *decide.Refusal) *row {
	if at, ok := s.knownAt[hash]; ok {
		return &s.known.rows[at]
	}
	// No minute may take more than a part of the ring, or it would overwrite its own rows.
	if s.knownTaken[r.Tags.Sender] == knownRation || len(s.knownAt) == knownRows/4 {
		return nil
	}
	if s.knownAt == nil {
		s.knownAt, s.knownTaken = make(map[uint64]int), make(map[decide.Tag]int)
	}
	at := s.push(&s.known, knownRows, hash, r)
	s.knownAt[hash] = at
	s.knownTaken[r.Tags.Sender]++
	return &s.known.rows[at]
}

// strangerRow returns nil if strangers have had their ration.
func (s *shard) strangerRow(hash uint64, r *decide.Refusal) *row {
	for _, p := range s.strangersAt {
		if p.hash == hash {
			return &s.strangers.rows[p.at]
		}
	}
	if len(s.strangersAt) == strangerRation {
		return nil
	}
	at := s.push(&s.strangers, strangerRows, hash, r)
	s.strangersAt = append(s.strangersAt, place{hash, at})
	return &s.strangers.rows[at]
}

func (s *shard) excessRow(hash uint64, r *decide.Refusal) *row {
	p := &s.excessAt[hash/shards%excessIndex]
	if p.hash == hash && p.at < len(s.excess.rows) {
		if found := &s.excess.rows[p.at]; found.hash == hash && found.minute == s.minute {
			return found
		}
	}
	*p = place{hash, s.push(&s.excess, excessRows, hash, r)}
	return &s.excess.rows[p.at]
}

type ring struct {
	rows []row
	next int
}

// push writes a row with a count of 0 over a ring's oldest, and returns where.
func (s *shard) push(g *ring, size int, hash uint64, r *decide.Refusal) (at int) {
	if g.next == size {
		g.next = 0
	}
	if g.next == len(g.rows) {
		g.grow(size)
	}
	at = g.next
	g.next++
	old := &g.rows[at]
	s.lost.note(old.Known, old.minute)
	old.Refusal, old.hash, old.minute, old.count = *r, hash, s.minute, 0
	return at
}

// grow doubles the ring. Append would go past its size.
func (g *ring) grow(size int) {
	rows := make([]row, min(size, max(4, 2*len(g.rows))))
	copy(rows, g.rows)
	g.rows = rows
}
