package store

import (
	"github.com/gossiplimit/gossiplimit/bucket"
)

// Mode says what a charge does to its request.
type Mode uint8

const (
	// Enforce refuses the request if the cost does not fit.
	Enforce Mode = iota
	// Shadow gives a verdict on what is known, and counts the cost if it fits.
	// It never refuses or delays the request.
	Shadow
	// Tally counts the cost whether it fits or not.
	Tally
)

// Charge is one limit's part in a request.
type Charge struct {
	Limit *Limit
	Key   Key
	Cost  int64
	// Withheld is the part of the limit that this request may not use.
	Withheld int64
	Mode     Mode
	// Provisional says that the client's plan is not known yet. A key that has been
	// counted before then keeps its limit, and the charge is judged by that.
	Provisional bool
	// Refundable says that requests under this limit often give back their cost as they end.
	Refundable bool

	// Granted says that the key's home has made room for the cost.
	Granted bool
	// Unconfirmed marks a refusal by a strict limit whose home did not answer.
	Unconfirmed bool
	// Counted says that the cost, which may be 0, has been counted.
	Counted bool
	// Overflow says that the table had no room, and that Key is now that of a
	// coarse counter, which this replica alone keeps for many clients.
	Overflow bool
	// Verdict is this limit's answer. If another refuses, nothing is charged,
	// though Remaining has the cost taken off.
	Verdict bucket.Verdict

	hash    uint64
	entry   *Entry
	reading bucket.Reading
	// more says that this is a further cost of a charge in some slice, and carried is its Receipt's.
	more, carried bool
	slice         int64
}

// Entry returns the charge's entry, between Lock and Unlock.
func (c *Charge) Entry() *Entry { return c.entry }

// Ceiling is the highest usage at which the charge may leave its key.
func (c *Charge) Ceiling() int64 { return max(0, c.Limit.Capacity()-c.Withheld) }

// Used is the usage on which the verdict rests.
func (c *Charge) Used() int64 { return c.reading.Used }

// Refuses reports whether the charge stops its request.
func (c *Charge) Refuses() bool { return c.Mode == Enforce && !c.Verdict.Allowed }

// DecideBehind gives a locked charge the verdict that it has if so much usage comes
// before it, whatever is counted here.
func (c *Charge) DecideBehind(ahead int64) {
	c.reading.Used = min(c.reading.Used, ahead)
	c.decide(ahead - c.reading.Used)
}

func (c *Charge) decide(promised int64) {
	demand := bucket.Demand{Cost: c.Cost, Withheld: c.Withheld, Promised: promised}
	c.Limit.DecideInto(&c.Verdict, &c.entry.state, &c.reading, demand)
}

// Admitted reports whether a decided request may go ahead.
func Admitted(charges []Charge) bool {
	for i := range charges {
		if charges[i].Refuses() {
			return false
		}
	}
	return true
}

// Lock locks the entries of a request, and gives each charge its verdict on the counts
// that are here. No two of the charges may have one key and the same slices. The caller may Conclude, and
// must Unlock.
func (s *Store) Lock(now int64, charges []Charge, locks *Locks) {
	for !s.openAll(charges, locks) {
		s.Unlock(charges, locks) // an overflow counter lies in another shard
	}
	clock := s.Time(now)
	for i := range charges {
		c := &charges[i]
		c.Granted = false // a caller may use a charge again
		c.Unconfirmed = false
		en := c.entry
		if c.Overflow {
			s.stats.noteNoRoom(c.Limit, clock)
		}
		if c.Provisional {
			c.Limit = en.limit
		}
		if en.limit != c.Limit {
			s.changeLimit(now, en, c.Limit)
		}
		s.inherit(en, clock)
		c.Limit.ReadInto(&c.reading, &en.state, clock)
		c.decide(0)
	}
}

// changeLimit gives an entry the limit of a request, and tells the peers even if that is
// refused: they must drain a bucket, and report a key's usage, as this replica does.
func (s *Store) changeLimit(now int64, en *Entry, l *Limit) {
	same := en.limit.Shape == l.Shape
	s.Adopt(now, en, l)
	if !same {
		s.markNewLimit(en, l.Slice(s.Time(now)))
	}
}

// openAll locks the charges' shards and gives each its entry. It reports false if it has
// had to move a charge to an overflow counter.
func (s *Store) openAll(charges []Charge, locks *Locks) (opened bool) {
	*locks = Locks{}
	for i := range charges {
		c := &charges[i]
		c.hash = s.hash(&c.Key)
		locks.add(c.hash)
	}
	s.lockAll(locks)
	opened = true
	for i := range charges {
		c := &charges[i]
		c.entry = s.shardOf(c.hash).find(c.hash, &c.Key, c.Limit)
		if c.entry == nil && !s.place(c) {
			opened = false
		}
	}
	return opened
}

// place adds the entry of a charge, or reports false and moves it to an overflow counter.
func (s *Store) place(c *Charge) bool {
	if !c.Overflow && !s.hasRoom(c.Limit) {
		c.Key = s.overflowKey(c.Limit, &c.Key)
		c.Overflow = true
		s.stats.overflows.Add(1)
		return false
	}
	c.entry = s.shardOf(c.hash).add(c.hash, &c.Key, c.Limit)
	if c.Overflow {
		c.entry.flags |= flagLocal
	}
	return true
}

// Unlock ends a Lock. A request that has not been counted leaves no key behind, but for
// the mark of a refusal, which is left to the sweep.
func (s *Store) Unlock(charges []Charge, locks *Locks) {
	for i := range charges {
		if c := &charges[i]; c.entry != nil && !c.entry.Refused() {
			s.shardOf(c.hash).removeIfIdle(c.entry)
		}
	}
	s.unlockAll(locks)
}

// Conclude ends a locked request whose verdicts are final. It counts all of its charges or none.
func (s *Store) Conclude(charges []Charge) {
	admitted := Admitted(charges)
	for i := range charges {
		c := &charges[i]
		c.Counted = admitted && (c.Mode != Shadow || c.Verdict.Allowed)
		switch {
		case c.Counted && c.Cost > 0:
			s.spend(c)
		case c.Refuses() && !c.Verdict.Never && !c.Unconfirmed:
			c.entry.refused = c.Limit.sweeps
			s.stats.observe(c.Limit, c.reading.Used)
		}
	}
}

func (s *Store) spend(c *Charge) {
	if c.more {
		s.chargeMore(c)
	} else {
		s.charge(c.entry, &c.reading, c.Cost)
	}
	if !c.Granted {
		// The entry is dirty by now, so the sync that ends this epoch is sure to send it.
		c.entry.unconfirmed.add(s.epochs.present.Load(), c.Cost)
	}
}

func (s *Store) charge(en *Entry, r *bucket.Reading, cost int64) {
	if en.limit.Holds() {
		s.lease(en, r)
	}
	en.limit.Charge(&en.state, r, self, cost)
	if !en.has(flagDirty) {
		s.markDirty(en, r.Slice)
	}
	s.changed(en, true)
}
