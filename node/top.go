package node

import (
	"context"

	"github.com/gossiplimit/gossiplimit/node/api"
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
	for _, body := range ranking.Questions() {
		if err := n.askAll(ctx, wire.TopicIdentities, body, ranking.Hear); err != nil {
			return Top{}, err
		}
	}
	return n.replica.Operator.Top(n.now(), ranking, n.knownGaps()), nil
}
