package node

import (
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
)

// mostSending caps the calls of Config.SendNotice that are under way.
const mostSending = 512

func (c *Config) takesNotices() bool { return c.OnNotice != nil || c.SendNotice != nil }

// outbox holds the notices that wait for an attempt. The replica bounds them.
type outbox struct {
	waker
	mu      sync.Mutex
	waiting []*ops.Announcement

	sending errgroup.Group
}

func (o *outbox) add(a *ops.Announcement) {
	o.mu.Lock()
	o.waiting = append(o.waiting, a)
	o.mu.Unlock()
	o.wake()
}

// run gives the notices to the application: to OnNotice one at a time, and to SendNotice
// side by side.
func (o *outbox) run(ls *loops, cfg *Config) {
	o.sending.SetLimit(mostSending)
	ls.whenWoken(&o.waker, func() time.Duration {
		for _, a := range o.take() {
			if ls.ctx.Err() != nil {
				break // another member takes over
			}
			if cfg.OnNotice != nil && !a.Retry {
				cfg.OnNotice(a.Notice)
			}
			if cfg.SendNotice == nil {
				a.Attempted(ls.clock.now(), 0, nil)
				continue
			}
			o.sending.Go(func() error {
				pause, err := cfg.SendNotice(ls.ctx, a.Notice)
				a.Attempted(ls.clock.now(), pause, err)
				return nil
			})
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

// wait returns once every attempt has ended. The loop has stopped.
func (o *outbox) wait() { _ = o.sending.Wait() } // none returns an error
