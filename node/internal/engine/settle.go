package engine

import (
	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
)

// Usage returns what a request of cost 0 would be told, and how much of the
// limit is used. It adds no key to the table, and changes no key's rule.
func (e *Engine) Usage(now int64, l *Limit, key Key) (used int64, v bucket.Verdict) {
	sh, entries := e.table.BorrowAll(make([]*table.Entry, 0, 2), &key)
	defer sh.Return(entries...)
	var spare table.Entry
	en := sh.View(&spare, entries, l, e.Time(now))
	r := l.Read(&en.State, e.Time(now), tolerance(l, e.members.Load()))
	return r.Used, l.Decide(&en.State, &r, bucket.Demand{})
}

// Receipt is what is needed to change the cost of an admitted request.
type Receipt struct {
	limit    *Limit
	key      Key
	cost     int64
	spend    bucket.Spend
	overflow bool
}

// Receipt returns the receipt of a charge that was Counted.
func (c *Charge) Receipt() Receipt {
	return Receipt{limit: c.Limit, key: c.Key, cost: c.Cost, spend: c.reading.Spend(c.Cost), overflow: c.Overflow}
}

// Key returns the key that was charged.
func (c *Receipt) Key() Key { return c.key }

// Overflow reports whether the key is that of a coarse counter, which many clients share.
func (c *Receipt) Overflow() bool { return c.overflow }

// settled is what a settlement leaves to be done under mu.
type settled struct {
	tell     bool
	from     int64      // the oldest slice that it has changed
	forgiven []outgoing // cells that are not this replica's own
}

// Settle changes what a charge has cost. A cost of 0 gives all of it back, which
// is how a concurrency slot is freed. A higher cost is counted even past the
// limit, and so delays later requests. Settle a receipt only once.
func (e *Engine) Settle(now int64, c *Receipt, cost int64) {
	if cost == c.cost {
		return
	}
	var rest settled
	sh, en := e.table.Borrow(&c.key, c.limit, cost > c.cost && !c.overflow)
	switch {
	case en == nil:
		return
	case cost > c.cost:
		rest = e.chargeMore(now, sh, en, cost-c.cost)
	default:
		rest = e.refund(now, sh, en, c, c.cost-cost)
	}
	sh.Return(en)
	if !c.overflow && e.members.Load() > 1 && (rest.tell || rest.forgiven != nil) {
		e.tellSettled(now, c, rest)
	}
}

// GiveBack refunds units for which there is no receipt, down to a usage of 0. A
// window gives back its newest charges first, and a bucket lowers its level.
func (e *Engine) GiveBack(now int64, l *Limit, key Key, units int64) {
	var receipts []Receipt
	if sh, en := e.table.Borrow(&key, l, false); en != nil {
		r := e.read(sh, en, now)
		for spend, n := range en.Limit.Latest(&en.State, &r, units) {
			receipts = append(receipts, Receipt{limit: l, key: key, cost: n, spend: spend})
		}
		sh.Return(en)
	}
	for i := range receipts {
		e.Settle(now, &receipts[i], 0)
	}
}

func (e *Engine) chargeMore(now int64, sh *table.Shard, en *table.Entry, more int64) settled {
	r := e.read(sh, en, now)
	charge(sh, en, &r, more)
	e.spendShare(en, e.contestOf(en), more)
	allowed := e.ownShare(en.Limit, en.Limit.Room(&r, bucket.Demand{}), e.members.Load())
	return settled{tell: en.Unconfirmed.Age(e.confirmed.Load()) > allowed/2, from: r.Slice}
}

func (e *Engine) refund(now int64, sh *table.Shard, en *table.Entry, c *Receipt, n int64) settled {
	r := e.read(sh, en, now)
	unconfirmed := en.Unconfirmed.Age(e.confirmed.Load())
	// No one else has heard of what was spent of the share since the last sync.
	unheard := en.Dirty() && !en.Contested() && en.Unconfirmed.In(e.epoch.Load()) >= n
	from, owner := en.Limit.Refund(&en.State, &r, self, c.spend, n)
	sh.Changed(en)
	if owner != self {
		return settled{forgiven: []outgoing{{key: en.Key, limit: en.Limit, cells: en.State.Counts().Delta(nil, owner, from)}}}
	}
	// A dirty entry of slots is queued from its lease, which is never older than the present slice.
	if !en.Dirty() || !en.Limit.Holds() || from < r.Slice {
		sh.MarkDirty(en, from)
	}
	en.Unconfirmed.Keep(unconfirmed - n)
	return settled{tell: !unheard, from: from}
}

// tellSettled tells the key's home at once, since the client's next request may be on
// its way there.
func (e *Engine) tellSettled(now int64, c *Receipt, rest settled) {
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.enqueue(rest.forgiven)
	if !rest.tell {
		return
	}
	if sh, en := e.table.Borrow(&c.key, c.limit, false); en != nil {
		k := e.contest(now, sh, en)
		if k.refundedAt == 0 || rest.from < k.refundedFrom {
			k.refundedFrom = rest.from
		}
		k.refundedAt, k.fullUntil = now, 0
		if e.hold == 0 || en.Unconfirmed.Age(e.confirmed.Load()) > 0 {
			e.tell(now, k)
		} else {
			e.oweHome(k, false) // there is no share to renew
		}
		sh.Return(en)
	}
	e.advance(s)
}

// renewLease keeps the slots that this replica holds from expiring.
func renewLease(sh *table.Shard, en *table.Entry, r *bucket.Reading) {
	sh.MarkLeased(en)
	if from, moved := en.Limit.Renew(&en.State, r, self); moved {
		sh.MarkDirty(en, from)
	}
}

func (e *Engine) renewLeases(now int64) {
	e.table.TakeLeased(func(sh *table.Shard, en *table.Entry, _ int64) {
		r := e.read(sh, en, now)
		if en.State.Counts().Spent(self, 0) > 0 {
			renewLease(sh, en, &r)
		}
	})
}
