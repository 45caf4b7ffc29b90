package grpclimit

import (
	"context"
	"slices"
	"sync"

	"github.com/gossiplimit/gossiplimit/node"
)

// SetCost gives the true cost of the call that ctx belongs to. It replaces what was
// charged on admission, once the handler ends. It may be called again, from any
// goroutine, and the last cost given for a limit counts.
//
// It reports false if no interceptor checked the call, or if the call is finished.
// One that holds a concurrency slot is finished as soon as its client goes away, so
// a handler that streams should give its running total as it goes.
func SetCost(ctx context.Context, cost node.Cost) bool {
	b, ok := ctx.Value(billKey{}).(*bill)
	if !ok {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.costs = append(slices.DeleteFunc(b.costs, func(c node.Cost) bool { return c.Limit == cost.Limit }), cost)
	return b.result != nil
}

type billKey struct{}

// bill is the true costs of one call: one for each limit named, latest last.
type bill struct {
	mu     sync.Mutex
	result *node.Result // nil once it is finished
	costs  []node.Cost
}

func (b *bill) settle() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.result.Finish(b.costs...)
	b.result = nil
}
