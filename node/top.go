package node

import (
	"cmp"
	"context"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Top is the heaviest Clients of each limit. See [api.Top].
type Top = api.Top

// TopClient is the [Usage] of one of them, and its name. See [api.TopClient].
type TopClient = api.TopClient

// Top returns the clients that have used most of a limit in the whole cluster or, if limit
// is empty, those of each limit that tells clients apart. Count is how many of each, up to
// 1,000. It waits 0.7 s at most for the members to name each thousand.
func (n *Node) Top(ctx context.Context, limit string, count int) (Top, error) {
	if err := n.usable(ctx); err != nil {
		return Top{}, err
	}
	ranking, err := n.replica.Operator.Rank(n.now(), limit, count)
	if err != nil {
		return Top{}, err
	}
	addrs := n.memberAddrs()
	for _, body := range ranking.Questions() {
		replies, err := n.callMembers(ctx, wire.TopicIdentities, body, ops.InquiryPatience, n.engine.MemberIDs()...)
		if err != nil {
			return Top{}, err
		}
		ranking.Hear(replies, func(id store.ID) string { return cmp.Or(addrs[id], "a new member") })
	}
	return n.replica.Operator.Top(n.now(), ranking, n.knownGaps()), nil
}
