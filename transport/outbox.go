package transport

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	outboxWorkers  = 8
	outboxMessages = 1024
	outboxBytes    = 128 << 20
	// One stalled peer must leave room for the others.
	peerMessages = outboxMessages / 4
	peerBytes    = outboxBytes / 2
)

// outbox queues reliable messages by peer. A peer occupies at most one
// worker, so one that is dead does not hold up the rest.
type outbox struct {
	send  func(*memberlist.Node, []byte) error
	log   *logger
	count *counters
	ready chan *queue // queues that await a worker; never full, as each holds a message
	empty chan struct{}

	mu              sync.Mutex
	queues          map[uint64]*queue
	messages, bytes int
}

type queue struct {
	to    *peer
	msgs  [][]byte // the first may be in flight
	bytes int
}

func newOutbox(send func(*memberlist.Node, []byte) error, log *logger, count *counters) *outbox {
	return &outbox{
		send: send, log: log, count: count,
		ready:  make(chan *queue, outboxMessages),
		empty:  make(chan struct{}, 1),
		queues: make(map[uint64]*queue),
	}
}

func (o *outbox) add(to *peer, msg []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.messages == outboxMessages || o.bytes+len(msg) > outboxBytes {
		return ErrQueueFull
	}
	q := o.queues[to.ID]
	if q == nil {
		q = &queue{to: to}
		o.queues[to.ID] = q
		o.ready <- q
	} else if len(q.msgs) == peerMessages || q.bytes+len(msg) > peerBytes {
		return ErrQueueFull
	}
	q.msgs = append(q.msgs, msg)
	q.bytes += len(msg)
	o.messages++
	o.bytes += len(msg)
	return nil
}

func (o *outbox) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case q := <-o.ready:
			o.sendNext(q)
		}
	}
}

func (o *outbox) sendNext(q *queue) {
	o.mu.Lock()
	msg := q.msgs[0]
	o.mu.Unlock()
	err := o.send(&memberlist.Node{Name: memberName(q.to.ID), Addr: q.to.addr.Addr().AsSlice(), Port: q.to.addr.Port()}, msg)
	if err != nil {
		o.log.debug("cannot send a reliable message", "to", q.to.Addr, "error", err)
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	done, size := 1, len(msg)
	if err != nil {
		done, size = len(q.msgs), q.bytes
		o.count.reliableDrops.Add(uint64(done))
	} else {
		o.count.bytesSent.Add(uint64(size))
	}
	clear(q.msgs[:done])
	q.msgs = q.msgs[done:]
	q.bytes -= size
	o.messages -= done
	o.bytes -= size
	if len(q.msgs) > 0 {
		o.ready <- q
		return
	}
	delete(o.queues, q.to.ID)
	select {
	case o.empty <- struct{}{}:
	default:
	}
}

// flush waits until every queued message is written or dropped, for at most limit.
func (o *outbox) flush(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		o.mu.Lock()
		left := o.messages
		o.mu.Unlock()
		if left == 0 {
			return
		}
		select {
		case <-o.empty:
		case <-ctx.Done():
			return
		}
	}
}
