package engine

import (
	"math/bits"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// lockSet is shards that are held together. They are locked by rising index.
type lockSet [shardCount / 64]uint64

func (l *lockSet) add(hash uint64) { l[hash>>62] |= 1 << (hash >> 56 % 64) }

func (t *table) lockEach(locks *lockSet) {
	for i, word := range locks {
		for ; word != 0; word &= word - 1 {
			t.shards[i*64+bits.TrailingZeros64(word)].mu.Lock()
		}
	}
}

func (t *table) unlock(locks *lockSet) {
	for i, word := range locks {
		for ; word != 0; word &= word - 1 {
			t.shards[i*64+bits.TrailingZeros64(word)].mu.Unlock()
		}
	}
}

// lockAll locks the shards of a request.
func (t *table) lockAll(charges []Charge) (locks lockSet) {
	for i := range charges {
		c := &charges[i]
		c.hash = t.hash(&c.Key)
		locks.add(c.hash)
	}
	t.lockEach(&locks)
	return locks
}

// groupSize is about how many cache misses a core can have under way.
const groupSize = 16

// group is records whose shards are held together, for some microseconds.
//
// A peer's batch touches keys all over the table, and each costs three cache misses
// that depend on each other: index, entry, counts. Taking each step for a whole
// group before the next lets the misses overlap.
type group struct {
	locks  lockSet
	hashes [groupSize]uint64
	read   int // keeps the compiler from dropping the reads
}

func (t *table) lockGroup(g *group, records []wire.Record) {
	hashes := g.hashes[:len(records)]
	g.locks = lockSet{}
	for i := range records {
		hashes[i] = t.hash(&records[i].Key)
		g.locks.add(hashes[i])
		g.read += t.shard(hashes[i]).number
	}
	t.lockEach(&g.locks)
	for _, hash := range hashes {
		if sh := t.shard(hash); sh.count > 0 {
			g.read += int(sh.index[hash&uint64(len(sh.index)-1)])
		}
	}
	entries := make([]*entry, 0, groupSize)
	for _, hash := range hashes {
		if en := t.shard(hash).guess(hash); en != nil {
			entries = append(entries, en)
		}
	}
	for _, en := range entries {
		g.read += int(en.key[0]) + en.state.Counts().Len() + int(en.flags)
	}
	for _, en := range entries {
		g.read += int(en.state.Counts().Prefetch()) //nolint:staticcheck // deprecated for other programs
	}
}
