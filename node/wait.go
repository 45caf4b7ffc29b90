package node

import (
	"context"
	"errors"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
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
	if l := n.rules().Find(limit); l != nil && l.Concurrent() {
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
	ck := new(check.Room).Check()
	turn, err := n.waitInLine(ctx, ck, &req)
	if err != nil {
		return nil, err
	}
	// The line has moved on by now, so that its requests wait for their turns side by side.
	return n.result(ctx, ck, turn, newResult(len(ck.Parts)))
}

// waitInLine is attempt that returns once the request is admitted. Only the head of a line asks.
func (n *Node) waitInLine(ctx context.Context, ck *check.Check, req *Request) (turn int64, err error) {
	if err := n.resolve(ctx, ck, *req); err != nil {
		return 0, err
	}
	ck.Repeat()
	w := &waiter{wake: make(host.Signal, 1)}
	defer n.queues.leave(w)
	if line, waits := ck.Line(); waits {
		if err := n.reachHead(ctx, w, &line); err != nil {
			return 0, err
		}
	}
	return n.persist(ctx, ck, req, w)
}

// reachHead joins a line, and returns once the waiter is first in it.
func (n *Node) reachHead(ctx context.Context, w *waiter, line *check.Line) error {
	ahead, first, err := n.queues.join(w, line)
	switch {
	case err != nil || first:
		return err
	case line.Soonest(ahead) > patience(ctx):
		return replica.ErrTooLate
	}
	return n.sleep(ctx, 0, w.wake)
}

// persist tries until the request is admitted. A wait that is given up counts as a refusal.
func (n *Node) persist(ctx context.Context, ck *check.Check, req *Request, w *waiter) (turn int64, err error) {
	for refusals := 0; ; refusals++ {
		w.asking.Store(true)
		if turn, err := n.attempt(ctx, ck, *req); err != nil || ck.Admitted() {
			return turn, err
		}
		refusedAt := n.now()
		w.asking.Store(false)
		retry, err := n.replica.Retry(ck, refusals, patience(ctx))
		if err != nil {
			n.end(ctx, ck, new(Decision), nil)
			return 0, err
		}
		if retry.Concurrent {
			n.queues.watch(w, retry.Slot)
		}
		if err := n.sleep(ctx, refusedAt+int64(retry.After), w.wake); err != nil {
			return 0, err
		}
	}
}
