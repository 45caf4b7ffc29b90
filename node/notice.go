package node

import (
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
)

// outbox holds the notices that wait for Config.OnNotice. The replica bounds them.
type outbox struct {
	waker
	mu      sync.Mutex
	waiting []*ops.Announcement
}

func (o *outbox) add(a *ops.Announcement) {
	o.mu.Lock()
	o.waiting = append(o.waiting, a)
	o.mu.Unlock()
	o.wake()
}

func (n *Node) deliverNotices() time.Duration {
	o := &n.outbox
	o.mu.Lock()
	waiting := o.waiting
	o.waiting = nil
	o.mu.Unlock()
	for _, a := range waiting {
		if isClosed(n.stopping) {
			break // another member takes over
		}
		n.cfg.OnNotice(a.Notice)
		a.Delivered(n.now())
	}
	return host.Never
}
