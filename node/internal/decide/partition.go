package decide

import (
	"math"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const labelSide = 's'

func (d *Decider) inMinority() bool {
	live, expected := d.engine.Side()
	return 2*live < expected
}

// splitLimit holds a part to this side's fraction of its limit. Under deny that is
// for an even split, where neither half may claim it all, and refusing on both
// would be an outage.
func (d *Decider) splitLimit(ck *Check, pt *part) {
	live, expected := d.engine.Side()
	if live >= expected || pt.tier.OnPartition == policy.PartitionDeny && 2*live > expected {
		return
	}
	fraction := func(n int64) int64 {
		return n/expected*live + int64(math.Ceil(float64(n%expected*live)/float64(expected)))
	}
	c, rule := &ck.charges[pt.first], pt.tier.Rule
	if rule.Algorithm != bucket.TokenBucket && rule.Algorithm != bucket.LeakyBucket {
		c.Withheld += rule.Amount - fraction(rule.Amount)
		return
	}
	// Withholding would shrink a bucket but not slow it, so the side gets a
	// slower one as well.
	rule.Amount, rule.Burst = fraction(rule.Amount), fraction(rule.Burst)
	if side, err := d.engine.Limit(engine.LimitSpec{Name: pt.limit.name, Rule: rule, Known: pt.known}); err == nil {
		ck.charges = append(ck.charges, engine.Charge{Limit: side, Key: derived(c.Key, labelSide), Cost: c.Cost, Mode: c.Mode})
	}
}
