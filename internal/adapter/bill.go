package adapter

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/gossiplimit/gossiplimit/node"
)

// Bill is the true costs of one request: one for each limit named, latest last.
type Bill struct {
	mu      sync.Mutex
	costs   []node.Cost
	settled bool
}

type billKey struct{}

// WithBill returns a context in which [SetCost] writes to a new bill.
func WithBill(ctx context.Context) (context.Context, *Bill) {
	b := new(Bill)
	return context.WithValue(ctx, billKey{}, b), b
}

// SetCost reports false if the context has no bill, or its bill is settled.
func SetCost(ctx context.Context, cost node.Cost) bool {
	b := BillIn(ctx)
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.settled {
		b.costs = append(slices.DeleteFunc(b.costs, func(c node.Cost) bool { return c.Limit == cost.Limit }), cost)
	}
	return !b.settled
}

// NoStatus is the status of a request whose response is not known. Its charges stay.
const NoStatus = 0

// BillIn returns the bill of a context, or nil.
func BillIn(ctx context.Context) *Bill {
	b, _ := ctx.Value(billKey{}).(*Bill)
	return b
}

// Close makes further calls of [SetCost] fail.
func (b *Bill) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settled = true
}

// Settle finishes a request, once its handler has ended. A nil bill has no costs.
func (b *Bill) Settle(res *node.Result, status int) {
	var costs []node.Cost
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		costs = b.costs
	}
	res.FinishStatus(status, costs...)
}

// FreeOnCancel frees the slots of a client that goes away, even if its handler takes
// no notice. The bill stays open, or hanging up would be a way not to pay.
// If stop reports false, another goroutine may still be using res.
func FreeOnCancel(ctx context.Context, res *node.Result) (stop func() bool) {
	for i := range res.Limits {
		if res.Limits[i].Concurrent {
			return context.AfterFunc(ctx, func() {
				if errors.Is(ctx.Err(), context.Canceled) {
					res.FreeSlots()
				}
			})
		}
	}
	return func() bool { return true }
}
