package check

import (
	"cmp"
	"math"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// A budget always counts, in its own period. So while terms with another window are enforced,
// or unlimited ones, a request is also tallied under its client's budget, on the same key.

// meters is what a counter is charged under.
type meters struct {
	// held is enforced. It is nil if the terms are unlimited.
	held *store.Limit
	// budget only counts. It is nil if the client has no budget, or if held has its window.
	budget *store.Limit
}

// record returns the one that has all of the client's usage, or nil.
func (m meters) record() *store.Limit { return cmp.Or(m.budget, m.held) }

// boundless is the capacity of a budget whose client's own terms are unlimited. It tells any
// member so, and refuses no request that is judged by it while the plan source is down.
const boundless = math.MaxInt64 / 4

// metersOf returns the meters for the terms that are enforced, and those that the client would
// have without an operator's override. Key is nil for terms that many clients share.
func (l *Limit) metersOf(key *store.Key, enforced, own *compiled.Tier, known bool, b basis) (m meters, err error) {
	apart := own.Budget.Budget() && !sameWindow(&enforced.Rule, &own.Budget)
	spec := store.LimitSpec{Name: l.name, Known: known, Strict: l.Strict}
	if apart {
		spec.Rule = budgetOf(own)
		spec.Label = int64(b)
		if !own.Unlimited && !own.Rule.Budget() {
			spec.Label |= int64(basisApart)
		}
		m.budget, err = l.meter(key, &spec)
	}
	if enforced.Unlimited || err != nil {
		return m, err
	}
	if b&basisOverride != 0 {
		b &^= basisAmount // this rule has the operator's
	}
	spec.Rule = enforced.Rule
	spec.Label = int64(b)
	spec.Apart = apart
	m.held, err = l.meter(key, &spec)
	return m, err
}

func (l *Limit) meter(key *store.Key, spec *store.LimitSpec) (*store.Limit, error) {
	if key == nil {
		return l.rules.cfg.Engine.Limit(*spec)
	}
	return l.rules.cfg.Engine.LimitFor(key, spec)
}

func budgetOf(own *compiled.Tier) bucket.Rule {
	rule := own.Budget
	switch {
	case !own.Unlimited:
	case rule.Algorithm == bucket.TokenBucket || rule.Algorithm == bucket.LeakyBucket:
		rule.Burst = boundless // its amount is how fast it drains
	default:
		rule.Amount = boundless
	}
	return rule
}
