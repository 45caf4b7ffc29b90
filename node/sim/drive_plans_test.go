package sim

import (
	"cmp"
	"context"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// retryPlanAfter spaces the lookups of a token that failed, as a node's cache does.
const retryPlanAfter = time.Second

// Plans stands for a plan source and each node's cache of it. A node asks Source on first
// meeting a token, and again after TTL, by default a minute. An answer takes Delay, and until
// the first one the token has no account.
type Plans struct {
	Source     policy.Source
	Delay, TTL time.Duration

	caches map[*member]map[policy.TokenDigest]*cachedPlan
}

// WithPlans gives every node a plan source.
func (c Config) WithPlans(p *Plans) Config {
	p.TTL = cmp.Or(p.TTL, time.Minute)
	p.caches = map[*member]map[policy.TokenDigest]*cachedPlan{}
	c.equip = func(m *member, own *replica.Config) {
		own.Check.Now = m.now
		own.Check.Accounts = func(_ context.Context, token policy.TokenDigest) (policy.Account, compiled.TermsTable, plancache.Answer) {
			return p.account(m, token)
		}
		_, own.Check.Contracts = p.Source.(policy.ContractSource)
	}
	return c
}

// forget empties a node's cache.
func (p *Plans) forget(m *member) {
	delete(p.caches, m)
	m.plansFailing = false
}

type cachedPlan struct {
	account policy.Account
	terms   compiled.TermsTable
	answer  plancache.Answer
	asking  bool
	due     int64 // when its next use asks again
}

// account answers from the cache, and asks the source if that answer is missing or old.
func (p *Plans) account(m *member, token policy.TokenDigest) (policy.Account, compiled.TermsTable, plancache.Answer) {
	if p.caches[m] == nil {
		p.caches[m] = make(map[policy.TokenDigest]*cachedPlan)
	}
	cached := p.caches[m][token]
	if cached == nil {
		cached = new(cachedPlan)
		p.caches[m][token] = cached
	}
	switch {
	case cached.asking || m.now() < cached.due:
	case p.Delay <= 0:
		p.lookUp(m, token, cached)
	default:
		cached.asking = true
		m.after(p.Delay, func() { p.lookUp(m, token, cached) })
	}
	return cached.account, cached.terms, cached.answer
}

func (p *Plans) lookUp(m *member, token policy.TokenDigest, cached *cachedPlan) {
	contract, found, err := compiled.LookupContract(context.Background(), p.Source, token)
	m.plansFailing, cached.asking = err != nil, false
	switch {
	case err != nil:
		cached.due = m.now() + int64(retryPlanAfter)
	case found:
		*cached = cachedPlan{account: contract.Account, terms: compiled.NewTermsTable(contract.Terms), answer: plancache.Found, due: m.now() + int64(p.TTL)}
	default:
		*cached = cachedPlan{answer: plancache.Absent, due: m.now() + int64(p.TTL)}
	}
}
