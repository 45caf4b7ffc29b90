package table

// Whoever finds a key on loan waits in its shard's line. The first in line marks the keys that
// it waits for, and newcomers who want those join the line. Otherwise a busy key could be
// borrowed again each time before a waiter had woken, for ever.
//
// Only those who hold no shard's lock, and no loan from this shard or a later one, may wait.

// Marks is a set of keys of one shard. It has a bit for each, which one in 64 shares.
type Marks uint64

func mark(hash uint64) Marks { return 1 << (hash >> 42 % 64) }

// Busy reports whether a key of a locked shard is on loan, or is kept for the first in line.
func (sh *Shard) Busy(hash uint64, key *Key) bool {
	return (sh.lent > 0 || sh.awaited) && sh.wanted&mark(hash)|sh.OnLoan(hash, key) != 0
}

// OnLoan returns the mark of a key of a locked shard if it is on loan, and otherwise none.
func (sh *Shard) OnLoan(hash uint64, key *Key) (m Marks) {
	sh.Each(key, func(en *Entry) {
		if en.onLoan {
			m = mark(hash)
		}
	})
	return m
}

func (sh *Shard) markIfOnLoan(en *Entry) Marks {
	if !en.onLoan {
		return 0
	}
	return mark(sh.table.Hash(&en.Key))
}

// Await waits in line until none of the caller's keys is on loan. It lets go of the shard's
// lock meanwhile, and calls onLoan under it.
func (sh *Shard) Await(onLoan func() Marks) {
	sh.Unlock()
	sh.line <- struct{}{}
	sh.Lock()
	for keys := onLoan(); keys != 0; keys = onLoan() {
		sh.awaited, sh.wanted = true, sh.wanted|keys
		sh.returned.Wait()
	}
	sh.awaited, sh.wanted = false, 0
	<-sh.line
}

// awaitKey returns once a key of the locked shard is the caller's to use.
func (sh *Shard) awaitKey(hash uint64, key *Key) {
	if sh.Busy(hash, key) {
		sh.Await(func() Marks { return sh.OnLoan(hash, key) })
	}
}

// lockFor locks the shard for a scan, once none of the entries that it wants is on loan.
// A scan comes too seldom to starve anyone, so it may pass the line.
func (sh *Shard) lockFor(onLoan func() Marks) {
	sh.Lock()
	if sh.lent > 0 && onLoan() != 0 {
		sh.Await(onLoan)
	}
}
