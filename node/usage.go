package node

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Subject says whom an operator means. Its fields are read as those of a [Request]
// are, so give what a limit counts by. For a global limit give nothing.
type Subject struct {
	Client, Token string
	Addr          netip.Addr
	// Key is the key of [Node.Allow], or a header's value.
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
	// Decision is what a request that costs nothing would be told.
	Decision
}

// Usage returns a subject's usage of a limit or, if that is empty, of every limit
// that can count the subject. It charges nothing.
func (n *Node) Usage(ctx context.Context, limit string, of Subject) ([]Usage, error) {
	d := n.decider.Load()
	found, err := n.locate(ctx, d, limit, of)
	var all []Usage
	for i := range found {
		used, dec := d.Read(n.now(), &found[i])
		all = append(all, Usage{Subject: d.Describe(found[i].Who()), Used: used, Decision: Decision(dec)})
	}
	return all, err
}

// ResetUsage forgives a subject's usage on every member, of a limit or, if that is
// empty, of every limit that can count the subject. Held concurrency slots stay.
//
// In a cluster it takes two sync intervals, to cover what peers had not yet sent.
// What a peer that is cut off has counted meanwhile stays counted.
func (n *Node) ResetUsage(ctx context.Context, limit string, of Subject) error {
	const longestWait = 2 * time.Second
	d := n.decider.Load()
	found, err := n.locate(ctx, d, limit, of)
	if err != nil {
		return err
	}
	for i := range found {
		d.Reset(n.now(), &found[i])
		n.log.Info("usage reset", "limit", found[i].Limit(), "subject", d.Describe(found[i].Who()))
	}
	if n.Members() == 1 {
		return nil
	}
	if err := n.sleep(ctx, min(2*n.cfg.SyncInterval, longestWait), nil); err != nil {
		return fmt.Errorf("reset, but for what peers had not yet sent: %w", err)
	}
	for i := range found {
		d.Reset(n.now(), &found[i])
	}
	return nil
}

func (n *Node) locate(ctx context.Context, d *decide.Decider, limit string, s Subject) ([]decide.Counter, error) {
	if err := n.awaitAccount(ctx, d, s.Token); err != nil {
		return nil, err
	}
	return d.Locate(ctx, limit, s.request())
}

// ErrPlanSource is returned when an operator names a token, and the plan source
// cannot say whose it is.
var ErrPlanSource = errors.New("the plan source cannot say whose the token is")

// awaitAccount waits for the token's account, as a check would not: without it the
// operator would act on the wrong counter.
func (n *Node) awaitAccount(ctx context.Context, d *decide.Decider, token string) error {
	const patience = 3 * time.Second
	if n.closed.Load() {
		return ErrClosed
	}
	digest := policy.DigestToken(token)
	if _, listed := d.Policy().Account(digest); listed || token == "" || n.plans == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cached := func() bool { _, ok := n.plans.Lookup(ctx, digest); return ok }
	if cached() {
		return nil
	}
	_, exists, err := n.cfg.Plans.Lookup(ctx, digest)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrPlanSource, err)
	}
	if exists && !poll(ctx, n.closing, cached) {
		return fmt.Errorf("%w yet; try again, or name the client", ErrPlanSource)
	}
	return nil
}
