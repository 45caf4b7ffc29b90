package store

import "math/bits"

// Locks is shards that are held together, as a bit for each.
type Locks [shardCount / 64]uint64

func (l *Locks) add(hash uint64) { l[hash>>62] |= 1 << (hash >> 56 % 64) }

// lockAll locks shards by rising index, so that no two callers can wait for each other.
func (s *Store) lockAll(locks *Locks) {
	for i, word := range locks {
		for ; word != 0; word &= word - 1 {
			s.shards[i*64+bits.TrailingZeros64(word)].Lock()
		}
	}
}

func (s *Store) unlockAll(locks *Locks) {
	for i, word := range locks {
		for ; word != 0; word &= word - 1 {
			s.shards[i*64+bits.TrailingZeros64(word)].Unlock()
		}
	}
}
