// Package table holds every key that any member spends on, in shards with a lock
// each. It keeps the lists of what has changed, and decides nothing.
//
// Nothing allocates under a shard's lock: an allocation may be made to help the garbage
// collector, and the checks of every key in the shard would wait. Work that may allocate
// borrows its entries instead, and lets the shard go (loan.go).
//
// Shards that are held together are locked by rising index, as [Locks] does.
package table

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Shards is how many shards a table has.
const Shards = 256

// Key identifies a counter, given its limit's slices.
type Key = wire.Key

// Limit is a rule as the table holds it. It never changes.
type Limit struct {
	*bucket.Meter
	Shape wire.Shape
	// Keys counts the entries under the limit's name. Limits of one name share it.
	Keys *atomic.Int64
}

// Table is the entries, by key. Init makes it ready.
type Table struct {
	shards   [Shards]Shard
	seed     [2]uint64
	capacity int64
	keys     atomic.Int64
	queued   [queues]shardSet // the shards that have something in each queue
	emptied  [queues][]change // the memory of the last that was taken
}

// Init sets how many entries the table may hold. The seed must be secret.
func (t *Table) Init(capacity int, seed [2]uint64) {
	t.capacity, t.seed = int64(capacity), seed
	for i := range t.shards {
		sh := &t.shards[i]
		sh.table, sh.number, sh.returned.L = t, uint8(i), &sh.mutex
		sh.line = make(chan struct{}, 1)
	}
}

// Len returns how many entries there are.
func (t *Table) Len() int64 { return t.keys.Load() }

// Hash is seeded, since a client can try digests until some share their bits.
func (t *Table) Hash(key *Key) uint64 {
	hi, lo := bits.Mul64(binary.LittleEndian.Uint64(key[:8])^t.seed[0], binary.LittleEndian.Uint64(key[8:])^t.seed[1])
	return hi ^ lo
}

// Shard returns the shard of a hash.
func (t *Table) Shard(hash uint64) *Shard { return &t.shards[hash>>56] }

// At returns a shard by its index.
func (t *Table) At(index int) *Shard { return &t.shards[index] }

// Lock locks the shard of a key, once the key is not Busy, and returns it with the
// key's hash.
func (t *Table) Lock(key *Key) (*Shard, uint64) {
	hash := t.Hash(key)
	sh := t.Shard(hash)
	sh.Lock()
	if sh.lent > 0 || sh.awaited {
		sh.awaitKey(hash, key)
	}
	return sh, hash
}

// Admits says whether a limit may have one more key. One whose keys can be made
// up stops at four times the room that is still free. So a flood under one limit
// leaves a fifth of the table, for other limits and for known clients.
func (t *Table) Admits(l *Limit) bool {
	free := t.capacity - t.keys.Load()
	return free > 0 && (l.Shape.Known || l.Keys.Load()/4 < free && free > t.capacity/20)
}

// OverflowKey returns the coarse counter that stands in for a key that has no
// room. Many keys share each.
func (t *Table) OverflowKey(l *Limit, key *Key) (coarse Key) {
	binary.LittleEndian.PutUint64(coarse[:8], l.Shape.Group)
	binary.LittleEndian.PutUint64(coarse[8:], t.Hash(key)%uint64(max(64, t.capacity/64)))
	return coarse
}

// Scan borrows every entry in turn, and visits it.
func (t *Table) Scan(visit func(*Shard, *Entry)) {
	for i := range t.shards {
		t.shards[i].Scan(visit)
	}
}
