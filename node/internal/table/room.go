package table

import "math/bits"

const minIndex = 8

// allocate is make for the holder of a shard's lock, which it lets go of meanwhile.
func allocate[T uint32 | uint64 | page | *page | change](sh *Shard, n int) []T {
	sh.Unlock()
	defer sh.Lock()
	return make([]T, n)
}

// reserve gives a list of the shard's room for one more item, as allocate does.
func reserve[T uint64 | *page | change](sh *Shard, list *[]T) {
	for len(*list) == cap(*list) {
		if larger := allocate[T](sh, max(4, 2*cap(*list))); len(larger) > cap(*list) {
			*list = append(larger[:0], *list...)
		}
	}
}

// HasRoom reports whether a locked shard has the memory for one more entry.
func (sh *Shard) HasRoom() bool {
	n := sh.vacantPage()
	return n < len(sh.pages) && sh.pages[n] != nil && sh.fits(len(sh.index))
}

// fits reports whether an index of some size would do for one more entry. It can be this
// full because a probe reads only the entries whose tag matches.
func (sh *Shard) fits(size int) bool { return 6*(sh.count+1) <= 5*size }

// Grow returns once a locked shard HasRoom. It lets go of the lock meanwhile.
func (sh *Shard) Grow() {
	for !sh.HasRoom() {
		switch {
		case !sh.fits(len(sh.index)):
			sh.reindex(max(minIndex, 2*len(sh.index)))
		case sh.vacantPage() < len(sh.pages):
			fresh := &allocate[page](sh, 1)[0]
			if n := sh.vacantPage(); n < len(sh.pages) && sh.pages[n] == nil {
				sh.pages[n] = fresh
			}
		case len(sh.pages) == cap(sh.pages) || len(sh.used) == cap(sh.used):
			reserve(sh, &sh.pages)
			reserve(sh, &sh.used)
		default:
			sh.pages, sh.used = append(sh.pages, nil), append(sh.used, 0)
		}
	}
}

// reindex moves to an index of another size, unless that no longer suits once it has the memory.
func (sh *Shard) reindex(size int) {
	before := len(sh.index)
	index := allocate[uint32](sh, size)
	if len(sh.index) != before || !sh.fits(size) {
		return
	}
	sh.index = index
	for n, used := range sh.used {
		for ; used != 0; used &= used - 1 {
			i := bits.TrailingZeros64(used)
			sh.insert(sh.table.Hash(&sh.pages[n].entries[i].Key), n*pageSize+i)
		}
	}
}

// Trim frees the memory that a busier past has left. It is not done as entries go, or
// each refusal of a new key might allocate a page.
func (sh *Shard) Trim() {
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
