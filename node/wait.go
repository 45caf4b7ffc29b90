package node

import (
	"context"
	"errors"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
)

// The errors of [Node.Wait] and [Node.WaitFor], beside those of a check.
var (
	// ErrNeverAdmitted is for a cost above the limit or its burst, a limit of 0,
	// and a blocked client.
	ErrNeverAdmitted = replica.ErrNeverAdmitted
	// ErrTooManyWaiters is returned at once while 10,000 calls wait on the node.
	ErrTooManyWaiters = errors.New("too many requests are waiting")
)

// Wait blocks until a limit admits one request for a key. It is the short form of
// [Node.WaitFor], as Allow is of Check, and makes a Node a retry.Pacer.
func (n *Node) Wait(ctx context.Context, limit, key string) error {
	if n.decider().Concurrent(limit) {
		return ErrNeedsCheck
	}
	res, err := n.WaitFor(ctx, Request{Limits: []string{limit}, Key: key})
	res.Finish() // the limit may have become one of concurrency meanwhile
	return err
}

// WaitFor is [Node.Check] that blocks until the request is admitted, under whichever
// policy is in force by then. Call [Result.Finish] when it has been served.
//
// Calls on one node that meet the same counters on the same terms are admitted in
// the order of their arrival. Check does not wait behind them. A call that cannot
// be admitted by the context's deadline fails as soon as that is known, with an
// error that wraps [context.DeadlineExceeded]. A call that fails costs nothing.
func (n *Node) WaitFor(ctx context.Context, req Request) (*Result, error) {
	if n.closed.Load() {
		return nil, ErrClosed
	}
	c := n.newCall()
	defer n.endCall(c)
	if err := n.waitInLine(ctx, c, (*decide.Request)(&req)); err != nil {
		return nil, err
	}
	// The line has moved on by now, so that its requests wait for their turns side by side.
	if err := n.conclude(ctx, c, &c.overall, c.noDecisions()); err != nil {
		return nil, err
	}
	return n.newResult(c), nil
}

// waitInLine returns once the request is admitted. Only the head of a line asks.
func (n *Node) waitInLine(ctx context.Context, c *call, req *decide.Request) error {
	w := &waiter{wake: make(signal, 1)}
	line, waits, err := n.replica.Line(ctx, n.now(), req, &c.Call)
	if err != nil {
		return err
	}
	defer n.queues.leave(w)
	if waits {
		ahead, first, err := n.queues.join(w, line)
		if err != nil {
			return err
		}
		if !first {
			if c.Soonest(req, ahead) > patience(ctx) {
				return replica.ErrTooLate
			}
			if err := n.sleep(ctx, 0, w.wake); err != nil {
				return err
			}
		}
	}
	return n.persist(ctx, c, req, w)
}

// persist tries until the request is admitted.
func (n *Node) persist(ctx context.Context, c *call, req *decide.Request, w *waiter) error {
	for refusals := 0; ; refusals++ {
		w.asking.Store(true)
		if err := n.attempt(ctx, c, req); err != nil || c.Admitted() {
			return err
		}
		w.asking.Store(false)
		retry, err := n.replica.Retry(&c.Call, refusals, patience(ctx))
		if err != nil {
			n.announceHopeless(ctx, c)
			return err
		}
		if retry.Concurrent {
			n.queues.watch(w, retry.Slot)
		}
		if err := n.sleep(ctx, c.decided+int64(retry.After), w.wake); err != nil {
			return err
		}
	}
}
