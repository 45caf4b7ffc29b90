package node

import (
	"context"
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/why"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// ErrStateUnread is returned for a refund or a reset under a budget while the cluster, having
// started without [Config.State], has yet to read it. Nothing has changed, so try again.
var ErrStateUnread = replica.ErrUnread

// Usage returns a subject's usage of a limit or, if that is empty, of every limit
// that can count the subject. It charges nothing. The terms are those that the subject's
// requests get, so a name is enough, on any member.
func (n *Node) Usage(ctx context.Context, limit string, of Subject) ([]Usage, error) {
	if err := n.awaitAccount(ctx, of.Token); err != nil {
		return nil, err
	}
	return n.replica.Operator.Usage(ctx, n.now(), limit, of, n.knownGaps())
}

func (n *Node) knownGaps() []Gap { return append(n.Gaps(), n.replica.OwnGaps(n.now())...) }

// Reset forgives a subject's usage on every member, of a limit or, if that is empty, of
// every limit but a budget. It covers the counters that Usage shows, and all that have refused the
// subject in the last day: those of its tokens, its users and its addresses. Their bans end.
// A Key beside another field means just the counter that they lead to together.
//
// Held slots stay, and so do blocks, what is charged afterwards, and a global limit unless
// it alone is named. The report is that of [Node.Why] afterwards, and so shows what is left.
func (n *Node) Reset(ctx context.Context, limit string, of Subject) (why.Report, error) {
	if err := n.awaitAccount(ctx, of.Token); err != nil {
		return why.Report{}, err
	}
	if err := n.replica.MayReset(limit); err != nil {
		return why.Report{}, err
	}
	reset, err := n.replica.Operator.BeginReset(ctx, n.now(), limit, of)
	if err != nil || reset.Inquiry == nil {
		return why.Report{}, err
	}
	if err := n.askAll(ctx, wire.TopicRefusals, reset.Body, reset.Hear); err != nil {
		return why.Report{}, err
	}
	if err := n.replica.Operator.EndReset(n.now(), reset); err != nil {
		return why.Report{}, err
	}
	return n.replica.Operator.Report(n.now(), reset.Inquiry), nil
}

// ResetUsage is [Node.Reset] for a caller that needs no report.
func (n *Node) ResetUsage(ctx context.Context, limit string, of Subject) error {
	_, err := n.Reset(ctx, limit, of)
	return err
}

// Why returns a subject's refusals on all members, over a time up to now, under a limit or,
// if that is empty, under all. A client's include those of its tokens, its users and its
// addresses. It waits at most 0.7 s for the members, and names those that did not answer.
func (n *Node) Why(ctx context.Context, limit string, of Subject, since time.Duration) (why.Report, error) {
	// With the plan source down, the refusals of the token itself are still worth having.
	if err := n.awaitAccount(ctx, of.Token); err != nil && n.usable(ctx) != nil {
		return why.Report{}, err
	}
	in, err := n.replica.Operator.Inquire(ctx, n.now(), limit, of, since)
	if err == nil {
		err = n.askAll(ctx, wire.TopicRefusals, in.Body, in.Hear)
	}
	if err != nil {
		return why.Report{}, err
	}
	return n.replica.Operator.Report(n.now(), in), nil
}

// AddressGroup returns the addresses that count as one client with addr: an IPv6 prefix of
// the policy's length, the IPv4 client that NAT64 or Teredo has put in addr, or addr alone.
func (n *Node) AddressGroup(addr netip.Addr) netip.Prefix { return n.rules().Group(addr.Unmap()) }
