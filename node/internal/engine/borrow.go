package engine

import "github.com/gossiplimit/gossiplimit/node/internal/table"

// shardsOf finds the shard of each charge.
func (e *Engine) shardsOf(charges []Charge) (shards table.Locks) {
	for i := range charges {
		c := &charges[i]
		c.hash = e.table.Hash(&c.Key)
		c.shard = e.table.Shard(c.hash)
		shards.Add(c.hash)
	}
	return shards
}

// borrow borrows the entries of a request, and adds those that are missing. It goes by
// rising shard, so that no two requests can wait for each other.
func (e *Engine) borrow(charges []Charge) table.Locks {
	for {
		shards := e.shardsOf(charges)
		var borrowed table.Locks
		for sh := range e.table.Each(&shards) {
			if c := e.borrowFrom(sh, charges); c != nil {
				c.Key, c.Overflow = e.table.OverflowKey(c.Limit, &c.Key), true
				e.stats.overflows.Add(1)
			} else {
				borrowed.AddShard(sh)
			}
		}
		if borrowed == shards {
			return shards
		}
		e.returnAll(&borrowed, charges) // an overflow counter may lie in an earlier shard
	}
}

// borrowFrom borrows the entries that lie in one shard, all at once. If the table has no
// room for a charge's key, it borrows none and returns that charge.
func (e *Engine) borrowFrom(sh *table.Shard, charges []Charge) (unplaced *Charge) {
	sh.Lock()
	defer sh.Unlock()
	awaitKeys(sh, charges)
	for i := 0; i < len(charges); i++ {
		c := &charges[i]
		if c.shard != sh {
			continue
		}
		switch c.entry = sh.Find(c.hash, &c.Key, c.Limit); {
		case c.entry != nil:
		case !c.Overflow && !e.table.Admits(c.Limit):
			return c
		case sh.HasRoom():
			c.entry = sh.Add(c.hash, &c.Key, c.Limit)
		default:
			sh.Grow()
			awaitKeys(sh, charges)
			i = -1 // the shard has been let go
		}
	}
	for i := range charges {
		if c := &charges[i]; c.shard == sh {
			sh.Lend(c.entry)
		}
	}
	return nil
}

// awaitKeys returns once the charges' keys in a locked shard are the caller's to use.
func awaitKeys(sh *table.Shard, charges []Charge) {
	onLoan := func() (keys table.Marks) {
		for i := range charges {
			if c := &charges[i]; c.shard == sh {
				keys |= sh.OnLoan(c.hash, &c.Key)
			}
		}
		return keys
	}
	for i := range charges {
		if c := &charges[i]; c.shard == sh && sh.Busy(c.hash, &c.Key) {
			sh.Await(onLoan)
			return
		}
	}
}

// returnAll returns the charges' entries that lie in some shards. A request that is not
// counted so leaves no key behind.
func (e *Engine) returnAll(shards *table.Locks, charges []Charge) {
	e.table.LockEach(shards)
	for i := range charges {
		if c := &charges[i]; shards.Has(c.hash) {
			c.shard.TakeBack(c.entry)
		}
	}
	e.table.Unlock(shards)
}
