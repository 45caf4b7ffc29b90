package store

import (
	"math/bits"
	"runtime"
	"sync"
)

const (
	shardCount = 256
	// pageSize entries just fill 4 KiB, one of the allocator's sizes.
	pageSize = 42
	fullPage = 1<<pageSize - 1
	minIndex = 8
	// A ref in the index is 8 bits of the hash, then the entry's position plus one.
	positionBits = 24
	positionMask = 1<<positionBits - 1
)

// shard is a part of the table with its own lock. Entries lie in pages and never
// move, so lists may point at them and a scan can resume at a position. The index
// is open-addressed, and costs a sixth of what a Go map would.
//
// Its methods are for whoever holds the lock, but for the scans and trim.
type shard struct {
	// These fill one cache line, which is all that a lookup reads.
	sync.Mutex
	index []uint32 // a power of two of refs, some of them 0
	pages []*page  // nil where one has been freed
	store *Store

	used   []uint64 // of each page, a bit for each entry
	count  int
	vacant int // no earlier page has room
	queues [queues][]change
	number uint8
	_      [39]byte // so that the next shard begins a cache line too
}

type page struct {
	_       [56]byte // after the allocator's own 8, so that no entry lies in three cache lines
	entries [pageSize]Entry
}

func tag(hash uint64) uint32 { return uint32(hash>>48) << positionBits }

func (sh *shard) at(ref uint32) *Entry {
	position := ref&positionMask - 1
	p := sh.pages[position/pageSize]
	if p == nil { // or Go would check by reading the page: one more cache miss
		panic("a ref to a freed page")
	}
	return &p.entries[position%pageSize]
}

// probe yields the entries whose refs have a hash's tag. Those of its key are among them.
func (sh *shard) probe(hash uint64) func(yield func(*Entry) bool) {
	return func(yield func(*Entry) bool) {
		mask := uint64(len(sh.index) - 1)
		for i := hash & mask; i < uint64(len(sh.index)) && sh.index[i] != 0; i = (i + 1) & mask {
			ref := sh.index[i]
			if ref&^positionMask == tag(hash) && !yield(sh.at(ref)) {
				return
			}
		}
	}
}

// find returns the entry of a key that the limit can read, or nil.
func (sh *shard) find(hash uint64, key *Key, l *Limit) *Entry {
	for en := range sh.probe(hash) {
		if en.key == *key && (en.limit == l || en.limit.SameSlices(l.Meter)) {
			return en
		}
	}
	return nil
}

// each visits the entries of a key, one for each slicing.
func (sh *shard) each(key *Key, visit func(*Entry)) {
	for en := range sh.probe(sh.store.hash(key)) {
		if en.key == *key {
			visit(en)
		}
	}
}

// open returns the entry of a key, adding it if need be, or nil if the table is full.
func (sh *shard) open(hash uint64, key *Key, l *Limit) *Entry {
	en := sh.find(hash, key, l)
	if en == nil && sh.store.hasRoom(l) {
		return sh.add(hash, key, l)
	}
	return en
}

// add adds an entry, even if the table is full. It takes the lowest vacant position, so
// that the last pages can empty.
func (sh *shard) add(hash uint64, key *Key, l *Limit) *Entry {
	// The index can be this full because a probe reads only the entries whose tag matches.
	if 6*(sh.count+1) > 5*len(sh.index) {
		sh.reindex(max(minIndex, 2*len(sh.index)))
	}
	n := sh.vacantPage()
	i := bits.TrailingZeros64(^sh.used[n])
	en := &sh.pages[n].entries[i]
	*en = Entry{key: *key, limit: l, shard: sh.number}
	sh.joinSiblings(en)
	sh.used[n] |= 1 << i
	sh.insert(hash, n*pageSize+i)
	sh.count++
	sh.store.keys.Add(1)
	l.keys.Add(1)
	return en
}

