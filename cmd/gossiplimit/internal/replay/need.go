package replay

import (
	"math"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// beyondReach is the need of a client whose burst overfills a bucket of fixed
	// size, however fast it drains.
	beyondReach = math.MaxInt64
	// fastestRate is where the search for a bucket's rate gives up.
	fastestRate = 1 << 40
	// maxMeters caps a gauge's cache.
	maxMeters = 1 << 14
)

// gauge finds the least amount at which one tier of a limit, on one node, admits
// all of a counter's requests. It reads them with the limiter's own meters, so
// that the answer is exact for an approximate algorithm too.
type gauge struct {
	limit  *policy.Limit
	tier   int
	rule   bucket.Rule
	roomy  *bucket.Meter
	meters map[int64]*bucket.Meter // of a bucket, by amount
}

func newGauge(limit *policy.Limit, tier int, rule bucket.Rule) (*gauge, error) {
	g := &gauge{limit: limit, tier: tier, rule: rule, meters: map[int64]*bucket.Meter{}}
	rule.Amount = max(1, rule.Amount)
	var err error
	g.roomy, err = bucket.NewMeter(rule)
	return g, err
}

func (g *gauge) drains() bool {
	return g.rule.Algorithm == bucket.TokenBucket || g.rule.Algorithm == bucket.LeakyBucket
}

// need is at least 1, since a limit of 0 refuses even what is free.
func (g *gauge) need(charges []charge) (int64, error) {
	switch {
	case g.rule.Algorithm == bucket.Concurrency:
		return max(1, mostInFlight(charges, g.tier, byCost)), nil
	case g.drains():
		return g.leastRate(charges)
	}
	// What a window holds does not depend on its amount.
	return max(1, g.highWater(g.roomy, charges, math.MaxInt64)), nil
}

// highWater counts every charge that its status lets stand, and
// returns the most that is in use after one of the tier's. It stops once that is over enough.
func (g *gauge) highWater(m *bucket.Meter, charges []charge, enough int64) (most int64) {
	var state bucket.State
	for _, c := range charges {
		reading := m.Read(&state, c.at)
		if c.tier == g.tier {
			most = max(most, crdt.Sum(reading.Used, c.cost))
		}
		if most > enough {
			break
		}
		switch {
		case c.effect == compiled.StatusResets:
			state = bucket.State{}
		case c.effect == compiled.StatusCounts && c.cost > 0:
			m.Charge(&state, &reading, crdt.FirstReplica, c.cost)
		}
	}
	return most
}

// leastRate searches, because a bucket's level depends on how fast it drains.
func (g *gauge) leastRate(charges []charge) (int64, error) {
	tooLow, enough := int64(0), int64(beyondReach)
	for enough-tooLow > 1 && tooLow < fastestRate {
		amount := tooLow + (enough-tooLow)/2
		if enough == beyondReach {
			amount = max(1, 4*tooLow)
		}
		m, err := g.bucketAt(amount)
		if err != nil {
			return 0, err
		}
		if g.highWater(m, charges, m.Capacity()) <= m.Capacity() {
			enough = amount
		} else {
			tooLow = amount
		}
	}
	return enough, nil
}

// bucketAt returns the tier's bucket at another rate. The policy sizes it, since
// a size may follow from the rate.
func (g *gauge) bucketAt(amount int64) (*bucket.Meter, error) {
	if m := g.meters[amount]; m != nil {
		return m, nil
	}
	l := policy.Limit{
		Name: g.limit.Name, Rate: policy.Per(amount, g.rule.Window), Algorithm: g.rule.Algorithm,
		Queue: g.limit.Queue, MaxDelay: g.limit.MaxDelay,
	}
	if l.Algorithm == bucket.TokenBucket || g.limit.Burst > 0 {
		l.Burst = g.rule.Burst
	}
	ready, err := compiled.Compile(&policy.Policy{Limits: []policy.Limit{l}})
	if err != nil {
		return nil, err
	}
	m, err := bucket.NewMeter(ready.Limits[0].Tiers[0].Rule)
	if err == nil && len(g.meters) < maxMeters {
		g.meters[amount] = m
	}
	return m, err
}
