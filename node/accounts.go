package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// ErrPlanSource is returned when an operator names a token, and the plan source
// cannot say whose it is.
var ErrPlanSource = errors.New("the plan source cannot say whose the token is")

// accounts is the cache of Config.Plans.
type accounts struct {
	*plancache.Cache
	source    policy.Source
	fromPeers *replica.PlanCopy
	closing   <-chan struct{}
}

func (n *Node) reportBadAccount(err error) {
	n.ReportMistake(mistakes.BadTerms, err.Error(), "the plan source holds something for one customer that cannot be read, and that is not applied; correct it")
}

// await waits for a token's account for longer than a check would: without it an operator would act
// on the wrong counter.
func (a *accounts) await(ctx context.Context, p *compiled.Policy, token string) error {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	exists, err := a.awaitDigest(ctx, p, policy.DigestToken(token))
	if usual := scheme.Usual(p, token); err == nil && !exists && usual != token {
		_, err = a.awaitDigest(ctx, p, policy.DigestToken(usual))
	}
	return err
}

func (a *accounts) awaitDigest(ctx context.Context, p *compiled.Policy, digest policy.TokenDigest) (exists bool, err error) {
	if _, listed := p.Account(digest); listed {
		return true, nil
	}
	cached := func() bool {
		_, _, answer := a.Lookup(ctx, digest)
		return answer == plancache.Found
	}
	if cached() {
		return true, nil
	}
	_, exists, err = a.source.Lookup(ctx, digest)
	if err != nil && (!exists || !errors.Is(err, policy.ErrBadAccount)) {
		return false, fmt.Errorf("%w: %w", ErrPlanSource, err)
	}
	for exists && !cached() {
		// The cache fills in real time, whatever the node's clock.
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return false, fmt.Errorf("%w yet; try again, or name the client", ErrPlanSource)
		case <-a.closing:
			return false, ErrClosed
		}
	}
	return exists, nil
}
