package admit

import "github.com/gossiplimit/gossiplimit/node/internal/store"

// Settle changes what a charge has cost. A cost of 0 gives all of it back, which
// is how a concurrency slot is freed. A higher cost is counted even past the
// limit, and so delays later requests. Settle a receipt only once.
func (a *Admission) Settle(now int64, r *store.Receipt, cost int64) {
	switch {
	case cost > r.Cost:
		more := [...]store.Charge{r.More(cost - r.Cost)}
		a.Check(now, more[:])
	case cost < r.Cost:
		refund := a.store.Refund(now, r, r.Cost-cost)
		if refund.Heard && a.gossip.Members() > 1 {
			a.tellRefund(now, r, refund)
		}
	}
}

// GiveBack refunds units for which there is no receipt, down to a usage of 0. A
// window gives back its newest charges first, and a bucket lowers its level. What is left
// comes off the charges that peers have yet to sync.
func (a *Admission) GiveBack(now int64, l *store.Limit, key store.Key, units int64) {
	for _, r := range a.store.LatestReceipts(now, l, key, units) {
		units -= r.Cost
		a.Settle(now, &r, 0)
	}
	if units > 0 {
		a.gossip.RefundUnsynced(now, l, key, units)
	}
}

// tellRefund tells the key's home of a refund at once, since the client's next request may be
// on its way there. An unexpected one goes to every member, or it would refuse without asking.
func (a *Admission) tellRefund(now int64, r *store.Receipt, refund store.Refunded) {
	a.begin(now)
	defer a.end()
	en := a.store.Open(&r.Key, r.Limit)
	if en == nil {
		return
	}
	defer a.store.Release(en)
	k := a.contest(en)
	if k.refundedAt == 0 || refund.From < k.refundedFrom {
		k.refundedFrom = refund.From
	}
	k.refundedAt = max(1, a.number)
	a.tell(k)
	if refund.Unexpected && a.mayWarn() {
		cells := a.store.OwnCells(en, refund.From)
		for _, m := range a.homes.members[1:] {
			a.outbox.add(m.ID, cells)
		}
	}
}
