package transport

import (
	"errors"
	"sync"
)

const (
	outboxBytes = 128 << 20
	// One stalled peer must leave room for the others.
	peerBytes    = outboxBytes / 2
	peerMessages = 256
)

var errQueueFull = errors.New("the queue of reliable messages is full")

// outbox queues reliable messages by peer. Each queue has a goroutine for as long
// as it has a message, so a dead peer does not hold up the rest.
type outbox struct {
	send    func(*peer, []byte) error
	count   *counters
	senders sync.WaitGroup

	mu     sync.Mutex
	queues map[uint64]*queue // none is empty
	bytes  int               // in all queues
	closed bool
}

type queue struct {
	msgs  [][]byte // the first is being sent
	bytes int
}

func (o *outbox) add(to *peer, msg []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	q := o.queues[to.ID]
	switch {
	case o.closed:
		return errClosed
	case o.bytes+len(msg) > outboxBytes:
		return errQueueFull
	case q == nil:
		q = new(queue)
		o.queues[to.ID] = q
		o.senders.Go(func() { o.empty(to, q) })
	case len(q.msgs) == peerMessages, q.bytes+len(msg) > peerBytes:
		return errQueueFull
	}
	q.msgs = append(q.msgs, msg)
	q.bytes += len(msg)
	o.bytes += len(msg)
	return nil
}

// empty sends a queue's messages in order. When one fails, it drops the rest too.
func (o *outbox) empty(to *peer, q *queue) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(q.msgs) > 0 {
		msg := q.msgs[0]
		o.mu.Unlock()
		err := o.send(to, msg)
		o.mu.Lock()
		if err != nil {
			break
		}
		q.msgs[0] = nil // lets it be collected
		q.msgs = q.msgs[1:]
		q.bytes -= len(msg)
		o.bytes -= len(msg)
	}
	o.count.reliableDrops.Add(uint64(len(q.msgs)))
	o.bytes -= q.bytes
	delete(o.queues, to.ID)
}

// close refuses further messages, and waits until those queued are written or dropped.
func (o *outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.senders.Wait()
}
