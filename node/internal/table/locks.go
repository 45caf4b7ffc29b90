package table

import (
	"iter"
	"math/bits"
)

// Locks is shards that are held together.
type Locks [Shards / 64]uint64

// Add adds the shard of a hash.
func (l *Locks) Add(hash uint64) { l[hash>>62] |= 1 << (hash >> 56 % 64) }

// AddShard adds a shard.
func (l *Locks) AddShard(sh *Shard) { l.Add(uint64(sh.number) << 56) }

// Has reports whether the shard of a hash is among them.
func (l *Locks) Has(hash uint64) bool { return l[hash>>62]&(1<<(hash>>56%64)) != 0 }

// Each yields the shards by rising index.
func (t *Table) Each(locks *Locks) iter.Seq[*Shard] {
	return func(yield func(*Shard) bool) {
		for i, word := range locks {
			for ; word != 0; word &= word - 1 {
				if !yield(&t.shards[i*64+bits.TrailingZeros64(word)]) {
					return
				}
			}
		}
	}
}

// LockEach locks the shards by rising index.
func (t *Table) LockEach(locks *Locks) {
	for sh := range t.Each(locks) {
		sh.Lock()
	}
}

// Unlock lets the shards go.
func (t *Table) Unlock(locks *Locks) {
	for sh := range t.Each(locks) {
		sh.Unlock()
	}
}
