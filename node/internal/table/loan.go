package table

import "math/bits"

// An entry on loan is its borrower's alone, and its shard is not locked. So the borrower
// may allocate, and only those who want the same key wait. A key's entries are lent together.
//
// No one may wait for a key while holding another, or another shard. Everyone else reads
// only the Key of an entry on loan.

// OnLoan reports whether a key of a locked shard is on loan.
func (sh *Shard) OnLoan(hash uint64, key *Key) bool { return sh.lent > 0 && sh.findLoan(hash, key) }

func (sh *Shard) findLoan(hash uint64, key *Key) (found bool) {
	if sh.guess(hash) != 0 {
		sh.Each(key, func(en *Entry) { found = en.onLoan })
	}
	return found
}

// wait lets go of the lock until some loan has ended.
func (sh *Shard) wait() {
	sh.awaited = true
	sh.returned.Wait()
}

func (sh *Shard) await(hash uint64, key *Key) {
	for sh.OnLoan(hash, key) {
		sh.wait()
	}
}

// Await returns once a key is not on loan. No shard may be held.
func (t *Table) Await(key *Key) {
	sh, _ := t.Lock(key)
	sh.Unlock()
}

// lockWhole locks the shard, once none of its entries is on loan.
func (sh *Shard) lockWhole() {
	sh.Lock()
	for sh.lent > 0 {
		sh.wait()
	}
}

// Lend lends an entry of a locked shard to the caller. It reports false if the caller has
// it already, by way of another request for the key.
func (sh *Shard) Lend(en *Entry) bool {
	switch {
	case en.onLoan:
		return false
	case en.has(flagSiblings):
		sh.Each(&en.Key, sh.lend)
	default:
		sh.lend(en)
	}
	return true
}

func (sh *Shard) lend(en *Entry) {
	en.onLoan = true
	sh.lent++
}

// Borrow borrows an entry that cannot have been removed.
func (sh *Shard) Borrow(en *Entry) {
	sh.Lock()
	defer sh.Unlock()
	for en.onLoan {
		sh.wait()
	}
	sh.Lend(en)
}

// Borrow borrows the entry of a key that the limit can read, and may add it. If it
// returns no entry, there is nothing to Return.
func (t *Table) Borrow(key *Key, l *Limit, add bool) (*Shard, *Entry) {
	sh, hash := t.Lock(key)
	defer sh.Unlock()
	en := sh.Find(hash, key, l)
	if en == nil && add {
		en = sh.Open(hash, key, l)
	}
	if en != nil {
		sh.Lend(en)
	}
	return sh, en
}

// BorrowAll borrows the entries of a key, and returns them in the memory of spare if they fit.
func (t *Table) BorrowAll(spare []*Entry, key *Key) (*Shard, []*Entry) {
	sh, _ := t.Lock(key)
	var one *Entry
	sh.Each(key, func(en *Entry) { one = en })
	if one != nil {
		sh.Lend(one)
	}
	sh.Unlock()
	if one == nil {
		return sh, nil
	}
	return sh, sh.withSiblings(spare, one)
}

// Return ends the loan of some entries of the shard, and removes those that are idle.
func (sh *Shard) Return(entries ...*Entry) {
	sh.Lock()
	for _, en := range entries {
		sh.takeBack(en)
	}
	sh.Unlock()
}

// takeBack may be repeated for a key while the shard stays locked.
func (sh *Shard) takeBack(en *Entry) {
	switch {
	case en.Limit == nil:
		return // it has been removed
	case !en.onLoan: // it came back with a sibling
	case en.has(flagSiblings):
		sh.Each(&en.Key, sh.endLoan)
	default:
		sh.endLoan(en)
	}
	sh.RemoveIfIdle(en)
}

func (sh *Shard) endLoan(en *Entry) {
	en.onLoan = false
	sh.lent--
	if sh.awaited {
		sh.awaited = false
		sh.returned.Broadcast()
	}
}

// Scan borrows and visits every entry of the shard, a page at a time.
func (sh *Shard) Scan(visit func(*Shard, *Entry)) {
	for n := 0; sh.ScanPage(n, visit); {
		n++
	}
}

// ScanPage borrows the entries of one page and visits them. It reports whether there is
// such a page.
func (sh *Shard) ScanPage(n int, visit func(*Shard, *Entry)) bool {
	entries := make([]*Entry, 0, pageSize)
	sh.lockWhole()
	if n >= len(sh.pages) {
		sh.Unlock()
		return false
	}
	for used := sh.used[n]; used != 0; used &= used - 1 {
		en := &sh.pages[n].entries[bits.TrailingZeros64(used)]
		sh.Lend(en)
		entries = append(entries, en)
	}
	sh.Unlock()
	prefetchCounts(entries)
	for _, en := range entries {
		visit(sh, en)
	}
	sh.Return(entries...)
	return true
}