// vacantPage returns the first page that is not full, and makes it if need be.
func (sh *shard) vacantPage() int {
	for sh.vacant < len(sh.used) && sh.used[sh.vacant] == fullPage {
		sh.vacant++
	}
	if sh.vacant == len(sh.pages) {
		sh.pages = append(sh.pages, nil)
		sh.used = append(sh.used, 0)
	}
	if sh.pages[sh.vacant] == nil {
		sh.pages[sh.vacant] = new(page)
	}
	return sh.vacant
}

func (sh *shard) insert(hash uint64, position int) {
	mask := uint64(len(sh.index) - 1)
	i := hash & mask
	for sh.index[i] != 0 {
		i = (i + 1) & mask
	}
	sh.index[i] = tag(hash) | uint32(position+1)
}

func (sh *shard) reindex(size int) {
	sh.index = make([]uint32, size)
	for n, used := range sh.used {
		for ; used != 0; used &= used - 1 {
			i := bits.TrailingZeros64(used)
			sh.insert(sh.store.hash(&sh.pages[n].entries[i].key), n*pageSize+i)
		}
	}
}

// removeIfIdle frees an entry that is idle, unless it has just been freed.
func (sh *shard) removeIfIdle(en *Entry) {
	if en.idle() && en.limit != nil {
		sh.remove(en)
	}
}

func (sh *shard) remove(en *Entry) {
	sh.partSiblings(en)
	mask := uint64(len(sh.index) - 1)
	hole := sh.store.hash(&en.key) & mask
	for sh.at(sh.index[hole]) != en {
		hole = (hole + 1) & mask
	}
	position := int(sh.index[hole]&positionMask) - 1
	// Close the hole with any later ref that a probe would no longer reach.
	for i := (hole + 1) & mask; sh.index[i] != 0; i = (i + 1) & mask {
		first := sh.store.hash(&sh.at(sh.index[i]).key)
		if (i-first)&mask >= (i-hole)&mask {
			sh.index[hole] = sh.index[i]
			hole = i
		}
	}
	sh.index[hole] = 0

	sh.count--
	sh.store.keys.Add(-1)
	en.limit.keys.Add(-1)
	*en = Entry{}
	n := position / pageSize
	sh.vacant = min(sh.vacant, n)
	sh.used[n] &^= 1 << (position % pageSize)
}

// scan visits every entry. It lets go of the lock between pages.
func (sh *shard) scan(visit func(*Entry)) {
	for n := 0; sh.scanPage(n, visit); {
		n++
	}
}

// scanPage visits the entries of one page, and frees those that are then idle. It reports
// whether there is such a page.
func (sh *shard) scanPage(n int, visit func(*Entry)) bool {
	sh.Lock()
	defer sh.Unlock()
	if n >= len(sh.pages) {
		return false
	}
	entries := make([]*Entry, 0, pageSize)
	for used := sh.used[n]; used != 0; used &= used - 1 {
		entries = append(entries, &sh.pages[n].entries[bits.TrailingZeros64(used)])
	}
	prefetch(entries)
	for _, en := range entries {
		visit(en)
		sh.removeIfIdle(en)
	}
	return true
}

// prefetch starts the cache misses of some entries, and then those of their counts, so that
// they overlap. An entry may be nil.
func prefetch(entries []*Entry) {
	var read int64
	for _, en := range entries {
		if en != nil {
			read += int64(en.key[0]) + int64(en.shard) // its first byte and its last
		}
	}
	for _, en := range entries {
		if en != nil {
			read += int64(en.state.Counts().Prefetch())
			read += en.limit.Capacity() + en.limit.Shape.Anchor // a key may have a limit of its own
		}
	}
	runtime.KeepAlive(read)
}

// trim frees the memory that a busier past has left. It is not done as entries go, or
// each refusal of a new key might allocate a page.
func (sh *shard) trim() {
	sh.Lock()
	defer sh.Unlock()
	for n, used := range sh.used {
		if used == 0 {
			sh.pages[n] = nil
		}
	}
	size := len(sh.index)
	for size > minIndex && 8*sh.count < size {
		size /= 2
	}
	if size < len(sh.index) {
		sh.reindex(size)
	}
}
