package node

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

// A check fails only for the caller's mistakes: these, a negative cost, and an
// ended context. It never fails for a fault in the cluster.
var (
	ErrClosed       = errors.New("the node is closed")
	ErrUnknownLimit = decide.ErrUnknownLimit
	ErrNeedsCheck   = errors.New("a concurrency slot has to be freed: use Check or WaitFor, and Finish")
)

// One check in sampleEvery is timed and shown to the hot-key tally, since reading
// the clock is a good part of it.
const sampleEvery = 64

// sample picks at random, so that periodic traffic cannot hide a key.
func sample() bool { return rand.Uint32()%sampleEvery == 0 }

// call is the working memory of a check.
type call struct {
	plan    decide.Plan
	request decide.Request
	all     []decide.Request // in place of request, for CheckAll
	limit   [1]string
	start   int64
	turn    time.Duration // how long a leaky bucket keeps the admitted request
	sampled bool

	overall decide.Decision
	each    []decide.Decision // by limit
}

func (n *Node) newCall() *call {
	c, ok := n.calls.Get().(*call)
	if !ok {
		c = new(call)
	}
	c.sampled = sample()
	return c
}

func (n *Node) endCall(c *call) {
	c.plan.Forget()
	c.request, c.all = decide.Request{}, nil
	n.calls.Put(c)
}

// Allow charges one request to a key under one limit. It is the short form of
// Check, with the key as [Request.Key]. It allocates only when the key's counts need
// more room, a few times in its first window.
func (n *Node) Allow(ctx context.Context, limit, key string) (dec Decision, err error) {
	d, sampled := n.decider.Load(), sample()
	if !sampled && n.usable(ctx) == nil && d.Allow(n.now(), limit, key, (*decide.Decision)(&dec), nil) {
		return dec, nil
	}
	c := n.newCall()
	defer n.endCall(c)
	if d.Concurrent(limit) {
		return Decision{}, ErrNeedsCheck
	}
	c.limit[0], c.sampled = limit, sampled
	c.request.Limits, c.request.Key = c.limit[:], key
	if err := n.decide(ctx, d, c); err != nil {
		return Decision{}, err
	}
	return Decision(c.overall), nil
}

// Check decides a request, and charges all of its limits or none. A refusal is no
// error. Call [Result.Finish] when the request has been served.
//
// It returns at once, or within MaxHold if it has to ask the peers. Only a strict
// limit, and a leaky bucket's turn, take longer. A request whose turn would come
// after the context's deadline is refused at once.
func (n *Node) Check(ctx context.Context, req Request) (*Result, error) {
	sampled := sample()
	if !sampled && req.bare() && n.usable(ctx) == nil {
		if r := n.directResult(req.Limits[0], req.Key); r != nil {
			return r, nil
		}
	}
	c := n.newCall()
	defer n.endCall(c)
	c.request, c.sampled = decide.Request(req), sampled
	if err := n.decide(ctx, n.decider.Load(), c); err != nil {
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
	c.request = decide.Request(req)
	if err := n.decide(ctx, n.decider.Load(), c); err != nil {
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
	c, d := n.newCall(), n.decider.Load()
	defer n.endCall(c)
	c.all = make([]decide.Request, len(reqs))
	for i := range reqs {
		c.all[i] = decide.Request(reqs[i])
	}
	if err := n.decide(ctx, d, c); err != nil {
		return nil, nil, err
	}
	each := make([]Decision, len(reqs))
	for i, own := range c.plan.Each() {
		each[i] = Decision(own)
	}
	return n.newResult(c), each, nil
}

func (n *Node) decide(ctx context.Context, d *decide.Decider, c *call) error {
	if err := n.attempt(ctx, d, c); err != nil {
		return err
	}
	n.conclude(c)
	return n.takeTurn(ctx, d, c)
}

func (n *Node) usable(ctx context.Context) error {
	if n.closed.Load() {
		return ErrClosed
	}
	return ctx.Err()
}

// attempt gives the call's plan its verdicts, and counts nothing.
func (n *Node) attempt(ctx context.Context, d *decide.Decider, c *call) (err error) {
	if err := n.usable(ctx); err != nil {
		return err
	}
	var hold *engine.Hold
	if c.start, c.turn = n.now(), 0; c.all == nil {
		hold, err = d.Begin(ctx, c.start, &c.request, &c.plan)
	} else {
		hold, err = d.BeginAll(ctx, c.start, c.all, &c.plan)
	}
	if err != nil {
		return err
	}
	if hold != nil {
		if err := n.await(ctx, hold); err != nil {
			return err
		}
		c.plan.Resume(hold)
		n.metrics.holdTime.Observe(n.since(c.start).Seconds())
	}
	if delay := c.plan.Delay(); delay > 0 && c.plan.Admitted() {
		if left := patience(ctx); left < delay {
			d.RefuseLate(n.now(), &c.plan, left)
		} else {
			c.turn = delay
		}
	}
	return nil
}

// conclude counts the call's decision.
func (n *Node) conclude(c *call) {
	c.each = c.each[:0]
	c.plan.End(&c.overall, &c.each)
	if c.sampled {
		n.metrics.checkTime.Observe(n.since(c.start).Seconds())
		n.hotKeys.observe(c.start, &c.plan)
	}
}

const forever time.Duration = math.MaxInt64

// patience is how long the context has left.
func patience(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return max(0, time.Until(deadline))
	}
	return forever
}

// await waits until a hold is decided, or withdraws it if the context ends first.
func (n *Node) await(ctx context.Context, hold *engine.Hold) error {
	timer := time.NewTimer(time.Duration(hold.Deadline - n.now()))
	defer timer.Stop()
	select {
	case <-hold.Done():
	case <-timer.C:
		// On a busy machine, a peer's silence may be only this node's own backlog.
		n.transport.Drain(hold.Done())
		n.engine.Expire(max(n.now(), hold.Deadline))
	case <-ctx.Done():
		if n.engine.Cancel(hold) {
			return ctx.Err()
		}
	case <-n.stopping:
		if n.engine.Cancel(hold) {
			return ErrClosed
		}
	}
	<-hold.Done()
	return nil
}

// takeTurn delays an admitted request until its turn in a leaky bucket. If the
// wait is cut short, the request is given back.
func (n *Node) takeTurn(ctx context.Context, d *decide.Decider, c *call) error {
	if c.turn == 0 {
		return nil
	}
	err := n.sleep(ctx, c.turn, nil)
	if err != nil {
		d.Withdraw(n.now(), &c.plan)
	}
	return err
}

// sleep returns nil when the time is up, or sooner if it is woken.
func (n *Node) sleep(ctx context.Context, d time.Duration, wake signal) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-wake:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-n.closing:
		return ErrClosed
	}
}
