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

// run gives the notices to the application, one at a time.
func (o *outbox) run(ls *loops, tell func(Notice)) {
	ls.whenWoken(&o.waker, func() time.Duration {
		for _, a := range o.take() {
			if isClosed(ls.stopping) {
				break // another member takes over
			}
			tell(a.Notice)
			a.Delivered(ls.clock.now())
		}
		return host.Never
	})
}

func (o *outbox) take() []*ops.Announcement {
	o.mu.Lock()
	defer o.mu.Unlock()
	waiting := o.waiting
	o.waiting = nil
	return waiting
}
