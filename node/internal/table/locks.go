package table

import (
	"math/bits"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Locks is shards that are held together.
type Locks [Shards / 64]uint64

// Add adds the shard of a hash.
func (l *Locks) Add(hash uint64) { l[hash>>62] |= 1 << (hash >> 56 % 64) }

// LockEach locks the shards by rising index.
func (t *Table) LockEach(locks *Locks) {
	for i, word := range locks {
		for ; word != 0; word &= word - 1 {
			t.shards[i*64+bits.TrailingZeros64(word)].Lock()
		}
	}
}

// Unlock lets the shards go.
func (t *Table) Unlock(locks *Locks) {
	for i, word := range locks {
		for ; word != 0; word &= word - 1 {
			t.shards[i*64+bits.TrailingZeros64(word)].Unlock()
		}
	}
}

// GroupSize is about how many cache misses a core can have under way.
const GroupSize = 16

// Group is records whose shards are held together, for some microseconds.
//
// A peer's batch touches keys all over the table, and each costs three cache misses
// that depend on each other: index, entry, counts. Taking each step for a whole
// group before the next lets the misses overlap.
type Group struct {
	Locks  Locks
	Hashes [GroupSize]uint64
	// Likely is the entry that each hash most likely means, or nil.
	Likely [GroupSize]*Entry
	read   int // keeps the compiler from dropping the reads
}

// LockGroup locks the shards of up to GroupSize records.
func (t *Table) LockGroup(g *Group, records []wire.Record) {
	hashes := g.Hashes[:len(records)]
	g.Locks = Locks{}
	for i := range records {
		hashes[i] = t.Hash(&records[i].Key)
		g.Locks.Add(hashes[i])
		g.read += t.Shard(hashes[i]).number
	}
	t.LockEach(&g.Locks)
	for _, hash := range hashes {
		if sh := t.Shard(hash); sh.count > 0 {
			g.read += int(sh.index[hash&uint64(len(sh.index)-1)])
		}
	}
	entries := make([]*Entry, 0, GroupSize)
	for i, hash := range hashes {
		g.Likely[i] = t.Shard(hash).guess(hash)
		if g.Likely[i] != nil {
			entries = append(entries, g.Likely[i])
		}
	}
	for _, en := range entries {
		g.read += int(en.Key[0]) + en.State.Counts().Len() + int(en.flags)
	}
	for _, en := range entries {
		g.read += int(en.State.Counts().Prefetch())                //nolint:staticcheck // deprecated for other programs
		g.read += int(en.Limit.Capacity() + en.Limit.Shape.Anchor) // a key may have a limit of its own
	}
}

// Open is [Shard.Open] for the i-th record of a group that is locked.
func (t *Table) Open(g *Group, i int, key *Key, l *Limit) *Entry {
	if en := g.Likely[i]; en != nil && en.Limit == l && en.Key == *key {
		return en
	}
	return t.Shard(g.Hashes[i]).Open(g.Hashes[i], key, l)
}
