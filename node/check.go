package node

import (
	"context"
	"errors"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
)

// A check fails only for the caller's mistakes: these, a negative cost, and an
// ended context. It never fails for a fault in the cluster.
var (
	ErrClosed       = errors.New("the node is closed")
	ErrUnknownLimit = check.ErrUnknownLimit
	ErrNeedsCheck   = check.ErrNeedsCheck
	ErrBadTerms     = check.ErrBadTerms
)

// Allow charges one request to a key under one limit. It is the short form of
// Check, with the key as [Request.Key]. It allocates only when the key's counts need
// more room, a few times in its first window.
func (n *Node) Allow(ctx context.Context, limit, key string) (dec Decision, err error) {
	if err := n.usable(ctx); err != nil {
		return Decision{}, err
	}
	rules := n.rules()
	ck := new(check.SmallRoom).Check()
	if rules.Sheds() {
		ck = new(check.Room).Check()
	}
	ck.Begin(rules, n.now())
	if err := ck.AddKey(ctx, limit, key); err != nil {
		return Decision{}, err
	}
	turn, err := n.submit(ctx, ck)
	if err != nil {
		return Decision{}, err
	}
	if err := n.conclude(ctx, ck, turn, &dec, nil); err != nil {
		return Decision{}, err
	}
	return dec, nil
}

// Check decides a request, and charges all of its limits or none. A refusal is no
// error. Call [Result.Finish] when the request has been served.
//
// It returns at once, unless it has to ask a key's home: see [Config.MaxHold]. A leaky
// bucket also keeps a request until its turn. A request whose turn would come after the
// context's deadline is refused at once.
func (n *Node) Check(ctx context.Context, req Request) (*Result, error) {
	ck := new(check.Room).Check()
	turn, err := n.attempt(ctx, ck, req)
	if err != nil {
		return nil, err
	}
	return n.result(ctx, ck, turn, newResult(len(ck.Parts)))
}

// CheckInto is Check for a caller that reuses its Results, and so allocates none.
// Whatever res held is overwritten, so that request must be finished first.
func (n *Node) CheckInto(ctx context.Context, req Request, res *Result) error {
	res.empty()
	ck := new(check.Room).Check()
	turn, err := n.attempt(ctx, ck, req)
	if err != nil {
		return err
	}
	_, err = n.result(ctx, ck, turn, res)
	return err
}

// CheckAll is Check for several descriptions of one request, such as a gateway
// gives: the limits of all are charged, or of none. A counter that more than one
// reaches is charged once, at the highest of their costs.
//
// The Result is that of the whole. Each Decision is what its own limits say to one
// of reqs, and may be Allowed though the whole is not.
func (n *Node) CheckAll(ctx context.Context, reqs ...Request) (*Result, []Decision, error) {
	ck := new(check.Room).Check()
	turn, err := n.attempt(ctx, ck, reqs...)
	if err != nil {
		return nil, nil, err
	}
	res, err := n.result(ctx, ck, turn, newResult(len(ck.Parts)))
	if err != nil {
		return nil, nil, err
	}
	return res, ck.Each(), nil
}

// Peek says whether a request would pass now, and charges nothing. It goes by what this
// node knows and never waits for peers, so it promises nothing of a later Check. A
// refusal's RetryAfter is the least wait that may help.
func (n *Node) Peek(ctx context.Context, req Request) (Decision, error) {
	ck := new(check.Room).Check()
	if err := n.resolve(ctx, ck, req); err != nil {
		return Decision{}, err
	}
	return ck.Peek(), nil
}

// Charge counts a cost that has been spent already, under each limit of rate and
// whether or not it fits. It is [Result.Finish] for a caller that has no Result, as
// when another instance admitted the request. Several descriptions of one request are
// read as [Node.CheckAll] reads them. A client that is blocked or banned is charged too, and an exempt one is not.
func (n *Node) Charge(ctx context.Context, reqs ...Request) error {
	ck := new(check.Room).Check()
	if err := n.resolveSpent(ctx, ck, reqs...); err != nil {
		return err
	}
	n.replica.Spend(ck)
	return nil
}

// Refund gives back what [Node.Charge] would count, down to a usage of 0. That includes what
// other members have counted when they hear of it, a round trip later. See [ErrStateUnread].
func (n *Node) Refund(ctx context.Context, reqs ...Request) error {
	ck := new(check.Room).Check()
	if err := n.resolveSpent(ctx, ck, reqs...); err != nil {
		return err
	}
	return n.replica.Refund(ck)
}
