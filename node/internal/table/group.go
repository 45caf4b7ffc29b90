package table

import (
	"runtime"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// GroupSize is about how many cache misses a core can have under way.
const GroupSize = 16

// Group is the working memory for records whose entries are looked up together.
//
// A peer's batch touches keys all over the table, and each costs three cache misses
// that depend on each other: index, entry, counts. Taking each step for a whole
// group before the next lets the misses overlap.
type Group struct {
	locks   Locks
	hashes  [GroupSize]uint64
	shards  [GroupSize]*Shard
	entries [GroupSize]*Entry
	limits  [GroupSize]*Limit
	lent    int // how many records have been given their entries
}

// Shard returns the shard of the i-th record.
func (g *Group) Shard(i int) *Shard { return g.shards[i] }

// lockGroup locks the shards of up to GroupSize records, and gives each the entry that its
// hash most likely means, or nil.
func (t *Table) lockGroup(g *Group, records []wire.Record) {
	hashes, read := g.hashes[:len(records)], 0
	g.locks = Locks{}
	for i := range records {
		hashes[i] = t.Hash(&records[i].Key)
		g.locks.Add(hashes[i])
		g.shards[i] = t.Shard(hashes[i])
		read += int(g.shards[i].number)
	}
	t.LockEach(&g.locks)
	for i, hash := range hashes {
		if sh := g.shards[i]; len(sh.index) > 0 {
			read += int(sh.index[hash&uint64(len(sh.index)-1)])
		}
	}
	var refs [GroupSize]uint32
	for i, hash := range hashes {
		refs[i] = g.shards[i].guess(hash)
	}
	for i, ref := range refs[:len(records)] {
		g.entries[i] = nil
		if ref != 0 {
			g.entries[i] = g.shards[i].at(ref)
		}
	}
	for _, en := range g.entries[:len(records)] {
		if en != nil {
			read += int(en.Key[0])
			if en.onLoan { // its last byte
				read++
			}
		}
	}
	runtime.KeepAlive(read)
}

// LikelyLimits returns, for up to GroupSize records, the limit that the entry of each most
// likely has, or nil.
func (t *Table) LikelyLimits(g *Group, records []wire.Record) []*Limit {
	t.lockGroup(g, records)
	for i, en := range g.entries[:len(records)] {
		g.limits[i] = nil
		if en != nil && !en.onLoan {
			g.limits[i] = en.Limit
		}
	}
	t.Unlock(&g.locks)
	return g.limits[:len(records)]
}

// BorrowGroup opens and borrows the entries of the first few records, at least one, each
// under its limit. An entry is nil if the table is full.
func (t *Table) BorrowGroup(g *Group, records []wire.Record, limits []*Limit) []*Entry {
	records = records[:min(len(records), GroupSize)]
	t.lockGroup(g, records)
	g.lent = 0
	for g.lent < len(records) && g.open(g.lent, &records[g.lent].Key, limits[g.lent]) {
		g.lent++
	}
	for i, en := range g.entries[:g.lent] {
		if en != nil {
			g.shards[i].Lend(en)
		}
	}
	t.Unlock(&g.locks)
	if g.lent == 0 {
		_, g.entries[0] = t.Borrow(&records[0].Key, limits[0], true)
		g.lent = 1
	}
	prefetchCounts(g.entries[:g.lent])
	return g.entries[:g.lent]
}

// open reports false if the record's key is Busy, or its shard has to grow.
func (g *Group) open(i int, key *Key, l *Limit) bool {
	sh, hash := g.shards[i], g.hashes[i]
	if sh.Busy(hash, key) {
		return false
	}
	if en := g.entries[i]; en != nil && en.Key == *key && en.Limit == l {
		return true
	}
	g.entries[i] = sh.Find(hash, key, l)
	if g.entries[i] == nil && sh.table.Admits(l) {
		if !sh.HasRoom() {
			return false
		}
		g.entries[i] = sh.Add(hash, key, l)
	}
	return true
}

// ReturnGroup returns what BorrowGroup has lent.
func (t *Table) ReturnGroup(g *Group) {
	t.LockEach(&g.locks)
	for i, en := range g.entries[:g.lent] {
		if en != nil {
			g.shards[i].TakeBack(en)
		}
	}
	t.Unlock(&g.locks)
}

// prefetchCounts starts the cache misses of some borrowed entries.
func prefetchCounts(entries []*Entry) {
	read := 0
	for _, en := range entries {
		if en != nil {
			read += int(en.State.Counts().Prefetch())                //nolint:staticcheck // deprecated for other programs
			read += int(en.Limit.Capacity() + en.Limit.Shape.Anchor) // a key may have a limit of its own
		}
	}
	runtime.KeepAlive(read)
}
