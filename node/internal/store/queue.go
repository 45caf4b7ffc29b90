package store

import (
	"math/bits"
	"slices"
	"sync/atomic"
)

// queue names one of a shard's lists of entries that have work to come.
type queue uint8

const (
	dirty  queue = iota // this replica's cells are still to be sent
	leased              // this replica holds slots
	queues
)

func (q queue) flag() flags { return flagDirty << q }

// change is an entry in a queue, and the oldest slice for which it is there.
type change struct {
	entry *Entry
	from  int64
	// newLimit says that the entry has another limit, which its cells may not tell the peers.
	newLimit bool
}

// markDirty queues this replica's cells from a slice onward for the next sync.
func (s *Store) markDirty(en *Entry, from int64) {
	switch {
	case en.has(flagLocal):
	case en.has(flagDirty):
		list := s.shards[en.shard].queues[dirty]
		i := slices.IndexFunc(list, func(c change) bool { return c.entry == en })
		list[i].from = min(list[i].from, from)
	default:
		s.enqueue(dirty, en, from)
	}
}

// markNewLimit has the next sync tell of an entry's limit. The new counts of one that is
// dirty already will.
func (s *Store) markNewLimit(en *Entry, from int64) {
	if en.has(flagLocal | flagDirty) {
		return
	}
	s.enqueue(dirty, en, from)
	list := s.shards[en.shard].queues[dirty]
	list[len(list)-1].newLimit = true
}

// enqueue adds an entry that is not in the queue.
func (s *Store) enqueue(q queue, en *Entry, from int64) {
	list := &s.shards[en.shard].queues[q]
	if len(*list) == 0 {
		s.queued[q].add(en.shard)
	}
	en.flags |= q.flag()
	*list = append(*list, change{entry: en, from: from})
}

// drain visits the entries in a queue. Those for which visit reports true stay in it.
func (s *Store) drain(q queue, visit func(change) (stays bool)) {
	for i := range s.queued[q] {
		for word := s.queued[q][i].Swap(0); word != 0; word &= word - 1 {
			s.shards[i*64+bits.TrailingZeros64(word)].drain(q, visit)
		}
	}
}

func (sh *shard) drain(q queue, visit func(change) (stays bool)) {
	sh.Lock()
	defer sh.Unlock()
	list := sh.queues[q]
	sh.queues[q] = list[:0]
	if cap(list) > 4*len(list)+pageSize {
		sh.queues[q] = nil // a busier past has left that memory
	}
	for group := range slices.Chunk(list, groupSize) {
		var entries [groupSize]*Entry
		for i, c := range group {
			entries[i] = c.entry
		}
		prefetch(entries[:])
		for _, c := range group {
			c.entry.flags &^= q.flag()
			if visit(c) {
				sh.store.enqueue(q, c.entry, c.from)
			}
			sh.removeIfIdle(c.entry)
		}
	}
}

// shardSet is a set of shards that needs no lock.
type shardSet [shardCount / 64]atomic.Uint64

func (s *shardSet) add(shard uint8) { s[shard/64].Or(1 << (shard % 64)) }

func (s *shardSet) empty() bool {
	for i := range s {
		if s[i].Load() != 0 {
			return false
		}
	}
	return true
}
