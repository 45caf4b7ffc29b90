package table

// An entry on loan is its borrower's alone, and its shard is not locked. So the borrower may
// allocate while the checks of other keys go on. A key's entries are lent together, and
// everyone else reads only their Key.

// Lend lends an entry of a locked shard to the caller.
func (sh *Shard) Lend(en *Entry) {
	switch {
	case en.onLoan: // to the caller, who wants the key more than once
	case en.has(flagSiblings):
		sh.Each(&en.Key, sh.lend)
	default:
		sh.lend(en)
	}
}

func (sh *Shard) lend(en *Entry) {
	en.onLoan = true
	sh.lent++
}

// Borrow borrows an entry that cannot have been removed.
func (sh *Shard) Borrow(en *Entry) {
	sh.Lock()
	defer sh.Unlock()
	sh.awaitKey(sh.table.Hash(&en.Key), &en.Key)
	sh.Lend(en)
}

// Borrow borrows the entry of a key that the limit can read, and may add it. If it
// returns no entry, there is nothing to Return.
func (t *Table) Borrow(key *Key, l *Limit, add bool) (*Shard, *Entry) {
	sh, hash := t.Lock(key)
	defer sh.Unlock()
	var en *Entry
	if add {
		en = sh.Open(hash, key, l)
	} else {
		en = sh.Find(hash, key, l)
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
		sh.TakeBack(en)
	}
	sh.Unlock()
}

// TakeBack is Return for a locked shard. It may be repeated for a key while that stays locked.
func (sh *Shard) TakeBack(en *Entry) {
	switch {
	case !en.onLoan: // it is back already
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
		sh.returned.Signal()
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
	sh.lockFor(func() (keys Marks) {
		for _, en := range sh.appendPage(make([]*Entry, 0, pageSize), n) {
			keys |= sh.markIfOnLoan(en)
		}
		return keys
	})
	entries, exists := sh.appendPage(make([]*Entry, 0, pageSize), n), n < len(sh.pages)
	for _, en := range entries {
		sh.Lend(en)
	}
	sh.Unlock()
	prefetchCounts(entries)
	for _, en := range entries {
		visit(sh, en)
	}
	sh.Return(entries...)
	return exists
}
