// Package store holds the counters of every key that any member spends on.
//
// It guarantees that no count is lost or doubled while it is inside its window: an entry
// that counts anything is never evicted, and a merge may be repeated or reordered. It gives
// verdicts on the counts that it has, and knows nothing of peers or of waiting.
//
// Keys lie in shards with a plain lock each, and shards that are held together are locked
// by rising index. Every method is safe for concurrent use. One that takes an [Entry] needs
// its shard locked, unless it says otherwise. Now is the driver's monotonic clock, in
// nanoseconds.
package store

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Key identifies a counter, given its limit's slices.
type Key = wire.Key

// ID names a replica across the cluster. It is new at every start, and at least wire.FirstID.
type ID = uint64

// Config is what a store needs. Only Retired may be left out.
type Config struct {
	ID      ID
	MaxKeys int
	// Seed scatters the keys. It must be secret, since a client can try digests until
	// some share their bits.
	Seed [2]uint64
	// Zone finds a time zone by name.
	Zone func(name string) (*time.Location, error)
	// Retired returns the counter that a register has put out of use, if there is one.
	Retired func(clock int64, register Key, value int64) (counter Key, found bool)
}

// Store is one replica's counters.
type Store struct {
	shards [shardCount]shard // first, so that each begins a cache line
	cfg    Config
	keys   atomic.Int64
	queued [queues]shardSet // the shards that have something in each queue

	clock  clock
	epochs epochs
	limits limits
	names  names
	extra  extra
	marks  marks
	sweeps sweeps
	stats  counters
}

// New returns an empty store. Wall is the wall clock, in Unix nanoseconds.
func New(cfg Config, now, wall int64) *Store {
	s := &Store{cfg: cfg}
	for i := range s.shards {
		s.shards[i].store = s
		s.shards[i].number = uint8(i)
	}
	s.clock.offset.Store(wall - now)
	s.epochs.present.Store(1)
	s.names.init(cfg.ID)
	s.marks.init()
	return s
}

func (s *Store) hash(key *Key) uint64 {
	low := binary.LittleEndian.Uint64(key[:8]) ^ s.cfg.Seed[0]
	high := binary.LittleEndian.Uint64(key[8:]) ^ s.cfg.Seed[1]
	upper, lower := bits.Mul64(low, high)
	return upper ^ lower
}

func (s *Store) shardOf(hash uint64) *shard { return &s.shards[hash>>56] }

// lock locks the shard of a key, and returns it with the key's hash.
func (s *Store) lock(key *Key) (*shard, uint64) {
	hash := s.hash(key)
	sh := s.shardOf(hash)
	sh.Lock()
	return sh, hash
}

// Open locks and returns the entry of a key, which it adds if need be. If the table
// has no room it returns nil, and there is nothing to Release.
func (s *Store) Open(key *Key, l *Limit) *Entry {
	sh, hash := s.lock(key)
	en := sh.open(hash, key, l)
	if en == nil {
		sh.Unlock()
	}
	return en
}

// Acquire locks an entry that is pinned.
func (s *Store) Acquire(en *Entry) { s.shards[en.shard].Lock() }

// Release unlocks an entry, and frees it if it is idle.
func (s *Store) Release(en *Entry) {
	sh := &s.shards[en.shard]
	sh.removeIfIdle(en)
	sh.Unlock()
}

// hasRoom says whether a limit may have one more key. One whose keys can be made
// up stops at four times the room that is still free. So a flood under one limit
// leaves a fifth of the table, for other limits and for known clients.
func (s *Store) hasRoom(l *Limit) bool {
	capacity := int64(s.cfg.MaxKeys)
	free := capacity - s.keys.Load()
	if l.Shape.Known {
		return free > 0
	}
	return free > capacity/20 && l.keys.Load()/4 < free
}

// overflowKey returns the coarse counter that stands in for a key that has no
// room. Many keys share each.
func (s *Store) overflowKey(l *Limit, key *Key) (coarse Key) {
	counters := uint64(max(64, s.cfg.MaxKeys/64))
	binary.LittleEndian.PutUint64(coarse[:8], l.Shape.Group)
	binary.LittleEndian.PutUint64(coarse[8:], s.hash(key)%counters)
	return coarse
}

// scan visits every entry, a page at a time.
func (s *Store) scan(visit func(*Entry)) {
	for i := range s.shards {
		s.shards[i].scan(visit)
	}
}
