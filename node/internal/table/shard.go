package table

import (
	"math/bits"
	"sync"
)

const (
	// pageSize entries just fill 4 KiB, one of the allocator's sizes.
	pageSize = 42
	fullPage = 1<<pageSize - 1
	// A ref in the index is 8 bits of the hash, then the entry's position plus one.
	positionBits = 24
	positionMask = 1<<positionBits - 1
)

// Shard is a part of the table with its own lock. Entries lie in pages and never
// move, so lists may point at them and a scan can resume at a position. The index
// is open-addressed, and costs a sixth of what a Go map would.
//
// The methods of this file are for whoever holds the lock.
type Shard struct {
	// These fill one cache line, which is all that a check or a merge reads while nothing is on loan.
	mutex
	index   []uint32
	pages   []*page // nil where one has been freed
	lent    int32   // entries on loan
	number  uint8
	awaited bool // wanted is not empty

	used   []uint64 // of each page, a bit for each entry
	table  *Table
	count  int
	vacant int // no earlier page has room
	queues [queues][]change

	line     chan struct{} // full while there is a first in line; a mutex could yield the CPU under the lock
	wanted   Marks         // the keys that it waits for
	returned sync.Cond     // a loan has ended
	_        [24]byte      // so that the next shard begins a cache line too
}

type page struct {
	_       [56]byte // after the allocator's own 8, so that no entry lies in three cache lines
	entries [pageSize]Entry
}

func tag(hash uint64) uint32 { return uint32(hash>>48) << positionBits }

func (sh *Shard) at(ref uint32) *Entry {
	position := ref&positionMask - 1
	if p := sh.pages[position/pageSize]; p != nil { // or Go would check by reading the page: one more cache miss
		return &p.entries[position%pageSize]
	}
	panic("a ref to a freed page")
}

// Find returns the entry of a key that the limit can read, or nil. The key must not be on loan.
func (sh *Shard) Find(hash uint64, key *Key, l *Limit) *Entry {
	mask := uint64(len(sh.index) - 1)
	for i := hash & mask; i < uint64(len(sh.index)) && sh.index[i] != 0; i = (i + 1) & mask {
		if ref := sh.index[i]; ref&^positionMask == tag(hash) {
			if en := sh.at(ref); en.Key == *key && en.readableBy(l) {
				return en
			}
		}
	}
	return nil
}

func (en *Entry) readableBy(l *Limit) bool { return en.Limit == l || en.Limit.SameSlices(l.Meter) }

// guess returns the ref that a hash most likely means, or 0.
func (sh *Shard) guess(hash uint64) uint32 {
	mask := uint64(len(sh.index) - 1)
	for i := hash & mask; i < uint64(len(sh.index)) && sh.index[i] != 0; i = (i + 1) & mask {
		if ref := sh.index[i]; ref&^positionMask == tag(hash) {
			return ref
		}
	}
	return 0
}

// Each visits the entries of a key, one for each slicing.
func (sh *Shard) Each(key *Key, visit func(*Entry)) {
	hash, mask := sh.table.Hash(key), uint64(len(sh.index)-1)
	for i := hash & mask; i < uint64(len(sh.index)) && sh.index[i] != 0; i = (i + 1) & mask {
		if ref := sh.index[i]; ref&^positionMask == tag(hash) && sh.at(ref).Key == *key {
			visit(sh.at(ref))
		}
	}
}

// Open returns the entry of a key, adding it if need be, or nil if the table is full.
// It may let go of the lock meanwhile, so the caller must hold no other shard.
func (sh *Shard) Open(hash uint64, key *Key, l *Limit) *Entry {
	for {
		if en := sh.Find(hash, key, l); en != nil || !sh.table.Admits(l) {
			return en
		}
		if sh.HasRoom() {
			return sh.Add(hash, key, l)
		}
		sh.Grow()
		sh.awaitKey(hash, key)
	}
}

// Add adds an entry to a shard that HasRoom, even if the table is full.
func (sh *Shard) Add(hash uint64, key *Key, l *Limit) *Entry {
	var siblings flags
	sh.Each(key, func(other *Entry) {
		siblings = flagSiblings | flagInherit
		other.flags |= flagSiblings
	})
	// It takes the lowest vacant position, so that the last pages can empty.
	n := sh.vacantPage()
	i := bits.TrailingZeros64(^sh.used[n])
	sh.used[n] |= 1 << i
	sh.insert(hash, n*pageSize+i)
	sh.count++
	sh.table.keys.Add(1)
	l.Keys.Add(1)
	en := &sh.pages[n].entries[i]
	en.Key, en.Limit, en.flags = *key, l, siblings
	return en
}

// vacantPage returns the first page that is not full, or how many there are.
func (sh *Shard) vacantPage() int {
	for sh.vacant < len(sh.used) && sh.used[sh.vacant] == fullPage {
		sh.vacant++
	}
	return sh.vacant
}

// appendPage appends the entries of a page, if there is such a page.
func (sh *Shard) appendPage(dst []*Entry, n int) []*Entry {
	if n < len(sh.pages) {
		for used := sh.used[n]; used != 0; used &= used - 1 {
			dst = append(dst, &sh.pages[n].entries[bits.TrailingZeros64(used)])
		}
	}
	return dst
}

func (sh *Shard) insert(hash uint64, position int) {
	mask := uint64(len(sh.index) - 1)
	i := hash & mask
	for sh.index[i] != 0 {
		i = (i + 1) & mask
	}
	sh.index[i] = tag(hash) | uint32(position+1)
}

// RemoveIfIdle frees an entry that holds nothing, and at which nothing points, unless
// it has just been freed.
func (sh *Shard) RemoveIfIdle(en *Entry) {
	if en.idle() && en.Limit != nil {
		sh.remove(en)
	}
}

func (sh *Shard) remove(en *Entry) {
	if en.has(flagSiblings) {
		sh.partSiblings(en)
	}
	mask := uint64(len(sh.index) - 1)
	hole := sh.table.Hash(&en.Key) & mask
	for sh.at(sh.index[hole]) != en {
		hole = (hole + 1) & mask
	}
	position := int(sh.index[hole]&positionMask) - 1
	// Close the hole with any later ref that a probe would no longer reach.
	for i := (hole + 1) & mask; sh.index[i] != 0; i = (i + 1) & mask {
		if first := sh.table.Hash(&sh.at(sh.index[i]).Key); (i-first)&mask >= (i-hole)&mask {
			sh.index[hole], hole = sh.index[i], i
		}
	}
	sh.index[hole] = 0

	sh.count--
	sh.table.keys.Add(-1)
	en.Limit.Keys.Add(-1)
	*en = Entry{}
	n := position / pageSize
	sh.vacant = min(sh.vacant, n)
	sh.used[n] &^= 1 << (position % pageSize)
}
