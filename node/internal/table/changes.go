package table

import (
	"math/bits"
	"slices"
	"sync/atomic"
)

// change says that this replica's cells from a slice onward are still to be sent.
type change struct {
	entry *Entry
	from  int64
}

// MarkDirty queues this replica's cells from a slice onward for the next sync.
func (sh *Shard) MarkDirty(en *Entry, from int64) {
	if en.Local() {
		return
	}
	if en.has(flagDirty) {
		c := &sh.dirty[slices.IndexFunc(sh.dirty, func(c change) bool { return c.entry == en })]
		c.from = min(c.from, from)
		return
	}
	if len(sh.dirty) == 0 {
		sh.table.dirty.add(sh.number)
	}
	en.flags |= flagDirty
	sh.dirty = append(sh.dirty, change{en, from})
}

// TakeDirty visits the entries that are queued, under their locks, and empties the queue.
// It calls unlocked after each shard, for the work that needs no lock.
func (t *Table) TakeDirty(visit func(en *Entry, from int64), unlocked func()) {
	t.take(&t.dirty, func(sh *Shard) {
		sh.Lock()
		for _, c := range sh.dirty {
			c.entry.flags &^= flagDirty
			visit(c.entry, c.from)
		}
		clear(sh.dirty)
		if cap(sh.dirty) > 4*len(sh.dirty)+pageSize {
			sh.dirty = nil
		}
		sh.dirty = sh.dirty[:0]
		sh.Unlock()
		unlocked()
	})
}

// MarkLeased lists an entry in which this replica holds slots.
func (sh *Shard) MarkLeased(en *Entry) {
	if !en.has(flagLeased) {
		en.flags |= flagLeased
		sh.leases = append(sh.leases, en)
		sh.table.leased.add(sh.number)
	}
}

// TakeLeased visits the entries that are listed, under their locks. The visitor
// lists again those that should stay.
func (t *Table) TakeLeased(visit func(*Shard, *Entry)) {
	t.take(&t.leased, func(sh *Shard) {
		sh.Lock()
		defer sh.Unlock()
		leases := sh.leases
		sh.leases = nil
		for _, en := range leases {
			en.flags &^= flagLeased
			visit(sh, en)
		}
	})
}

// Quiet reports whether no entry is dirty or leased.
func (t *Table) Quiet() bool { return t.dirty.empty() && t.leased.empty() }

// shardSet is a set of shards that needs no lock.
type shardSet [Shards / 64]atomic.Uint64

func (s *shardSet) add(shard int) { s[shard/64].Or(1 << (shard % 64)) }

func (s *shardSet) empty() bool {
	for i := range s {
		if s[i].Load() != 0 {
			return false
		}
	}
	return true
}

// take empties a set, and visits the shards that were in it.
func (t *Table) take(s *shardSet, visit func(*Shard)) {
	for i := range s {
		for word := s[i].Swap(0); word != 0; word &= word - 1 {
			visit(&t.shards[i*64+bits.TrailingZeros64(word)])
		}
	}
}
