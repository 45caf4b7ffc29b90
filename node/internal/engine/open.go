package engine

import "github.com/gossiplimit/gossiplimit/node/internal/table"

// A request takes the entries of all its charges at once or not at all, so no two requests
// can wait for each other.

// open locks the charges' shards, and finds or adds their entries.
func (e *Engine) open(charges []Charge) table.Locks {
	for {
		locks := e.lockAll(charges)
		c := e.findEntries(charges)
		if c == nil {
			return locks
		}
		e.table.Unlock(&locks)
		e.table.MakeRoom(&c.Key)
	}
}

// lockAll locks the charges' shards, at a moment when none of their keys is on loan.
func (e *Engine) lockAll(charges []Charge) (locks table.Locks) {
	for i := range charges {
		c := &charges[i]
		c.hash = e.table.Hash(&c.Key)
		c.shard = e.table.Shard(c.hash)
		locks.Add(c.hash)
	}
	e.table.LockEach(&locks)
	for i := 0; i < len(charges); i++ {
		if c := &charges[i]; c.shard.OnLoan(c.hash, &c.Key) {
			e.table.Unlock(&locks)
			e.table.Await(&c.Key)
			e.table.LockEach(&locks)
			i = -1
		}
	}
	return locks
}

// findEntries returns a charge for which it must be called again: its shard has to grow,
// or it has been moved to an overflow counter, whose shard may not be locked.
func (e *Engine) findEntries(charges []Charge) (unfound *Charge) {
	for i := range charges {
		c := &charges[i]
		switch c.entry = c.shard.Find(c.hash, &c.Key, c.Limit); {
		case c.entry != nil:
		case !c.Overflow && !e.table.Admits(c.Limit):
			c.Key, c.Overflow = e.table.OverflowKey(c.Limit, &c.Key), true
			e.stats.overflows.Add(1)
			return c
		case !c.shard.HasRoom():
			return c
		default:
			c.entry = c.shard.Add(c.hash, &c.Key, c.Limit)
		}
		if c.Provisional {
			c.Limit = c.entry.Limit
		}
		if c.Overflow {
			c.entry.KeepLocal()
		}
	}
	return nil
}

// unlock ends a check that has kept its shards.
func (e *Engine) unlock(locks *table.Locks, charges []Charge) {
	for i := range charges {
		charges[i].shard.RemoveIfIdle(charges[i].entry)
	}
	e.table.Unlock(locks)
}

// lend trades the locks of the charges' shards for a loan of their entries.
func (e *Engine) lend(locks *table.Locks, charges []Charge) {
	for i := range charges {
		c := &charges[i]
		c.lent = c.shard.Lend(c.entry)
	}
	e.table.Unlock(locks)
}

// borrowAgain borrows the entries of a check that waits, which its contests have kept.
func (e *Engine) borrowAgain(charges []Charge) {
	locks := e.lockAll(charges)
	e.lend(&locks, charges)
}

func (e *Engine) returnAll(charges []Charge) {
	for i := range charges {
		if c := &charges[i]; c.lent {
			c.shard.Return(c.entry)
		}
	}
}
