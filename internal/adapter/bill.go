package adapter

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/gossiplimit/gossiplimit/node"
)

// Bill is the context of a request's handler, in which that gives the request's true
// costs and status. Every limiter that the request has passed is told.
type Bill struct {
	context.Context
	outer *Bill // an earlier limiter's, or nil

	mu      sync.Mutex
	costs   []node.Cost // one for each limit named, latest last
	status  int
	settled bool
}

const (
	// NoStatus is the status of a request whose response is not known. Its charges stay.
	NoStatus = 0
	// Abandoned is the status of a request that was answered after it was given up. What
	// a handler says then is no verdict, and hanging up must not undo a charge.
	Abandoned = -1
)

type billKey struct{}

// Open makes a zero Bill a child of ctx.
func (b *Bill) Open(ctx context.Context) {
	b.Context = ctx
	b.outer = BillIn(ctx)
}

// Value implements [context.Context].
func (b *Bill) Value(key any) any {
	if key == (billKey{}) {
		return b
	}
	return b.Context.Value(key)
}

// BillIn returns the bill of a context, or nil.
func BillIn(ctx context.Context) *Bill {
	b, _ := ctx.Value(billKey{}).(*Bill)
	return b
}

// SetCost reports false if the context has no bill that is still open.
func SetCost(ctx context.Context, cost node.Cost) bool {
	return amendBills(ctx, func(b *Bill) {
		b.costs = slices.DeleteFunc(b.costs, func(c node.Cost) bool { return c.Limit == cost.Limit })
		b.costs = append(b.costs, cost)
	})
}

// SetStatus gives the request's true status. A number that is no final status is ignored.
func SetStatus(ctx context.Context, status int) {
	if !IsFinal(status) {
		return
	}
	if ctx.Err() != nil {
		status = Abandoned
	}
	amendBills(ctx, func(b *Bill) { b.status = status })
}

// IsFinal reports whether no other status can follow this one in a response.
func IsFinal(status int) bool {
	return status >= http.StatusOK || status == http.StatusSwitchingProtocols
}

// amendBills reports whether any bill of the context was open.
func amendBills(ctx context.Context, amend func(*Bill)) (open bool) {
	for b := BillIn(ctx); b != nil; b = b.outer {
		b.mu.Lock()
		if !b.settled {
			amend(b)
			open = true
		}
		b.mu.Unlock()
	}
	return open
}

// Status returns what [SetStatus] has given, or NoStatus.
func (b *Bill) Status() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status
}

// Settle closes the bill and finishes its request, once the handler has ended. The
// status that was seen counts unless the handler has given another.
func (b *Bill) Settle(res *node.Result, seen int) {
	b.mu.Lock()
	b.settled = true
	b.mu.Unlock()
	status := cmp.Or(b.status, seen)
	if !IsFinal(status) {
		status = NoStatus
	}
	res.FinishStatus(status, b.costs...)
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
