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
	minIndex     = 8
)

// Shard is a part of the table with its own lock. Entries lie in pages and never
// move, so lists may point at them and a scan can resume at a position. The index
// is open-addressed, and costs a sixth of what a Go map would.
type Shard struct {
	sync.Mutex
	index  []uint32
	pages  []page
	table  *Table
	number int
	count  int
	vacant int // no earlier page has room
	dirty  []change
	leases []*Entry

	prefetched byte // keeps the compiler from dropping a scan's early reads
}

type page struct {
	entries []Entry // not a pointer to an array, whose nil check is one more cache miss
	used    uint64
}

func tag(hash uint64) uint32 { return uint32(hash>>48) << positionBits }

func (sh *Shard) at(ref uint32) *Entry {
	position := ref&positionMask - 1
	return &sh.pages[position/pageSize].entries[position%pageSize]
}

// Index returns the shard's place in its table.
func (sh *Shard) Index() int { return sh.number }

// Find returns the entry of a key that the limit can read, or nil.
func (sh *Shard) Find(hash uint64, key *Key, l *Limit) *Entry {
	mask := uint64(len(sh.index) - 1)
	for i := hash & mask; sh.count > 0 && sh.index[i] != 0; i = (i + 1) & mask {
		if ref := sh.index[i]; ref&^positionMask == tag(hash) {
			if en := sh.at(ref); en.Key == *key && (en.Limit == l || en.Limit.SameSlices(l.Meter)) {
				return en
			}
		}
	}
	return nil
}

// guess returns the entry that a hash most likely means, without reading it.
func (sh *Shard) guess(hash uint64) *Entry {
	mask := uint64(len(sh.index) - 1)
	for i := hash & mask; sh.count > 0 && sh.index[i] != 0; i = (i + 1) & mask {
		if ref := sh.index[i]; ref&^positionMask == tag(hash) {
			return sh.at(ref)
		}
	}
	return nil
}

// Each visits the entries of a key, one for each slicing.
func (sh *Shard) Each(key *Key, visit func(*Entry)) {
	hash, mask := sh.table.Hash(key), uint64(len(sh.index)-1)
	for i := hash & mask; sh.count > 0 && sh.index[i] != 0; i = (i + 1) & mask {
		if ref := sh.index[i]; ref&^positionMask == tag(hash) && sh.at(ref).Key == *key {
			visit(sh.at(ref))
		}
	}
}

// Open returns the entry of a key, adding it if need be, or nil if there is no
// room.
func (sh *Shard) Open(hash uint64, key *Key, l *Limit) *Entry {
	if en := sh.Find(hash, key, l); en != nil || !sh.table.hasRoom(l) {
		return en
	}
	return sh.Add(hash, key, l)
}

// Add adds an entry, whether there is room or not.
func (sh *Shard) Add(hash uint64, key *Key, l *Limit) *Entry {
	var siblings flags
	sh.Each(key, func(other *Entry) {
		siblings = flagSiblings | flagInherit
		other.flags |= flagSiblings
	})
	// The index can be this full because a probe reads only the entries whose tag matches.
	if 6*(sh.count+1) > 5*len(sh.index) {
		sh.reindex(max(minIndex, 2*len(sh.index)))
	}
	ref := tag(hash) | uint32(sh.claim()+1)
	sh.insert(hash, ref)
	sh.count++
	sh.table.keys.Add(1)
	l.Keys.Add(1)
	en := sh.at(ref)
	en.Key, en.Limit, en.flags = *key, l, siblings
	return en
}

// claim takes the lowest vacant position, so that the last pages can empty.
func (sh *Shard) claim() int {
	for sh.vacant < len(sh.pages) && sh.pages[sh.vacant].used == fullPage {
		sh.vacant++
	}
	if sh.vacant == len(sh.pages) {
		sh.pages = append(sh.pages, page{})
	}
	p := &sh.pages[sh.vacant]
	if p.entries == nil {
		p.entries = make([]Entry, pageSize)
	}
	i := bits.TrailingZeros64(^p.used)
	p.used |= 1 << i
	return sh.vacant*pageSize + i
}

func (sh *Shard) insert(hash uint64, ref uint32) {
	mask := uint64(len(sh.index) - 1)
	i := hash & mask
	for sh.index[i] != 0 {
		i = (i + 1) & mask
	}
	sh.index[i] = ref
}

func (sh *Shard) reindex(size int) {
	sh.index = make([]uint32, size)
	for n := range sh.pages {
		sh.visitPage(n, func(position int, en *Entry) {
			hash := sh.table.Hash(&en.Key)
			sh.insert(hash, tag(hash)|uint32(position+1))
		})
	}
}

// visitPage visits the entries of one page. The visitor may remove its entry.
func (sh *Shard) visitPage(n int, visit func(position int, en *Entry)) {
	for used := sh.pages[n].used; used != 0; used &= used - 1 {
		i := bits.TrailingZeros64(used)
		visit(n*pageSize+i, &sh.pages[n].entries[i])
	}
}

// ScanPage visits one page under the lock, and reports whether there is such a
// page. A scan lets go between pages, so it stalls no check for long.
func (sh *Shard) ScanPage(n int, visit func(*Shard, *Entry)) bool {
	sh.Lock()
	defer sh.Unlock()
	if n >= len(sh.pages) {
		return false
	}
	for i := range sh.pages[n].entries {
		sh.prefetched += sh.pages[n].entries[i].State.Counts().Prefetch() //nolint:staticcheck // deprecated for other programs
	}
	sh.visitPage(n, func(_ int, en *Entry) { visit(sh, en) })
	// Not in Remove, or each refusal of a new key might allocate a page.
	if sh.pages[n].used == 0 {
		sh.pages[n].entries = nil
	}
	return true
}

// Remove frees an entry, which must be Idle.
func (sh *Shard) Remove(en *Entry) {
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
	sh.pages[n].used &^= 1 << (position % pageSize)
	if len(sh.index) > minIndex && 8*sh.count < len(sh.index) {
		sh.reindex(len(sh.index) / 2)
	}
}

// Scan visits every entry of the shard, under its lock. The visitor may Remove it.
func (sh *Shard) Scan(visit func(*Shard, *Entry)) {
	for n := 0; sh.ScanPage(n, visit); {
		n++
	}
}
