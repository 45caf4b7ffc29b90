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
		req.Terms != nil || req.Also != nil || req.DefaultRates != nil {
		return nil
	}
	if l := d.find(req.Limits[0]); l != nil && l.plain && !l.overridden && l.kept == nil {
		return l
	}
	return nil
}

// addPlain is add, less the steps that would do nothing for a plain limit.
func (d *Decider) addPlain(ctx context.Context, now int64, l *limit, req *Request, ck *Check) {
	d.identify(ctx, &ck.who, req, false)
	ck.now, ck.who.now = now, now
	pt := ck.addPart(l)
	d.digests.name(&pt.Subject, KindClient, req.Key, now)
	pt.tier, pt.tierIndex, pt.tallies, pt.end = &l.tiers[l.defaultTier], int32(l.defaultTier), 1, 1
	ck.charges = append(ck.charges, engine.Charge{})
	c := &ck.charges[0]
	c.Limit, c.Cost = pt.tier.stranger, pt.tier.Cost
	l.keyInto(&c.Key, &pt.Subject)
}
