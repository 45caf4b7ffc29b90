package node

import (
	"context"
	"errors"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

// A check fails only for the caller's mistakes: these, a negative cost, and an
// ended context. It never fails for a fault in the cluster.
var (
	ErrClosed       = errors.New("the node is closed")
	ErrUnknownLimit = decide.ErrUnknownLimit
	ErrNeedsCheck   = errors.New("a concurrency slot has to be freed: use Check and Finish")
)

// One check in sampleEvery is timed and shown to the hot-key tally, since reading the clock is a good part of it.
const sampleEvery = 64

// call is the working memory of a check.
type call struct {
	plan    decide.Plan
	request decide.Request
	limit   [1]string
	checks  uint32
}

func (n *Node) newCall() *call {
	if c, ok := n.calls.Get().(*call); ok {
		return c
	}
	return new(call)
}

func (n *Node) endCall(c *call) {
	c.plan.Forget()
	c.request = decide.Request{}
	n.calls.Put(c)
}

// Allow charges one request to a key under one limit. It is the short form of
// Check, with the key as [Request.Key], and allocates nothing.
func (n *Node) Allow(ctx context.Context, limit, key string) (Decision, error) {
	c, d := n.newCall(), n.decider.Load()
	defer n.endCall(c)
	if d.Concurrent(limit) {
		return Decision{}, ErrNeedsCheck
	}
	c.limit[0] = limit
	c.request.Limits, c.request.Key = c.limit[:], key
	var dec decide.Decision
	err := n.decide(ctx, d, c, &dec, nil)
	return Decision(dec), err
}

// Check decides a request, and charges all of its limits or none. A refusal is no
// error. Call [Result.Finish] when the request has been served.
//
// It returns at once, or within MaxHold if it has to ask the peers. Only a strict
// limit, and a leaky bucket's turn, take longer.
func (n *Node) Check(ctx context.Context, req Request) (*Result, error) {
	c := n.newCall()
	defer n.endCall(c)
	c.request = decide.Request(req)
	var dec decide.Decision
	var each [inlineLimits]decide.Decision
	limits := each[:0]
	if err := n.decide(ctx, n.decider.Load(), c, &dec, &limits); err != nil {
		return nil, err
	}
	return n.newResult(&dec, limits, &c.plan), nil
}

func (n *Node) decide(ctx context.Context, d *decide.Decider, c *call, dec *decide.Decision, each *[]decide.Decision) error {
	if n.closed.Load() {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	start := n.now()
	hold, err := d.Begin(ctx, start, &c.request, &c.plan)
	if err != nil {
		return err
	}
	if hold != nil {
		if err := n.await(ctx, hold); err != nil {
			return err
		}
		c.plan.Resume(hold)
		n.metrics.holdTime.Observe(n.since(start).Seconds())
	}
	c.plan.End(dec, each)
	if c.checks%sampleEvery == 0 {
		n.metrics.checkTime.Observe(n.since(start).Seconds())
		n.hotKeys.observe(start, &c.plan)
	}
	c.checks++
	if dec.Allowed {
		return n.takeTurn(ctx, &c.plan)
	}
	return nil
}

// await waits until a hold is decided, or withdraws it if the context ends first.
func (n *Node) await(ctx context.Context, hold *engine.Hold) error {
	timer := time.NewTimer(time.Duration(hold.Deadline - n.now()))
	defer timer.Stop()
	select {
	case <-hold.Done():
	case <-timer.C:
		n.engine.Expire(max(n.now(), hold.Deadline))
	case <-ctx.Done():
		if n.engine.Cancel(hold) {
			return ctx.Err()
		}
	}
	<-hold.Done()
	return nil
}

// takeTurn delays an admitted request until its turn in a leaky bucket. If the
// wait is cut short, the request is given back.
func (n *Node) takeTurn(ctx context.Context, p *decide.Plan) error {
	delay := p.Delay()
	if delay <= 0 {
		return nil
	}
	err := n.sleep(ctx, delay)
	if err != nil {
		for _, r := range p.Receipts(nil) {
			n.engine.Settle(n.now(), &r.Receipt, 0)
		}
	}
	return err
}

// sleep fails at once if the context's deadline comes before the time is up.
func (n *Node) sleep(ctx context.Context, d time.Duration) error {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < d {
		return context.DeadlineExceeded
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-n.closing:
		return ErrClosed
	}
}
