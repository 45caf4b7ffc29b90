package node

import (
	"context"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
)

// Charge counts a cost that has been spent already, under each limit of rate and
// whether or not it fits. It is [Result.Finish] for a caller that has no Result, as
// when another instance admitted the request. Several descriptions of one request are
// read as [Node.CheckAll] reads them. An exempt or blocked client is not charged.
func (n *Node) Charge(ctx context.Context, reqs ...Request) error {
	if err := n.usable(ctx); err != nil {
		return err
	}
	c := n.newCall()
	defer n.endCall(c)
	return n.replica.Charge(ctx, n.now(), innerRequests(reqs), &c.Call)
}

// Refund gives back what [Node.Charge] would count, down to a usage of 0.
func (n *Node) Refund(ctx context.Context, reqs ...Request) error {
	if err := n.usable(ctx); err != nil {
		return err
	}
	c := n.newCall()
	defer n.endCall(c)
	return n.replica.Refund(ctx, n.now(), innerRequests(reqs), &c.Call)
}

func innerRequests(reqs []Request) []decide.Request {
	all := make([]decide.Request, len(reqs))
	for i := range reqs {
		all[i] = decide.Request(reqs[i])
	}
	return all
}
