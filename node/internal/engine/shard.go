package engine

import (
	"math/bits"
	"slices"
	"sync"
)

const (
	// pageSize entries just fill 4 KiB, one of the allocator's sizes.
	pageSize = 39
	fullPage = 1<<pageSize - 1
	// An index slot is 8 bits of the hash, then the entry's position plus one.
	positionBits = 24
	positionMask = 1<<positionBits - 1
	minIndex     = 8
)

// shard is a part of the table with its own lock. Entries lie in pages and never
// move, so lists may point at them and a scan can resume at a position. The index
// is open-addressed, and costs a sixth of what a Go map would.
type shard struct {
	mu     sync.Mutex
	index  []uint32
	pages  []page
	table  *table
	number int
	count  int
	vacant int // no earlier page has room
	dirty  []change
	leases []*entry

	prefetched byte // keeps the compiler from dropping a scan's early reads
}

type page struct {
	entries []entry // not a pointer to an array, whose nil check is one more cache miss
	used    uint64
}

// change says that this replica's cells from a slice onward are still to be sent.
type change struct {
	entry *entry
	from  int64
}

func tag(hash uint64) uint32 { return uint32(hash>>48) << positionBits }

func (sh *shard) at(slot uint32) *entry {
	position := slot&positionMask - 1
	return &sh.pages[position/pageSize].entries[position%pageSize]
}

// find returns the entry of a key that the limit can read, or nil.
func (sh *shard) find(hash uint64, key *Key, l *Limit) *entry {
	mask := uint64(len(sh.index) - 1)
	for i := hash & mask; sh.count > 0 && sh.index[i] != 0; i = (i + 1) & mask {
		if slot := sh.index[i]; slot&^positionMask == tag(hash) {
			if en := sh.at(slot); en.key == *key && (en.limit == l || en.limit.SameSlices(l.Meter)) {
				return en
			}
		}
	}
	return nil
}

// guess returns the entry that a hash most likely means, without reading it.
func (sh *shard) guess(hash uint64) *entry {
	mask := uint64(len(sh.index) - 1)
	for i := hash & mask; sh.count > 0 && sh.index[i] != 0; i = (i + 1) & mask {
		if slot := sh.index[i]; slot&^positionMask == tag(hash) {
			return sh.at(slot)
		}
	}
	return nil
}

// each visits the entries of a key, one for each slicing.
func (sh *shard) each(key *Key, visit func(*entry)) {
	hash, mask := sh.table.hash(key), uint64(len(sh.index)-1)
	for i := hash & mask; sh.count > 0 && sh.index[i] != 0; i = (i + 1) & mask {
		if slot := sh.index[i]; slot&^positionMask == tag(hash) && sh.at(slot).key == *key {
			visit(sh.at(slot))
		}
	}
}

// open returns the entry of a key, adding it if need be, or nil if there is no
// room.
func (sh *shard) open(hash uint64, key *Key, l *Limit) *entry {
	if en := sh.find(hash, key, l); en != nil || !sh.table.hasRoom(l) {
		return en
	}
	return sh.add(hash, key, l)
}

func (sh *shard) add(hash uint64, key *Key, l *Limit) *entry {
	var siblings flags
	sh.each(key, func(other *entry) {
		siblings = flagSiblings | flagInherit
		other.flags |= flagSiblings
	})
	// The index can be this full because a probe reads only the entries whose tag matches.
	if 6*(sh.count+1) > 5*len(sh.index) {
		sh.reindex(max(minIndex, 2*len(sh.index)))
	}
	slot := tag(hash) | uint32(sh.claim()+1)
	sh.insert(hash, slot)
	sh.count++
	sh.table.keys.Add(1)
	l.keys.Add(1)
	en := sh.at(slot)
	en.key, en.limit, en.flags = *key, l, siblings
	return en
}

// claim takes the lowest vacant position, so that the last pages can empty.
func (sh *shard) claim() int {
	for sh.vacant < len(sh.pages) && sh.pages[sh.vacant].used == fullPage {
		sh.vacant++
	}
	if sh.vacant == len(sh.pages) {
		sh.pages = append(sh.pages, page{})
	}
	p := &sh.pages[sh.vacant]
	if p.entries == nil {
		p.entries = make([]entry, pageSize)
	}
	i := bits.TrailingZeros64(^p.used)
	p.used |= 1 << i
	return sh.vacant*pageSize + i
}

