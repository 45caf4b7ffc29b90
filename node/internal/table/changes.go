package table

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
}

// ChangesInPlace reports whether MarkDirty, Changed and Inherit would take an entry that is
// not on loan, and need no memory for it, among so many entries of the locked shard.
func (sh *Shard) ChangesInPlace(en *Entry, among int) bool {
	list := sh.queues[dirty]
	return !en.has(flagSiblings) && (en.has(flagDirty|flagLocal) || len(list)+among <= cap(list))
}

// MarkDirty queues this replica's cells from a slice onward for the next sync.
func (sh *Shard) MarkDirty(en *Entry, from int64) {
	if !en.Local() {
		sh.enqueue(dirty, en, from)
	}
}

// MarkLeased queues a borrowed entry in which this replica holds slots.
func (sh *Shard) MarkLeased(en *Entry) {
	if !en.has(flagLeased) {
		sh.enqueue(leased, en, 0)
	}
}

func (sh *Shard) enqueue(q queue, en *Entry, from int64) {
	list := &sh.queues[q]
	if en.onLoan {
		sh.Lock()
		defer sh.Unlock()
		reserve(sh, list)
	}
	if en.has(q.flag()) {
		c := &(*list)[slices.IndexFunc(*list, func(c change) bool { return c.entry == en })]
		c.from = min(c.from, from)
		return
	}
	if len(*list) == 0 {
		sh.table.queued[q].add(sh.number)
	}
	en.flags |= q.flag()
	*list = append(*list, change{en, from})
}

// TakeDirty borrows and visits the entries that MarkDirty has queued, and empties the queue.
// It must not run beside itself.
func (t *Table) TakeDirty(visit func(sh *Shard, en *Entry, from int64)) { t.take(dirty, visit) }

// TakeLeased is the same for MarkLeased. The visitor queues again those that should stay.
func (t *Table) TakeLeased(visit func(sh *Shard, en *Entry, _ int64)) { t.take(leased, visit) }

func (t *Table) take(q queue, visit func(*Shard, *Entry, int64)) {
	for i := range t.queued[q] {
		for word := t.queued[q][i].Swap(0); word != 0; word &= word - 1 {
			t.emptied[q] = t.shards[i*64+bits.TrailingZeros64(word)].take(q, t.emptied[q], visit)
		}
	}
}

// take trades a queue for an empty list, and returns its memory unless that is far too much.
func (sh *Shard) take(q queue, empty []change, visit func(*Shard, *Entry, int64)) []change {
	sh.lockFor(func() (keys Marks) {
		for _, c := range sh.queues[q] {
			keys |= sh.markIfOnLoan(c.entry)
		}
		return keys
	})
	list := sh.queues[q]
	sh.queues[q] = empty
	for _, c := range list {
		c.entry.flags &^= q.flag()
		sh.Lend(c.entry)
	}
	sh.Unlock()
	for _, c := range list {
		visit(sh, c.entry, c.from)
	}
	sh.Lock()
	for _, c := range list {
		sh.TakeBack(c.entry)
	}
	sh.Unlock()
	if cap(list) > 4*len(list)+pageSize {
		return nil
	}
	clear(list)
	return list[:0]
}

// Quiet reports whether no entry is dirty or leased.
func (t *Table) Quiet() bool { return t.queued[dirty].empty() && t.queued[leased].empty() }

// shardSet is a set of shards that needs no lock.
type shardSet [Shards / 64]atomic.Uint64

func (s *shardSet) add(shard uint8) { s[shard/64].Or(1 << (shard % 64)) }

func (s *shardSet) empty() bool {
	for i := range s {
		if s[i].Load() != 0 {
			return false
		}
	}
	return true
}
