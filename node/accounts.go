package node

import (
	"context"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// accounts is the cache of Config.Plans.
type accounts struct {
	*plancache.Cache
	fromPeers *replica.PlanCopy
}

func newAccounts(source policy.Source, opts plancache.Options) *accounts {
	return &accounts{Cache: plancache.New(source, opts)}
}

func (a *accounts) find(ctx context.Context, token policy.TokenDigest) (policy.Account, compiled.TermsTable, check.Answer) {
	account, terms, answer := a.Lookup(ctx, token)
	return account, terms, check.Answer(answer) // the two types list the same answers
}
