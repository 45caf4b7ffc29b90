package sim

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"time"
)

const (
	defaultDelay = 250 * time.Microsecond
	maxRecorded  = 1_000_000
)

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

// SetNetwork changes the links, for messages that are sent from now on.
func (c *Cluster) SetNetwork(net Network) {
	net.Delay = cmp.Or(net.Delay, defaultDelay)
	c.cfg.Network = net
}

// Partition cuts some nodes off from the rest, and from every other such side.
func (c *Cluster) Partition(side ...int) {
	if c.sides == nil {
		c.sides = make(map[int]int)
	}
	c.lastSide++
	for _, number := range side {
		c.sides[number] = c.lastSide
	}
	c.reconsider()
}

// BreakLink drops all that two nodes send each other. They stay members, since the
// membership protocol also probes through third nodes.
func (c *Cluster) BreakLink(a, b int) { c.broken = append(c.broken, [2]int{a, b}, [2]int{b, a}) }

// Heal ends every partition and mends every link.
func (c *Cluster) Heal() {
	c.sides, c.broken = nil, nil
	c.reconsider()
}

type packet struct {
	to  int
	msg []byte
}

func (c *Cluster) together(a, b *member) bool { return c.sides[a.number] == c.sides[b.number] }

func (net *Network) crosses(a, b *member) bool {
	return net.Zones > 1 && a.number%net.Zones != b.number%net.Zones
}

func (c *Cluster) zoneFlag(number int) string {
	if c.cfg.NoZoneFlag || c.cfg.Network.Zones < 2 {
		return ""
	}
	return "zone-" + strconv.Itoa(number%c.cfg.Network.Zones)
}

func (c *Cluster) send(from *member, id uint64, msg []byte, reliable bool) {
	to, net := c.byID[id], &c.cfg.Network
	if to != nil && net.crosses(from, to) {
		from.zoneBytes += uint64(len(msg))
	}
	if to == nil || from.dead || !c.together(from, to) || slices.Contains(c.broken, [2]int{from.number, to.number}) {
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
		if net.crosses(from, to) {
			delay = net.ZoneDelay
		}
		to.deliver(c.between(delay, delay+net.Jitter), msg)
		if c.tape != nil && len(*c.tape) < maxRecorded {
			*c.tape = append(*c.tape, packet{to.number, msg})
		}
	}
}

func (m *member) deliver(delay time.Duration, msg []byte) {
	m.After(delay, func() {
		if m.paused {
			m.do(func() { m.engine.Receive(m.now(), msg) })
		} else if !m.dead { // as do would, without a second closure for each packet
			m.engine.Receive(m.now(), msg)
			m.collect()
		}
	})
}

// between draws a time from least up to most.
func (c *Cluster) between(least, most time.Duration) time.Duration {
	if most <= least {
		return least
	}
	return least + time.Duration(c.rand.Int64N(int64(most-least)))
}
