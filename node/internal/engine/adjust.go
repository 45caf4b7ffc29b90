package engine

import (
	"github.com/gossiplimit/gossiplimit/bucket"
)

// Usage returns what a request of cost 0 would be told, and how much of the
// limit is used. It adds no key to the table.
func (e *Engine) Usage(now int64, l *Limit, key Key) (used int64, v bucket.Verdict) {
	sh, hash := e.table.lock(&key)
	defer sh.mu.Unlock()
	en := sh.find(hash, &key, l)
	if en == nil {
		en = &entry{key: key, limit: l, flags: flagInherit}
	}
	r := e.read(sh, en, now)
	if en.limit != l {
		en = &entry{key: key, limit: l, state: en.state.Clone()}
		r = e.read(sh, en, now)
	}
	return r.Used, l.Decide(&en.state, &r, bucket.Demand{})
}

// Receipt is what is needed to change the cost of an admitted request.
type Receipt struct {
	limit       *Limit
	key         Key
	cost, slice int64
	overflow    bool
}

// Receipt returns the receipt of a charge that was Counted.
func (c *Charge) Receipt() Receipt {
	return Receipt{limit: c.Limit, key: c.Key, cost: c.Cost, slice: c.reading.Slice, overflow: c.Overflow}
}

// Key returns the key that was charged.
func (c *Receipt) Key() Key { return c.key }

// Settle changes what a charge has cost. A cost of 0 gives all of it back, which
// is how a concurrency slot is freed. A higher cost is counted even past the
// limit, and so delays later requests. Settle a receipt only once.
func (e *Engine) Settle(now int64, c *Receipt, cost int64) {
	if cost == c.cost {
		return
	}
	sh, hash := e.table.lock(&c.key)
	en := sh.find(hash, &c.key, c.limit)
	if en == nil && cost > c.cost && !c.overflow {
		en = sh.open(hash, &c.key, c.limit)
	}
	tell := en != nil && e.settle(now, sh, en, c, cost)
	sh.mu.Unlock()
	if tell && !c.overflow && e.members.Load() > 1 {
		e.pushKey(now, pushed{key: c.key, limit: c.limit})
	}
}

// settle reports whether peers should hear of the change ahead of the stream.
func (e *Engine) settle(now int64, sh *shard, en *entry, c *Receipt, cost int64) bool {
	var r bucket.Reading
	e.readInto(&r, sh, en, now)
	if more := cost - c.cost; more > 0 {
		room := max(0, en.limit.Room(&r, bucket.Demand{}))
		tell := e.standing(now, en, more, room, e.members.Load()) != withinShare
		sh.charge(en, &r, more)
		e.spendFreely(en, more)
		return tell
	}
	slice, refund := c.slice, c.cost-cost
	if en.limit.is(bucket.Concurrency) {
		sh.lease(en, &r)
		slice, refund = r.Slice, min(refund, en.state.Counts().Spent(self, r.Slice))
	}
	en.limit.Add(&en.state, e.Time(now), slice, self.Refunds(), refund)
	// A dirty entry of slots is queued from its lease, which is never older.
	if !en.has(flagDirty) || !en.limit.is(bucket.Concurrency) {
		sh.markDirty(en, slice)
	}
	sh.changed(en)
	en.spent.keep(en.spent.age(e.confirmed.Load()) - refund)
	return en.hot != nil || en.has(flagPushed)
}

// Reset forgives a key's usage on every member, under every window and
// algorithm. Held slots are left alone. What peers spend before they hear of it,
// or have not yet reported, stays counted.
func (e *Engine) Reset(now int64, key Key) {
	var records []outgoing
	sh, _ := e.table.lock(&key)
	sh.each(&key, func(en *entry) { e.read(sh, en, now) })
	sh.each(&key, func(en *entry) {
		if !en.limit.is(bucket.Concurrency) {
			en.flags &^= flagOver
			records = append(records, outgoing{key: key, limit: en.limit, cells: en.limit.Reset(nil, &en.state), reset: true})
		}
	})
	sh.mu.Unlock()
	e.relay(records)
}

// lease keeps the slots that this replica holds in the current slice, by giving
// them back in older ones. The slots of a replica that has died stay behind, and
// expire with their slice.
func (sh *shard) lease(en *entry, r *bucket.Reading) {
	if !en.has(flagLeased) {
		en.flags |= flagLeased
		sh.leases = append(sh.leases, en)
		sh.table.leased.add(sh.number)
	}
	counts := en.state.Counts()
	if counts.Get(r.Slice, self) > 0 {
		return // whoever charged this slice has moved the rest already
	}
	for i := 0; i < counts.Len() && counts.Slice(i) < r.Slice; i++ {
		slice := counts.Slice(i)
		if held := counts.Get(slice, self) - counts.Get(slice, self.Refunds()); held > 0 {
			counts.Add(slice, self.Refunds(), held)
			counts.Add(r.Slice, self, held)
			sh.markDirty(en, slice)
		}
	}
}

func (e *Engine) renewLeases(now int64) {
	e.table.leased.take(func(number int) {
		sh := &e.table.shards[number]
		sh.mu.Lock()
		defer sh.mu.Unlock()
		leases := sh.leases
		sh.leases = nil
		for _, en := range leases {
			en.flags &^= flagLeased
			if r := e.read(sh, en, now); en.state.Counts().Spent(self, 0) > 0 {
				sh.lease(en, &r)
			}
		}
	})
}
