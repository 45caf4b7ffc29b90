package replica

import (
	"context"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
)

// One check in sampleEvery is shown to the hot-key tally, and timed by the driver.
const sampleEvery = 64

// Call is the working memory of a check. The zero value is ready, and reusing one saves
// its allocations.
//
// A check is Check, then Resume if it was held, then Pace if it has a Delay, then End.
type Call struct {
	decide.Check
	noise uint32
}

// Check decides a request, and charges all of its limits or none. If it returns a Hold,
// the driver waits until that is done, and gives it to the call's Resume.
//
// The context bounds only the lookup of an account. An error is the caller's mistake,
// and nothing has been charged.
func (r *Replica) Check(ctx context.Context, now int64, req *decide.Request, c *Call) (*engine.Hold, error) {
	return r.Settings.Decider().Begin(ctx, now, req, &c.Check)
}

// CheckAll is Check for several requests that stand or fall together.
func (r *Replica) CheckAll(ctx context.Context, now int64, reqs []decide.Request, c *Call) (*engine.Hold, error) {
	return r.Settings.Decider().BeginAll(ctx, now, reqs, &c.Check)
}

// Pace returns how long a leaky bucket keeps an admitted request. One that cannot wait
// so long is refused after all, at no cost.
func (r *Replica) Pace(now int64, c *Call, patience time.Duration) time.Duration {
	delay := c.Delay()
	if delay == 0 || !c.Admitted() {
		return 0
	}
	if delay > patience {
		r.Settings.Decider().RefuseLate(now, &c.Check, patience)
		return 0
	}
	return delay
}

// End counts the decision and gives it, as decide.Check's End does. It reports whether
// the check is one of the sample.
func (r *Replica) End(c *Call, overall *decide.Decision, each *[]decide.Decision) (sampled bool) {
	c.End(overall, each)
	if c.Refusing() {
		r.record(c)
	}
	// The sample follows no period, so that periodic traffic cannot hide a key.
	if r.random(c) >= 1<<32/sampleEvery {
		return false
	}
	r.hotKeys.observe(c.Began(), &c.Check)
	return true
}

// random returns the call's next pseudo-random number.
func (r *Replica) random(c *Call) uint32 {
	if c.noise == 0 {
		c.noise = r.seeds.Add(0x9e3779b9)
		c.Stripe = uint8(c.noise)
	}
	c.noise = c.noise*1664525 + 1013904223
	return c.noise
}

// Withdraw gives back all that an admitted request was charged.
func (r *Replica) Withdraw(now int64, c *Call) { r.Settings.Decider().Withdraw(now, &c.Check) }

// Peek returns what a request would be told. It charges and counts nothing.
func (r *Replica) Peek(ctx context.Context, now int64, req *decide.Request, c *Call) (decide.Decision, error) {
	return r.Settings.Decider().Peek(ctx, now, req, &c.Check)
}

// Cost is node.Cost, which documents it.
type Cost struct {
	Limit string `json:"limit,omitempty"`
	Units int64  `json:"units"`
}

// Finish settles an admitted request by its response's status, unless that is 0, and by
// its true costs, of which the last for a limit counts.
// Call it once, and before Free, so that whoever takes a freed slot meets the debt.
func (r *Replica) Finish(now int64, receipts []decide.Receipt, status int, costs []Cost) {
	d := r.Settings.Decider()
	for _, c := range costs {
		charged := slices.ContainsFunc(receipts, func(receipt decide.Receipt) bool { return c.settles(&receipt) })
		if !charged && c.Limit != "" && !d.HasRate(c.Limit) {
			r.Mistakes.Report(mistakes.UnknownCostLimit, c.Limit,
				"a true cost names no limit of rate in the policy, and is not counted; correct the name")
		}
	}
	for i := range receipts {
		undone := d.SettleStatus(now, &receipts[i], status)
		if undone {
			continue
		}
		for _, c := range slices.Backward(costs) {
			if c.settles(&receipts[i]) {
				d.Settle(now, &receipts[i], max(0, c.Units))
				break
			}
		}
	}
}

func (c Cost) settles(receipt *decide.Receipt) bool {
	return !receipt.Concurrent() && (c.Limit == "" || c.Limit == receipt.Limit())
}

// Free frees an admitted request's concurrency slots. Call it once.
func (r *Replica) Free(now int64, receipts []decide.Receipt) {
	for i := range receipts {
		if receipts[i].Concurrent() {
			r.Engine.Settle(now, &receipts[i].Receipt, 0)
		}
	}
	if r.cfg.Freed != nil {
		r.cfg.Freed(receipts)
	}
}

// Charge counts costs that have been spent already, whether or not they fit.
func (r *Replica) Charge(ctx context.Context, now int64, reqs []decide.Request, c *Call) error {
	return r.Settings.Decider().Charge(ctx, now, reqs, &c.Check)
}

// Refund gives back what Charge would count, down to a usage of 0.
func (r *Replica) Refund(ctx context.Context, now int64, reqs []decide.Request, c *Call) error {
	return r.Settings.Decider().Refund(ctx, now, reqs, &c.Check)
}
