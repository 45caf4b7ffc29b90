package sim

import (
	"bytes"
	"time"
)

const defaultDelay = 250 * time.Microsecond

// Network describes the links between nodes.
type Network struct {
	// Delay is the time one way, by default 0.25 ms. Up to Jitter is added to each
	// message, which reorders them.
	Delay, Jitter time.Duration
	// Node i is in zone i modulo Zones. ZoneDelay replaces Delay between zones.
	Zones     int
	ZoneDelay time.Duration
	// Loss and Duplication are the chances that a datagram is lost or repeated.
	Loss, Duplication float64
}

func (c *Cluster) send(from *member, id uint64, msg []byte, reliable bool) {
	to, net := c.byID[id], &c.cfg.Network
	if to == nil {
		return
	}
	copies := 1
	if !reliable {
		msg = bytes.Clone(msg)
		if c.rand.Float64() < net.Loss {
			copies = 0
		} else if c.rand.Float64() < net.Duplication {
			copies = 2
		}
	}
	for range copies {
		delay := net.Delay
		if net.Zones > 1 && from.number%net.Zones != to.number%net.Zones {
			delay = net.ZoneDelay
		}
		if net.Jitter > 0 {
			delay += time.Duration(c.rand.Int64N(int64(net.Jitter)))
		}
		to.after(delay, func() { to.engine.Receive(to.now(), msg) })
	}
}
