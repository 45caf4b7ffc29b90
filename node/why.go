package node

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/why"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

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
		err = n.hear(ctx, in)
	}
	if err != nil {
		return why.Report{}, err
	}
	return n.replica.Operator.Report(n.now(), in), nil
}

func (n *Node) hear(ctx context.Context, in *ops.Inquiry) error {
	addrs := n.memberAddrs()
	replies, err := n.callMembers(ctx, wire.TopicRefusals, in.Body, ops.InquiryPatience, n.engine.MemberIDs()...)
	in.Hear(replies, func(id store.ID) string { return cmp.Or(addrs[id], "a new member") })
	return err
}

func (n *Node) memberAddrs() map[store.ID]string {
	addrs := map[store.ID]string{}
	for _, m := range n.transport.Members() {
		addrs[m.ID] = m.Addr
	}
	return addrs
}

// AddressGroup returns the addresses that count as one client with addr: an IPv6 prefix of
// the policy's length, the IPv4 client that NAT64 or Teredo has put in addr, or addr alone.
func (n *Node) AddressGroup(addr netip.Addr) netip.Prefix { return n.rules().Group(addr.Unmap()) }
