package node

import (
	"context"
	"errors"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
)

// A check fails only for the caller's mistakes: these, a negative cost, and an
// ended context. It never fails for a fault in the cluster.
var (
	ErrClosed       = errors.New("the node is closed")
	ErrUnknownLimit = decide.ErrUnknownLimit
	ErrNeedsCheck   = decide.ErrNeedsCheck
	ErrBadTerms     = decide.ErrBadTerms
)

// call is the working memory of a check.
type call struct {
	replica.Call
	// Allow has a request of its own, so that it need set only the limit and the key.
	bare  decide.Request
	limit [1]string
	// turn is when a leaky bucket lets the admitted request go, or 0 for at once.
	turn    int64
	decided int64 // when the verdicts came
	overall decide.Decision
	each    []decide.Decision // by limit
}

func (n *Node) newCall() *call {
	c, ok := n.calls.Get().(*call)
	if !ok {
		c = new(call)
		c.bare.Limits = c.limit[:]
	}
	return c
}

func (n *Node) endCall(c *call) {
	c.Forget()
	c.bare.Key, c.RatesOnly = "", false
	n.calls.Put(c)
}

// Allow charges one request to a key under one limit. It is the short form of
// Check, with the key as [Request.Key]. It allocates only when the key's counts need
// more room, a few times in its first window.
func (n *Node) Allow(ctx context.Context, limit, key string) (dec Decision, err error) {
	c := n.newCall()
	c.limit[0], c.bare.Key, c.RatesOnly = limit, key, true
	err = n.attempt(ctx, c, &c.bare)
	if err == nil {
		err = n.conclude(ctx, c, (*decide.Decision)(&dec), nil)
	}
	n.endCall(c)
	if err != nil {
		return Decision{}, err
	}
	return dec, nil
}

// Check decides a request, and charges all of its limits or none. A refusal is no
// error. Call [Result.Finish] when the request has been served.
//
// It returns at once, or within MaxHold if it has to ask a key's home. Only a strict
// limit, and a leaky bucket's turn, take longer. A request whose turn would come
// after the context's deadline is refused at once.
func (n *Node) Check(ctx context.Context, req Request) (*Result, error) {
	c := n.newCall()
	defer n.endCall(c)
	if err := n.decide(ctx, c, (*decide.Request)(&req)); err != nil {
		return nil, err
	}
	return n.newResult(c), nil
}

// CheckInto is Check for a caller that reuses its Results, and so allocates none.
// Whatever res held is overwritten, so that request must be finished first.
func (n *Node) CheckInto(ctx context.Context, req Request, res *Result) error {
	*res = Result{Limits: res.Limits[:0], receipts: res.receipts[:0]}
	c := n.newCall()
	defer n.endCall(c)
	if err := n.decide(ctx, c, (*decide.Request)(&req)); err != nil {
		return err
	}
	n.fillResult(res, c)
	return nil
}

// CheckAll is Check for several descriptions of one request, such as a gateway
// gives: the limits of all are charged, or of none. A counter that more than one
// reaches is charged once, at the highest of their costs.
//
// The Result is that of the whole. Each Decision is what its own limits say to one
// of reqs, and may be Allowed though the whole is not.
func (n *Node) CheckAll(ctx context.Context, reqs ...Request) (*Result, []Decision, error) {
	if err := n.usable(ctx); err != nil {
		return nil, nil, err
	}
	c := n.newCall()
	defer n.endCall(c)
	hold, err := n.replica.CheckAll(ctx, n.now(), innerRequests(reqs), &c.Call)
	if err == nil {
		err = n.complete(ctx, c, hold)
	}
	if err == nil {
		err = n.conclude(ctx, c, &c.overall, c.noDecisions())
	}
	if err != nil {
		return nil, nil, err
	}
	each := make([]Decision, len(reqs))
	for i, own := range c.Each() {
		each[i] = Decision(own)
	}
	return n.newResult(c), each, nil
}

// Peek says whether a request would pass now, and charges nothing. It goes by what this
// node knows and never waits for peers, so it promises nothing of a later Check. A
// refusal's RetryAfter is the least wait that may help.
func (n *Node) Peek(ctx context.Context, req Request) (Decision, error) {
	if err := n.usable(ctx); err != nil {
		return Decision{}, err
	}
	c := n.newCall()
	defer n.endCall(c)
	dec, err := n.replica.Peek(ctx, n.now(), (*decide.Request)(&req), &c.Call)
	return Decision(dec), err
}

func (c *call) noDecisions() *[]decide.Decision {
	c.each = c.each[:0]
	return &c.each
}

func (n *Node) decide(ctx context.Context, c *call, req *decide.Request) error {
	if err := n.attempt(ctx, c, req); err != nil {
		return err
	}
	return n.conclude(ctx, c, &c.overall, c.noDecisions())
}

func (n *Node) usable(ctx context.Context) error {
	if n.closed.Load() {
		return ErrClosed
	}
	return ctx.Err()
}

// attempt gives the call its verdicts, and counts nothing.
func (n *Node) attempt(ctx context.Context, c *call, req *decide.Request) error {
	if err := n.usable(ctx); err != nil {
		return err
	}
	c.turn, c.decided = 0, n.now()
	hold, err := n.replica.Check(ctx, c.decided, req, &c.Call)
	if err != nil || hold == nil && !c.Paced() {
		return err
	}
	return n.complete(ctx, c, hold)
}

// complete waits for the hold, if there is one, and finds the request's turn.
func (n *Node) complete(ctx context.Context, c *call, hold *engine.Hold) error {
	c.turn, c.decided = 0, c.Began()
	if hold != nil {
		if err := n.await(ctx, hold); err != nil {
			return err
		}
		c.Resume(hold)
		c.decided = n.now()
		n.metrics.holdTime.Observe(n.since(c.Began()).Seconds())
	}
	now := n.now()
	if delay := n.replica.Pace(now, &c.Call, patience(ctx)); delay > 0 {
		c.turn = now + int64(delay)
	}
	return nil
}

// conclude counts the call's decision, gives it as the replica's End does, and waits for
// the request's turn. Only a sample is timed, since reading the clock is a good part of a check.
func (n *Node) conclude(ctx context.Context, c *call, overall *decide.Decision, each *[]decide.Decision) error {
	sampled := n.replica.End(&c.Call, overall, each)
	if sampled {
		n.metrics.checkTime.Observe(n.since(c.Began()).Seconds())
	}
	if n.cfg.OnDecision != nil {
		n.announce(ctx, c, overall)
	}
	if c.turn == 0 {
		return nil
	}
	return n.takeTurn(ctx, c)
}

// patience is how long the context has left.
func patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return max(0, time.Until(deadline))
	}
	return host.Never
}

// takeTurn delays an admitted request until its turn in a leaky bucket. If the
// wait is cut short, the request is given back.
func (n *Node) takeTurn(ctx context.Context, c *call) error {
	err := n.sleep(ctx, c.turn, nil)
	if err != nil {
		n.replica.Withdraw(n.now(), &c.Call)
	}
	return err
}

// sleep returns nil once the node's clock reads until, or when it is woken. If until is
// 0, only being woken will do.
func (n *Node) sleep(ctx context.Context, until int64, wake signal) error {
	var due <-chan time.Time
	if until != 0 {
		timer := n.clock.Timer(n.timeAt(until))
		defer timer.Stop()
		due = timer.C
	}
	select {
	case <-due:
		return nil
	case <-wake:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-n.closing:
		return ErrClosed
	}
}
