package table

import "math/bits"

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
