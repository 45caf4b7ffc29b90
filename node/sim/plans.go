package sim

import (
	"context"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// retryPlanAfter spaces the lookups of a token that failed, as a node's cache does.
const retryPlanAfter = time.Second

// planCache is what one run of a node knows from Config.Plans.
type planCache struct {
	byToken map[policy.TokenDigest]*cachedPlan
	failing bool
}

type cachedPlan struct {
	account policy.Account
	terms   compiled.TermsTable
	answer  plancache.Answer
	asking  bool
	due     int64 // when its next use asks again
}

// account answers from the cache, and asks the source if that answer is missing or old.
func (m *member) account(_ context.Context, token policy.TokenDigest) (policy.Account, compiled.TermsTable, plancache.Answer) {
	if m.plans.byToken == nil {
		m.plans.byToken = make(map[policy.TokenDigest]*cachedPlan)
	}
	cached := m.plans.byToken[token]
	if cached == nil {
		cached = new(cachedPlan)
		m.plans.byToken[token] = cached
	}
	switch {
	case cached.asking || m.now() < cached.due:
	case m.cfg.PlanDelay <= 0:
		m.lookUp(token, cached)
	default:
		cached.asking = true
		m.after(m.cfg.PlanDelay, func() { m.lookUp(token, cached) })
	}
	return cached.account, cached.terms, cached.answer
}

func (m *member) lookUp(token policy.TokenDigest, cached *cachedPlan) {
	contract, found, err := compiled.LookupContract(context.Background(), m.cfg.Plans, token)
	m.plans.failing, cached.asking = err != nil, false
	switch {
	case err != nil:
		cached.due = m.now() + int64(retryPlanAfter)
	case found:
		*cached = cachedPlan{account: contract.Account, terms: compiled.NewTermsTable(contract.Terms), answer: plancache.Found, due: m.now() + int64(m.cfg.PlanTTL)}
	default:
		*cached = cachedPlan{answer: plancache.Absent, due: m.now() + int64(m.cfg.PlanTTL)}
	}
}
