package node

import (
	"slices"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
)

// A request under up to inlineLimits limits has its Result in one allocation.
const inlineLimits = 3

// Result is a decision, and what is left to do once the request has been served.
type Result struct {
	Decision
	// Limits has the decision of each limit that applied, shadow limits excepted.
	Limits []Decision

	node                      *Node
	receipts                  []decide.Receipt
	holdsSlots, watchesStatus bool

	finished, freed atomic.Bool
}

type singleResult struct {
	Result
	limits   [1]Decision
	receipts [1]decide.Receipt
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
		r.receipts = c.Receipts(r.receipts)
	}
	for i := range r.receipts {
		r.holdsSlots = r.holdsSlots || r.receipts[i].Concurrent()
		r.watchesStatus = r.watchesStatus || r.receipts[i].WatchesStatus()
	}
}

// Cost is the true cost of a request, known only once it has been served.
type Cost struct {
	// Limit names the limit to settle. If empty, it is every limit of rate. A
	// name that the policy lacks draws a warning.
	Limit string
	// Units replaces what was charged. Less gives the difference back. More is
	// counted even past the limit, and delays the client's next request.
	Units int64
}

// Finish settles the request's true costs, if any are given, and frees its
// concurrency slots. Only the first call counts, so it is safe to defer one and also
// make another. It does nothing for a refused request.
func (r *Result) Finish(costs ...Cost) { r.FinishStatus(0, costs...) }

// FinishStatus is Finish that also applies count_status and reset_status to the
// response's HTTP status. With a status of 0, as with Finish, the request counts.
func (r *Result) FinishStatus(status int, costs ...Cost) {
	if r == nil || r.node == nil || !r.Allowed && len(r.receipts) == 0 {
		return
	}
	if r.finished.Swap(true) {
		return
	}
	if len(costs) > 0 || status != 0 && r.watchesStatus {
		settled := innerCosts(make([]replica.Cost, 0, inlineLimits), costs)
		r.node.replica.Finish(r.node.now(), r.receipts, status, settled)
	}
	r.FreeSlots()
}

// FreeSlots frees the request's concurrency slots early, as when its client has gone
// away, and leaves its costs for [Result.Finish]. It may be called at any time, from
// any goroutine, and frees them only once.
func (r *Result) FreeSlots() {
	if r == nil || !r.holdsSlots || r.freed.Swap(true) {
		return
	}
	r.node.replica.Free(r.node.now(), r.receipts)
}
