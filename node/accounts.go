package node

import (
	"context"
	"encoding/binary"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// accounts is the cache of Config.Plans. It also tells a token that has no account from
// one for which the source has yet to answer, which the cache alone does not.
type accounts struct {
	*plancache.Cache
	fromPeers *replica.PlanCopy
	// absent has fingerprints of tokens that the source has denied. One that is overwritten
	// counts as pending until the cache asks again.
	absent [1 << 16]atomic.Uint64
}

func newAccounts(source policy.Source, opts plancache.Options) *accounts {
	a := new(accounts)
	a.Cache = plancache.New(policy.ContractFunc(func(ctx context.Context, token policy.TokenDigest) (policy.Contract, bool, error) {
		contract, found, err := compiled.LookupContract(ctx, source, token)
		if entry, fingerprint := a.place(token); err == nil && !found {
			entry.Store(fingerprint)
		}
		return contract, found, err
	}), opts)
	return a
}

func (a *accounts) place(token policy.TokenDigest) (entry *atomic.Uint64, fingerprint uint64) {
	return &a.absent[binary.LittleEndian.Uint16(token[8:])], binary.LittleEndian.Uint64(token[:])
}

func (a *accounts) find(ctx context.Context, token policy.TokenDigest) (policy.Account, compiled.TermsTable, decide.Answer) {
	account, terms, found := a.LookupTerms(ctx, token)
	if found {
		return account, terms, decide.Found
	}
	if entry, fingerprint := a.place(token); entry.Load() == fingerprint {
		return account, terms, decide.Absent
	}
	return account, terms, decide.Pending
}
