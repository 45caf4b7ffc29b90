package store

import (
	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
)

// Receipt is what is needed to change the cost of an admitted request.
type Receipt struct {
	Limit *Limit
	Key   Key
	Cost  int64
	// Overflow says that the key is that of a coarse counter, which many clients share.
	Overflow bool
	// Restored says that a budget's charge was missing here until the receipt brought it. Peers
	// must be sent it before they can hear of its refund.
	Restored bool
	carried  bool
	spend    bucket.Spend
}

// settleIn returns the column in which this replica settles a receipt, and notes its use.
func (en *Entry) settleIn(carried bool) crdt.Replica {
	if !carried {
		return self
	}
	en.flags |= flagSettled
	return settler
}

// More returns the charge that adds n units to the receipt's cost, whether or not they fit.
func (r *Receipt) More(n int64) Charge {
	return Charge{
		Limit: r.Limit, Key: r.Key, Cost: n, Mode: Tally, Provisional: true, Overflow: r.Overflow,
		more: true, carried: r.carried, slice: r.spend.Slice,
	}
}

func (s *Store) chargeMore(c *Charge) {
	en := c.entry
	slice := en.limit.ChargeMore(&en.state, &c.reading, en.settleIn(c.carried), c.slice, c.Cost)
	if !en.has(flagDirty) || slice < c.reading.Slice {
		s.markDirty(en, slice)
	}
	s.changed(en, true)
}

// Receipt returns the receipt of a charge that was Counted.
func (c *Charge) Receipt() Receipt {
	return Receipt{Limit: c.Limit, Key: c.Key, Cost: c.Cost, Overflow: c.Overflow, spend: c.reading.Spend(c.Cost)}
}

// LatestReceipts returns receipts for the last units of a key's usage. A window has them
// for its newest charges, and a bucket has one for its level.
func (s *Store) LatestReceipts(now int64, l *Limit, key Key, units int64) (receipts []Receipt) {
	sh, hash := s.lock(&key)
	defer sh.Unlock()
	en := sh.open(hash, &key, l) // it may inherit some
	if en == nil {
		return nil
	}
	defer sh.removeIfIdle(en)
	reading := s.Read(now, en)
	for spend, cost := range en.limit.Latest(&en.state, &reading, units) {
		receipts = append(receipts, Receipt{Limit: l, Key: key, Cost: cost, spend: spend})
	}
	return receipts
}

// Refunded says what peers need to know of a refund.
type Refunded struct {
	// Heard says that a peer may have heard of the charge, and so wants this replica's cells
	// from the slice From onward.
	Heard bool
	From  int64
	// Unexpected says that the key was over half full, and had had no refund.
	Unexpected bool
}

// Refund gives back n units of a receipt.
func (s *Store) Refund(now int64, c *Receipt, n int64) Refunded {
	spend := c.spend
	spend.Reset = s.resetSince(now, c)
	sh, hash := s.lock(&c.Key)
	defer sh.Unlock()
	en := sh.find(hash, &c.Key, c.Limit)
	if en == nil {
		return Refunded{}
	}
	reading := s.Read(now, en)
	unconfirmed := s.Unconfirmed(en)
	unsent := en.has(flagDirty) && en.unconfirmed.in(s.epochs.present.Load()) >= n
	unexpected := !en.GivesBack() && reading.Used > en.limit.Capacity()/2
	column := en.settleIn(c.carried)
	from, owner := en.limit.Refund(&en.state, &reading, column, spend, n)
	s.changed(en, false)
	if owner != column {
		s.sendColumn(en, owner, from)
		return Refunded{}
	}
	// A dirty entry of slots is queued from its lease, which is never later than the present slice.
	if !en.has(flagDirty) || !en.limit.Holds() || from < reading.Slice {
		s.markDirty(en, from)
	}
	en.unconfirmed.keep(unconfirmed - n)
	return Refunded{Heard: !c.Overflow && (en.Pinned() || !unsent), From: from, Unexpected: unexpected}
}

// lease keeps the slots that this replica holds from expiring, from now on.
func (s *Store) lease(en *Entry, r *bucket.Reading) {
	if !en.has(flagLeased) {
		s.enqueue(leased, en, 0)
	}
	s.renew(en, r)
}

func (s *Store) renew(en *Entry, r *bucket.Reading) {
	if from, moved := en.limit.Renew(&en.state, r, self); moved {
		s.markDirty(en, from)
	}
}

func (s *Store) renewLeases(now int64) {
	s.drain(leased, func(c change) (stays bool) {
		reading := s.Read(now, c.entry)
		s.renew(c.entry, &reading)
		return c.entry.OwnSlots() > 0
	})
}