func (sh *shard) insert(hash uint64, slot uint32) {
	mask := uint64(len(sh.index) - 1)
	i := hash & mask
	for sh.index[i] != 0 {
		i = (i + 1) & mask
	}
	sh.index[i] = slot
}

func (sh *shard) reindex(size int) {
	sh.index = make([]uint32, size)
	for n := range sh.pages {
		sh.visitPage(n, func(position int, en *entry) {
			hash := sh.table.hash(&en.key)
			sh.insert(hash, tag(hash)|uint32(position+1))
		})
	}
}

// visitPage visits the entries of one page. The visitor may remove its entry.
func (sh *shard) visitPage(n int, visit func(position int, en *entry)) {
	for used := sh.pages[n].used; used != 0; used &= used - 1 {
		i := bits.TrailingZeros64(used)
		visit(n*pageSize+i, &sh.pages[n].entries[i])
	}
}

// scanPage visits one page under the lock, and reports whether there is such a
// page. A scan lets go between pages, so it stalls no check for long.
func (sh *shard) scanPage(n int, visit func(position int, en *entry)) bool {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if n >= len(sh.pages) {
		return false
	}
	for i := range sh.pages[n].entries {
		sh.prefetched += sh.pages[n].entries[i].state.Counts().Prefetch() //nolint:staticcheck // deprecated for other programs
	}
	sh.visitPage(n, visit)
	return true
}

func (sh *shard) remove(position int, en *entry) {
	mask := uint64(len(sh.index) - 1)
	hole := sh.table.hash(&en.key) & mask
	for sh.index[hole]&positionMask != uint32(position+1) {
		hole = (hole + 1) & mask
	}
	// Close the hole with any later slot that a probe would no longer reach.
	for i := (hole + 1) & mask; sh.index[i] != 0; i = (i + 1) & mask {
		if home := sh.table.hash(&sh.at(sh.index[i]).key); (i-home)&mask >= (i-hole)&mask {
			sh.index[hole], hole = sh.index[i], i
		}
	}
	sh.index[hole] = 0

	sh.count--
	sh.table.keys.Add(-1)
	en.limit.keys.Add(-1)
	*en = entry{}
	n := position / pageSize
	sh.vacant = min(sh.vacant, n)
	if sh.pages[n].used &^= 1 << (position % pageSize); sh.pages[n].used == 0 {
		sh.pages[n].entries = nil
	}
	if len(sh.index) > minIndex && 8*sh.count < len(sh.index) {
		sh.reindex(len(sh.index) / 2)
	}
}

// changed notes a change in an entry's counts, for its siblings to inherit.
func (sh *shard) changed(en *entry) {
	if !en.has(flagSiblings) {
		return
	}
	sh.each(&en.key, func(other *entry) {
		if other != en {
			other.flags |= flagInherit
		}
	})
}

// inherit converts the usage that a key has under other windows or algorithms.
func (sh *shard) inherit(en *entry, clock int64) {
	en.flags &^= flagInherit
	var busiest *entry
	sh.each(&en.key, func(other *entry) {
		if other != en && (busiest == nil || other.state.Counts().Total() > busiest.state.Counts().Total()) {
			busiest = other
		}
	})
	if busiest == nil {
		en.flags &^= flagSiblings
		return
	}
	en.limit.Inherit(&en.state, clock, busiest.limit.Meter, &busiest.state)
}

// markDirty queues this replica's cells from a slice onward for the next sync.
func (sh *shard) markDirty(en *entry, from int64) {
	if en.has(flagLocal) {
		return
	}
	if en.has(flagDirty) {
		if i := slices.IndexFunc(sh.dirty, func(c change) bool { return c.entry == en }); i >= 0 {
			sh.dirty[i].from = min(sh.dirty[i].from, from)
			return
		}
	}
	if len(sh.dirty) == 0 {
		sh.table.dirty.add(sh.number)
	}
	en.flags |= flagDirty
	sh.dirty = append(sh.dirty, change{en, from})
}

func (sh *shard) scan(visit func(position int, en *entry)) {
	for n := 0; sh.scanPage(n, visit); {
		n++
	}
}
