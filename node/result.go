package node

import (
	"slices"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
)

// A request under up to inlineLimits limits has its Result in one allocation.
const inlineLimits = 3

// Result is a decision, and what is left to do once the request has been served.
type Result struct {
	Decision
	// Limits has the decision of each limit that applied, shadow limits excepted.
	Limits []Decision

	node     *Node
	receipts []decide.Receipt

	finished, freed atomic.Bool
}

type singleResult struct {
	Result
	limits   [1]Decision
	receipts [1]decide.Receipt
}

// directResult decides a bare request without a plan, or returns nil.
func (n *Node) directResult(limit, key string) *Result {
	d := n.decider.Load()
	if !d.Direct(limit) {
		return nil
	}
	b := new(singleResult)
	if !d.Allow(n.now(), limit, key, (*decide.Decision)(&b.Decision), &b.receipts[0]) {
		return nil
	}
	if b.limits[0], b.Limits, b.node = b.Decision, b.limits[:], n; b.Allowed {
		b.Result.receipts = b.receipts[:]
	}
	return &b.Result
}

func (n *Node) newResult(c *call) *Result {
	var r *Result
	if len(c.each) <= 1 {
		b := new(singleResult)
		r, b.Limits, b.Result.receipts = &b.Result, b.limits[:0], b.receipts[:0]
	} else {
		b := new(struct {
			Result
			limits   [inlineLimits]Decision
			receipts [inlineLimits]decide.Receipt
		})
		r, b.Limits, b.Result.receipts = &b.Result, b.limits[:0], b.receipts[:0]
	}
	n.fillResult(r, c)
	return r
}

// fillResult gives an empty Result the call's decision.
func (n *Node) fillResult(r *Result, c *call) {
	r.Decision, r.node, r.Limits = Decision(c.overall), n, slices.Grow(r.Limits, len(c.each))
	for i := range c.each {
		r.Limits = append(r.Limits, Decision(c.each[i]))
	}
	if r.Allowed {
		r.receipts = c.plan.Receipts(r.receipts)
	}
}

// Cost is the true cost of a request, known only once it has been served.
type Cost struct {
	// Limit names the limit to settle. If empty, it is every limit of rate.
	Limit string
	// Units replaces what was charged. Less gives the difference back. More is
	// counted even past the limit, and delays the client's next request.
	Units int64
}

// Finish settles the request's true costs, if any are given, and frees its
// concurrency slots. Only the first call counts, so it is safe to defer one and also
// make another. It does nothing for a refused request.
func (r *Result) Finish(costs ...Cost) {
	if r == nil || len(r.receipts) == 0 || r.finished.Swap(true) {
		return
	}
	// Costs come first, so that whoever takes a freed slot meets the debt.
	for i := range r.receipts {
		receipt := &r.receipts[i]
		for _, c := range slices.Backward(costs) {
			if !receipt.Concurrent() && (c.Limit == "" || c.Limit == receipt.Limit()) {
				r.node.engine.Settle(r.node.now(), &receipt.Receipt, max(0, c.Units))
				break
			}
		}
	}
	r.FreeSlots()
}

// FreeSlots frees the request's concurrency slots early, as when its client has gone
// away, and leaves its costs for [Result.Finish]. It may be called at any time, from
// any goroutine, and frees them only once.
func (r *Result) FreeSlots() {
	if r == nil || len(r.receipts) == 0 || r.freed.Swap(true) {
		return
	}
	for i := range r.receipts {
		if receipt := &r.receipts[i]; receipt.Concurrent() {
			r.node.engine.Settle(r.node.now(), &receipt.Receipt, 0)
		}
	}
	r.node.queues.freed(r.receipts)
}
