package node

import (
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
)

// A request under up to inlineLimits limits has its Result in one allocation.
const inlineLimits = 3

// Result is a decision, and what is left to do once the request has been served.
type Result struct {
	Decision
	// Limits has the decision of each limit that applied, shadow limits excepted.
	Limits []Decision

	node                      *Node // nil unless the request was admitted
	receipts                  []check.Receipt
	holdsSlots, watchesStatus bool
	estimated                 bool // a finish settles its cost even if it gives none

	finished, freed atomic.Bool
}

// newResult returns an empty Result for a request under so many limits.
func newResult(limits int) *Result {
	if limits <= 1 {
		block := new(struct {
			result   Result
			limits   [1]Decision
			receipts [1]check.Receipt
		})
		block.result.Limits = block.limits[:0]
		block.result.receipts = block.receipts[:0]
		return &block.result
	}
	block := new(struct {
		result   Result
		limits   [inlineLimits]Decision
		receipts [inlineLimits]check.Receipt
	})
	block.result.Limits = block.limits[:0]
	block.result.receipts = block.receipts[:0]
	return &block.result
}

// empty keeps only the Result's memory.
func (r *Result) empty() { *r = Result{Limits: r.Limits[:0], receipts: r.receipts[:0]} }

// takeReceipts leaves an admitted request's charges for the Result to settle.
func (r *Result) takeReceipts(n *Node, ck *check.Check) {
	r.node = n
	r.receipts = ck.Receipts(r.receipts)
	for i := range r.receipts {
		l := r.receipts[i].Limit
		r.holdsSlots = r.holdsSlots || l.Concurrent()
		r.watchesStatus = r.watchesStatus || l.WatchesStatus()
		r.estimated = r.estimated || r.receipts[i].InFlight()
	}
}

// Finish settles the request's true costs, if any are given, and frees its
// concurrency slots. Only the first call counts, so it is safe to defer one and also
// make another. It does nothing for a refused request.
func (r *Result) Finish(costs ...Cost) { r.FinishStatus(0, costs...) }

// FinishStatus is Finish that also applies count_status and reset_status to the
// response's HTTP status. With a status of 0, as with Finish, the request counts.
func (r *Result) FinishStatus(status int, costs ...Cost) {
	if r == nil || r.node == nil {
		return
	}
	if r.finished.Swap(true) {
		return
	}
	if len(costs) > 0 || r.estimated || status != 0 && r.watchesStatus {
		r.node.replica.Finish(r.node.now(), r.receipts, status, costs)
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
