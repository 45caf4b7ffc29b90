package node

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// Subject says whom an operator means. Its fields are read as those of a [Request]
// are, so give what a limit counts by. For a global limit give nothing. A Client that
// the policy lists as a token is an error, since names are stored and logged.
type Subject struct {
	Client, Token string
	Addr          netip.Addr
	// Key is the key of [Node.Allow], or the value of a header, an attribute or the like.
	Key string
	// Plan is whose terms Usage shows, if not those of the token's account.
	Plan string
}

func (s Subject) request() *decide.Request {
	return &decide.Request{Client: s.Client, Token: s.Token, Addr: s.Addr, Key: s.Key, Plan: s.Plan}
}

// Usage is how much of a limit a subject has used, as far as this node knows.
type Usage struct {
	// Subject is a name, an address or a short digest, and never a secret.
	Subject string
	Used    int64
	// NextAllowed says that one more request would pass, at the policy's usual cost. For
	// a particular request, under all of its limits, see [Node.Peek].
	NextAllowed bool
	// Decision is what a request that costs nothing would be told.
	Decision
	// LastApplied is the usage under the terms of the subject's last request, on any member.
	// They differ from the rest if that request had a plan or terms which the Subject does
	// not give, or if the terms have changed since. It is zero for a counter that is not in use.
	LastApplied why.Counter
}

// Usage returns a subject's usage of a limit or, if that is empty, of every limit
// that can count the subject. It charges nothing.
func (n *Node) Usage(ctx context.Context, limit string, of Subject) ([]Usage, error) {
	if err := n.awaitAccount(ctx, of.Token); err != nil {
		return nil, err
	}
	found, err := n.replica.Usage(ctx, n.now(), limit, of.request())
	var all []Usage
	for _, u := range found {
		all = append(all, Usage{
			Subject: u.Subject, Used: u.Used, NextAllowed: u.NextAllowed, Decision: Decision(u.Decision), LastApplied: u.LastApplied,
		})
	}
	return all, err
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
	reset, err := n.replica.BeginReset(ctx, n.now(), limit, of.request())
	if err != nil || reset.Inquiry == nil {
		return why.Report{}, err
	}
	if err := n.hear(ctx, reset.Inquiry); err != nil {
		return why.Report{}, err
	}
	if err := n.replica.EndReset(n.now(), reset); err != nil {
		return why.Report{}, err
	}
	return n.replica.Report(n.now(), reset.Inquiry), nil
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
