package node

import (
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
)

// Notice says that a key's usage has crossed one of its limit's notify_at marks.
type Notice struct {
	// ID is the same on every node, so a receiver can drop a repeat.
	ID    string `json:"id"`
	Limit string `json:"limit"`
	// Subject is a name, an address or a short digest, and never a secret.
	Subject string `json:"subject"`
	// Client is the verified name of the client that made the request, if it had one.
	Client string `json:"client,omitempty"`
	// Digest tells which key or value is meant: under a limit by one thing, it is the
	// first 32 hexadecimal digits of its SHA-256.
	Digest string `json:"digest"`
	// Percent is the mark, and Used is how much of Amount had been used when it was seen.
	Percent int   `json:"percent"`
	Used    int64 `json:"used"`
	Amount  int64 `json:"amount"`
	// Time is when that was. WindowStart is set for a fixed window.
	Time        time.Time `json:"time"`
	WindowStart time.Time `json:"window_start,omitzero"`
}

// outbox holds the notices that wait for Config.OnNotice. The replica bounds them.
type outbox struct {
	waker
	mu      sync.Mutex
	waiting []*decide.Announcement
}

func (o *outbox) add(a *decide.Announcement) {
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
		n.cfg.OnNotice(Notice(a.Notice))
		a.Delivered(n.now())
	}
	return host.Never
}
