package httplimit

import (
	"context"
	"slices"
	"sync"

	"github.com/gossiplimit/gossiplimit/node"
)

// SetCost gives the true cost of the request that ctx belongs to. It replaces what
// was charged on admission, once the handler ends. It may be called again, from
// any goroutine, and the last cost given for a limit counts.
//
// It reports false if the cost cannot be settled: the middleware lacks
// [WithTrueCost], did not check the request, or has finished it. A request that
// holds a concurrency slot is finished as soon as its client goes away, so a
// handler that streams should give its running total as it goes.
func SetCost(ctx context.Context, cost node.Cost) bool {
	b, ok := ctx.Value(billKey{}).(*bill)
	return ok && b.set(cost)
}

type billKey struct{}

// bill is the true costs of one request: one for each limit named, latest last.
type bill struct {
	mu      sync.Mutex
	costs   []node.Cost
	settled bool
}

func (b *bill) set(cost node.Cost) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.settled {
		return false
	}
	b.costs = append(slices.DeleteFunc(b.costs, func(c node.Cost) bool { return c.Limit == cost.Limit }), cost)
	return true
}

// settle finishes a request. A nil bill has no costs.
func (b *bill) settle(res *node.Result) {
	if b == nil {
		res.Finish()
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settled = true
	res.Finish(b.costs...)
}
