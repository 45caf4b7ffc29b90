package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// Usage returns a subject's usage of a limit or, if that is empty, of every limit
// that can count the subject. It charges nothing.
func (n *Node) Usage(ctx context.Context, limit string, of Subject) ([]Usage, error) {
	if err := n.awaitAccount(ctx, of.Token); err != nil {
		return nil, err
	}
	return n.replica.Operator.Usage(ctx, n.now(), limit, of)
}

// Reset forgives a subject's usage on every member, of a limit or, if that is empty, of
// every limit. It covers the counters that Usage shows, and all that have refused the
// subject in the last day: those of its tokens, its users and its addresses. Their bans end.
// A Key beside another field means just the counter that they lead to together.
//
// Held slots stay, and so do blocks, what is charged afterwards, and a global limit unless
// it alone is named. The report is that of [Node.Why] afterwards, and so shows what is left.
func (n *Node) Reset(ctx context.Context, limit string, of Subject) (why.Report, error) {
	if err := n.awaitAccount(ctx, of.Token); err != nil {
		return why.Report{}, err
	}
	reset, err := n.replica.Operator.BeginReset(ctx, n.now(), limit, of)
	if err != nil || reset.Inquiry == nil {
		return why.Report{}, err
	}
	if err := n.hear(ctx, reset.Inquiry); err != nil {
		return why.Report{}, err
	}
	if err := n.replica.Operator.EndReset(n.now(), reset); err != nil {
		return why.Report{}, err
	}
	return n.replica.Operator.Report(n.now(), reset.Inquiry), nil
}

// ResetUsage is [Node.Reset] without the report.
func (n *Node) ResetUsage(ctx context.Context, limit string, of Subject) error {
	_, err := n.Reset(ctx, limit, of)
	return err
}

// ErrPlanSource is returned when an operator names a token, and the plan source
// cannot say whose it is.
var ErrPlanSource = errors.New("the plan source cannot say whose the token is")

// awaitAccount waits for the token's account, as a check would not: without it the
// operator would act on the wrong counter.
func (n *Node) awaitAccount(ctx context.Context, token string) error {
	const patience = 3 * time.Second
	if n.closed.Load() {
		return ErrClosed
	}
	if token == "" || n.plans == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	exists, err := n.awaitDigest(ctx, policy.DigestToken(token))
	if usual := scheme.Usual(n.Policy(), token); err == nil && !exists && usual != token {
		_, err = n.awaitDigest(ctx, policy.DigestToken(usual))
	}
	return err
}

func (n *Node) awaitDigest(ctx context.Context, digest policy.TokenDigest) (exists bool, err error) {
	if _, listed := n.Policy().Account(digest); listed {
		return true, nil
	}
	cached := func() bool {
		_, _, answer := n.plans.Lookup(ctx, digest)
		return answer == plancache.Found
	}
	if cached() {
		return true, nil
	}
	_, exists, err = n.cfg.Plans.Lookup(ctx, digest)
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrPlanSource, err)
	}
	for exists && !cached() {
		// The cache fills in real time, whatever the node's clock.
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
			return false, fmt.Errorf("%w yet; try again, or name the client", ErrPlanSource)
		case <-n.closing:
			return false, ErrClosed
		}
	}
	return exists, nil
}
