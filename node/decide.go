package node

import (
	"context"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
)

// Every check takes these steps. Package check decides; the node adds the waiting.

func (n *Node) usable(ctx context.Context) error {
	if n.closed.Load() {
		return ErrClosed
	}
	return ctx.Err()
}

// resolve finds the charges of a request, for a check that will not be submitted.
func (n *Node) resolve(ctx context.Context, ck *check.Check, req Request) error {
	if err := n.usable(ctx); err != nil {
		return err
	}
	ck.BeginDry(n.rules(), n.now())
	return ck.Add(ctx, req)
}

// resolveSpent finds the charges of some requests, whose cost is to be counted or given back.
func (n *Node) resolveSpent(ctx context.Context, ck *check.Check, reqs ...Request) error {
	if err := n.usable(ctx); err != nil {
		return err
	}
	ck.BeginSpent(n.rules(), n.now())
	return ck.Add(ctx, reqs...)
}

// attempt finds the charges of some requests, and submits them.
func (n *Node) attempt(ctx context.Context, ck *check.Check, reqs ...Request) (turn int64, err error) {
	if err := n.usable(ctx); err != nil {
		return 0, err
	}
	ck.Begin(n.rules(), n.now())
	if err := ck.Add(ctx, reqs...); err != nil {
		return 0, err
	}
	return n.submit(ctx, ck)
}

// submit gets a check its verdicts. Turn is when a leaky bucket lets the admitted request
// go, or 0 for at once.
func (n *Node) submit(ctx context.Context, ck *check.Check) (turn int64, err error) {
	if hold := ck.Submit(); hold != nil {
		if err := n.await(ctx, hold); err != nil {
			return 0, err
		}
		ck.Resume(hold)
		n.metrics.holdTime.Observe(n.since(ck.Began()).Seconds())
	}
	if !ck.Paced() {
		return 0, nil
	}
	now := n.now()
	if delay := ck.Pace(now, patience(ctx)); delay > 0 {
		turn = now + int64(delay)
	}
	return turn, nil
}

// conclude ends a check, and waits for the request's turn. If that wait is cut short, the
// request is given back.
func (n *Node) conclude(ctx context.Context, ck *check.Check, turn int64, overall *Decision, each *[]Decision) error {
	n.end(ctx, ck, overall, each)
	if turn == 0 {
		return nil
	}
	err := n.sleep(ctx, turn, nil)
	if err != nil {
		ck.Withdraw(n.now())
	}
	return err
}

// end gives a check's decision, and is the one point at which checks are watched.
func (n *Node) end(ctx context.Context, ck *check.Check, overall *Decision, each *[]Decision) {
	n.replica.End(ck, overall, each)
	// Only a sample is timed, since reading the clock is a good part of a check.
	if ck.Sampled() {
		n.metrics.checkTime.Observe(n.since(ck.Began()).Seconds())
	}
	if n.cfg.OnDecision != nil {
		n.cfg.OnDecision(ctx, eventOf(ck, overall))
	}
}

// result concludes a check into an empty Result, which an error leaves empty.
func (n *Node) result(ctx context.Context, ck *check.Check, turn int64, res *Result) (*Result, error) {
	if err := n.conclude(ctx, ck, turn, &res.Decision, &res.Limits); err != nil {
		res.empty()
		return nil, err
	}
	if res.Allowed {
		res.takeReceipts(n, ck)
	}
	return res, nil
}

// patience is how long the context has left.
func patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return max(0, time.Until(deadline))
	}
	return host.Never
}

// sleep returns nil once the node's clock reads until, or when it is woken. If until is
// 0, only being woken will do.
func (n *Node) sleep(ctx context.Context, until int64, wake host.Signal) error {
	var due <-chan time.Time
	if until != 0 {
		timer := n.source.Timer(n.timeAt(until))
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
