package decide

import (
	"context"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// isPlain reports whether all that a key on the default plan needs of the limit is one
// charge. Overrides are left to plainLimit, as they come later.
func (l *limit) isPlain() bool {
	t := &l.tiers[l.defaultTier]
	return l.by == KindClient && !l.list && !l.followed && !l.concurrent && !l.shadow && !l.leaky && !l.exempts && !l.singlesOut &&
		!t.Unlimited && t.OnPartition <= policy.PartitionLocal
}

// plainLimit returns the limit of a request that gives only a plain limit and a key, as
// Allow does, or else nil.
func (d *Decider) plainLimit(req *Request) *limit {
	if len(req.Limits) != 1 || req.Key == "" || req.Cost != 0 || req.Plan != "" || req.Token != "" || req.TokenDigest != nil ||
		req.Client != "" || req.Addr.IsValid() || req.Terms != nil || req.Also != nil || req.DefaultRates != nil {
		return nil
	}
	if l := d.find(req.Limits[0]); l != nil && l.plain && !l.overridden && l.kept == nil {
		return l
	}
	return nil
}

// layOutPlain is add, less the steps that would do nothing for a plain limit. It leaves
// out all that depends on the key, so the next plain request under the limit can skip it.
func (d *Decider) layOutPlain(ctx context.Context, l *limit, req *Request, ck *Check) {
	ck.reset()
	d.identify(ctx, &ck.who, req, false)
	pt := ck.addPart(l)
	pt.tier, pt.tierIndex, pt.tallies, pt.end = &l.tiers[l.defaultTier], int32(l.defaultTier), 1, 1
	ck.charges = append(ck.charges, engine.Charge{Limit: pt.tier.stranger, Cost: pt.tier.Cost})
	ck.plain = l
}

// aimPlain points a check that has been laid out at a key.
func (d *Decider) aimPlain(now int64, key string, ck *Check) {
	pt, c := &ck.parts[0], &ck.charges[0]
	ck.now, ck.who.now, ck.who.key = now, now, key
	ck.refusing, pt.refusedAs, c.Unconfirmed, c.Counted, c.Overflow = false, Allowed, false, false, false
	d.digests.name(&pt.Subject, KindClient, key, now)
	pt.limit.keyInto(&c.Key, &pt.Subject)
}
