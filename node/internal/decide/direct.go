package decide

import (
	"encoding/binary"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// directTier returns the terms of a limit under which a bare Key needs no Plan,
// since every key gets the same terms and a single charge. Otherwise it returns nil.
func (d *Decider) directTier(l *limit) *tier {
	t := &l.tiers[l.PlanTier(d.policy.DefaultPlan())]
	alike := l.by == KindClient || l.by == KindHeader ||
		l.by == KindToken && d.policy.NumTokens() == 0 && d.accounts == nil
	singled := l.tiers[len(l.tiers)-1].Override != "" || len(l.overrides) > 0 || len(d.blocks) > 0 ||
		!d.policy.Exempt().Empty() || !l.Exempt().Empty()
	single := !t.Unlimited && !l.Shadow() && l.Algorithm() != bucket.LeakyBucket && l.NumReservations() == 0 &&
		t.OnPartition <= policy.PartitionLocal
	if alike && !singled && single {
		return t
	}
	return nil
}

// Direct reports whether Allow may decide on a limit.
func (d *Decider) Direct(limit string) bool {
	l := d.find(limit)
	return l != nil && l.direct != nil
}

// Allow is Begin and End for a request with one limit and only a Key, where nothing
// in the policy tells one key from another and the peers need not hear. For any
// other it charges nothing and reports false. A slot is taken only if there is a
// receipt to fill in.
func (d *Decider) Allow(now int64, limit, key string, dec *Decision, receipt *Receipt) (decided bool) {
	l := d.find(limit)
	if l == nil || l.direct == nil || key == "" || receipt == nil && l.concurrent() {
		return false
	}
	var c engine.Charge
	c.Limit, c.Cost = l.direct.stranger, l.direct.Cost
	first, second := d.digests.of(key, now)
	le, salt := binary.LittleEndian, &l.salts[l.by]
	le.PutUint64(c.Key[:8], first^le.Uint64(salt[:8]))
	le.PutUint64(c.Key[8:], second^le.Uint64(salt[8:]))
	if !d.engine.CheckOne(now, &c) {
		return false
	}
	v, rule := &c.Verdict, &l.direct.Rule
	dec.Allowed, dec.Name, dec.Limit, dec.Window = v.Allowed, l.name, rule.Amount, rule.Window
	if dec.Remaining, dec.RetryAfter, dec.ResetAfter = v.Remaining, v.RetryAfter, v.ResetAfter; !v.Allowed {
		dec.Reason = reasonOf(&c)
	}
	if receipt != nil {
		if dec.Concurrent = l.concurrent(); dec.Concurrent {
			dec.Window = 0
		}
		receipt.Receipt, receipt.limit = c.Receipt(), l
	}
	l.counts[first%stripes].byReason[dec.Reason].Add(1)
	return true
}
