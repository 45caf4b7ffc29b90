package node

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

const (
	maxWaiters = 10_000
	// mostCounted keeps the sum of a line's costs from overflowing.
	mostCounted = 1 << 48
)

// queues orders the calls that wait on a node. The zero value is ready.
type queues struct {
	mu sync.Mutex
	// lines holds every waiter, and slots the heads that wait for a slot to be freed.
	lines, slots queueSet
	waiters      int
	watchers     atomic.Int32 // in slots; lets Finish skip the lock
}

type queueSet map[store.Key]*queue

type queue struct {
	list.List // of *waiter
	key       store.Key
	cost      int64
}

type waiter struct {
	wake       host.Signal
	cost       int64
	line, slot seat
	// asking is set while its cost may be in the counters already.
	asking atomic.Bool
}

// seat is a place in a queue, or none.
type seat struct {
	queue *queue
	at    *list.Element
}

func (q *queue) head() *waiter {
	w, _ := q.Front().Value.(*waiter) // an empty queue is never kept
	return w
}

func (qs *queueSet) push(key store.Key, w *waiter) seat {
	if *qs == nil {
		*qs = make(queueSet)
	}
	q := (*qs)[key]
	if q == nil {
		q = &queue{key: key}
		(*qs)[key] = q
	}
	return seat{queue: q, at: q.PushBack(w)}
}

func (qs *queueSet) remove(s *seat) {
	s.queue.Remove(s.at)
	if s.queue.Len() == 0 {
		delete(*qs, s.queue.key)
	}
	*s = seat{}
}

// join puts a waiter at the end of a line, and returns the cost of those ahead.
// Unless it is first, it is woken when it becomes so.
func (qs *queues) join(w *waiter, line *check.Line) (ahead int64, first bool, err error) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.waiters == maxWaiters {
		return 0, false, ErrTooManyWaiters
	}
	qs.waiters++
	w.line, w.cost = qs.lines.push(line.Key, w), min(line.Cost, mostCounted)
	q := w.line.queue
	q.cost += w.cost
	if head := q.head(); head.asking.Load() {
		return max(0, q.cost-w.cost-head.cost), head == w, nil
	}
	return q.cost - w.cost, q.Len() == 1, nil
}

func (qs *queues) leave(w *waiter) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.unwatch(w)
	q := w.line.queue
	if q == nil {
		return
	}
	wasHead := q.head() == w
	qs.lines.remove(&w.line)
	qs.waiters--
	q.cost -= w.cost
	if wasHead && q.Len() > 0 {
		q.head().wake.Raise()
	}
}

// watch has a waiter woken when this node frees a slot of the counter.
func (qs *queues) watch(w *waiter, slot store.Key) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if w.slot.queue == nil || w.slot.queue.key != slot {
		qs.unwatch(w)
		w.slot = qs.slots.push(slot, w)
		qs.watchers.Add(1)
	}
}

func (qs *queues) unwatch(w *waiter) {
	if w.slot.queue != nil {
		qs.slots.remove(&w.slot)
		qs.watchers.Add(-1)
	}
}

// freed wakes one waiter for each slot that a request has given back.
func (qs *queues) freed(receipts []check.Receipt) {
	if qs.watchers.Load() == 0 {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for i := range receipts {
		if q := qs.slots[receipts[i].Key]; q != nil {
			w := q.head()
			qs.unwatch(w)
			w.wake.Raise()
		}
	}
}
