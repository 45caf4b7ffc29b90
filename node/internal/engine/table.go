package engine

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/bucket"
)

const shardCount = 256

// entry is one key under one slicing. Its shard's lock guards it. It is never
// evicted while it counts anything: its own slot would restart at zero, and the
// peers' max would swallow the new charges.
type entry struct {
	key   Key
	limit *Limit // the last one it was checked or merged under; nil if vacant
	state bucket.State
	hot   *hot
	spent unconfirmed
	flags flags
	// rumour counts down the sweeps during which the entry may hold cells that
	// the stream would not repair if their owner died.
	rumour uint8
}

type flags uint8

const (
	flagDirty    flags = 1 << iota // in its shard's dirty list
	flagLeased                     // in its shard's lease list
	flagOver                       // refused lately, and still mostly used
	flagPushed                     // peers were told of it ahead of the stream
	flagLocal                      // an overflow counter, never replicated
	flagSiblings                   // the key has an entry under other slices too
	flagInherit                    // a sibling has changed
)

func (en *entry) has(f flags) bool { return en.flags&f != 0 }

// table holds every key that any member spends on.
type table struct {
	shards        [shardCount]shard
	seed          [2]uint64
	capacity      int64
	keys          atomic.Int64
	dirty, leased shardSet
}

func (t *table) init(capacity int, r *rand.Rand) {
	t.capacity = int64(capacity)
	t.seed = [2]uint64{r.Uint64(), r.Uint64()}
	for i := range t.shards {
		t.shards[i].table, t.shards[i].number = t, i
	}
}

// hash is seeded, since a client can try digests until some share their bits.
func (t *table) hash(key *Key) uint64 {
	hi, lo := bits.Mul64(binary.LittleEndian.Uint64(key[:8])^t.seed[0], binary.LittleEndian.Uint64(key[8:])^t.seed[1])
	return hi ^ lo
}

func (t *table) shard(hash uint64) *shard { return &t.shards[hash>>56] }

// lock locks the shard of a key, and returns it with the key's hash.
func (t *table) lock(key *Key) (*shard, uint64) {
	hash := t.hash(key)
	sh := t.shard(hash)
	sh.mu.Lock()
	return sh, hash
}

// hasRoom says whether a limit may have one more key. One whose keys can be made
// up stops at four times the room that is still free. So a flood under one limit
// leaves a fifth of the table, for other limits and for known clients.
func (t *table) hasRoom(l *Limit) bool {
	free := t.capacity - t.keys.Load()
	return free > 0 && (l.shape.Known || l.keys.Load()/4 < free && free > t.capacity/20)
}

// overflowKey returns the coarse counter that stands in for a key that has no
// room. Many keys share each.
func (t *table) overflowKey(l *Limit, key *Key) (coarse Key) {
	binary.LittleEndian.PutUint64(coarse[:8], l.shape.Group)
	binary.LittleEndian.PutUint64(coarse[8:], t.hash(key)%uint64(max(64, t.capacity/64)))
	return coarse
}

// shardSet is a set of shards that needs no lock.
type shardSet [shardCount / 64]atomic.Uint64

func (s *shardSet) add(shard int) { s[shard/64].Or(1 << (shard % 64)) }

func (s *shardSet) any() bool {
	for i := range s {
		if s[i].Load() != 0 {
			return true
		}
	}
	return false
}

// take empties the set, and visits the shards that were in it.
func (s *shardSet) take(visit func(shard int)) {
	for i := range s {
		for word := s[i].Swap(0); word != 0; word &= word - 1 {
			visit(i*64 + bits.TrailingZeros64(word))
		}
	}
}

// scan visits every entry, under its lock.
func (t *table) scan(visit func(*entry)) {
	for i := range t.shards {
		t.shards[i].scan(func(_ int, en *entry) { visit(en) })
	}
}
