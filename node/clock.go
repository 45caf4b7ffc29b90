package node

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/host"
)

// clock is a node's monotonic time: the nanoseconds since it started, and one more, since
// a replica needs it to be positive.
type clock struct {
	source  host.Clock
	started time.Time
}

func (c *clock) now() int64 {
	if _, system := c.source.(host.System); system {
		return int64(time.Since(c.started)) + 1 // it reads one clock, where Now reads two
	}
	return int64(c.source.Now().Sub(c.started)) + 1
}

// wall returns the wall clock, in Unix nanoseconds.
func (c *clock) wall() int64 { return c.source.Now().UnixNano() }

// timeAt returns when now will be t.
func (c *clock) timeAt(t int64) time.Time { return c.started.Add(time.Duration(t - 1)) }

func (c *clock) since(t int64) time.Duration { return time.Duration(c.now() - t) }
