package engine

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/table"
)

// Drop is a reason for which a message, or a part of one, was not used.
type Drop uint8

// The reasons for a drop.
const (
	DropMalformed Drop = iota
	DropOversized
	DropNewer     // from a release with a later format
	DropStranger  // from a replica that is not a member
	DropStale     // replayed, or very late
	DropFuture    // a cell dated beyond MaxSkew
	DropTableFull // a key for which there is no room
	DropQueueFull
	DropReasons // how many reasons there are
)

// String returns the reason as a metric's label.
func (d Drop) String() string {
	return [...]string{"malformed", "oversized", "newer_version", "not_a_member", "stale", "future", "table_full", "queue_full"}[d]
}

type counters struct {
	packetsSent, bytesSent, packetsReceived, bytesReceived atomic.Uint64
	holds, deadlines, pastBudget, asks, pushes, recalls    atomic.Uint64
	repairs, transfers, overflows                          atomic.Uint64
	drops                                                  [DropReasons]atomic.Uint64
	// The worst overshoot of this sweep and of the last, as float64 bits, which
	// are ordered as positive floats are.
	overshoot, lastOvershoot atomic.Uint64
}

func (c *counters) drop(reason Drop) { c.drops[reason].Add(1) }

func (c *counters) observe(en *table.Entry, used int64) {
	if limit := en.Limit.Capacity(); used > limit && limit > 0 {
		if bits := math.Float64bits(float64(used-limit) / float64(limit)); bits > c.overshoot.Load() {
			c.overshoot.Store(bits)
		}
	}
}

func (c *counters) endSweep() { c.lastOvershoot.Store(c.overshoot.Swap(0)) }

// Stats is what an engine has done, and how it stands.
type Stats struct {
	PacketsSent, BytesSent, PacketsReceived, BytesReceived uint64
	// Holds counts the checks that waited. Deadlines counts those of them that were
	// decided without a home's verdict, and PastBudget the checks that would have
	// waited but for the cap on waiting.
	Holds, Deadlines, PastBudget uint64
	// Rounds counts the tickets that were sent to homes, Pushes the times that counts
	// went out ahead of a sync, and Recalls the times that a home asked every peer.
	Rounds, Pushes, Recalls uint64
	// Hold is how long a check may wait at present.
	Hold time.Duration
	// Repairs counts batches that came on request, and Transfers whole tables.
	Repairs, Transfers uint64
	// Overflows counts charges that fell on a coarse counter.
	Overflows uint64
	Drops     [DropReasons]uint64

	Keys    int64
	Waiting int
	// Overshoot is the most that any key has lately been seen over its limit, as a
	// fraction of that limit.
	Overshoot float64
	// Drift is how far the wall clock is ahead of the time that the cluster keeps.
	Drift time.Duration
	Peers []PeerStats
}

// PeerStats is how one peer looks from here.
type PeerStats struct {
	ID ID
	// RTT is the usual round trip, from Samples measurements. Near says that it
	// fits the hold.
	RTT     time.Duration
	Samples int
	Near    bool
	// Lag is the age of the oldest change that the peer has not acked.
	Lag time.Duration
	// Skew is how far its wall clock is ahead of this replica's.
	Skew          time.Duration
	Silent, Ready bool
	Note          string
}

// Stats returns the engine's figures.
func (e *Engine) Stats(now int64) Stats {
	c := &e.stats
	st := Stats{
		PacketsSent: c.packetsSent.Load(), BytesSent: c.bytesSent.Load(),
		PacketsReceived: c.packetsReceived.Load(), BytesReceived: c.bytesReceived.Load(),
		Holds: c.holds.Load(), Deadlines: c.deadlines.Load(), PastBudget: c.pastBudget.Load(),
		Rounds: c.asks.Load(), Pushes: c.pushes.Load(), Recalls: c.recalls.Load(),
		Repairs: c.repairs.Load(), Transfers: c.transfers.Load(), Overflows: c.overflows.Load(),
		Keys:      e.table.Len(),
		Overshoot: math.Float64frombits(max(c.overshoot.Load(), c.lastOvershoot.Load())),
	}
	for reason := range st.Drops {
		st.Drops[reason] = c.drops[reason].Load()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	st.Waiting, st.Hold, st.Drift = e.contests.waiting, time.Duration(e.hold), time.Duration(e.clock.drift)
	for _, p := range e.peers.list {
		ps := PeerStats{
			ID: p.id, RTT: time.Duration(p.rtt), Samples: p.measured, Near: e.near(p), Lag: e.lag(now, p),
			Silent: p.silent(now), Ready: p.vitals.Ready, Note: p.vitals.Note,
		}
		if p.timed {
			ps.Skew = time.Duration(p.offset + p.vitals.Drift - e.clock.offset.Load() - e.clock.drift)
		}
		st.Peers = append(st.Peers, ps)
	}
	return st
}

func (e *Engine) lag(now int64, p *peer) time.Duration {
	own := e.stream.own
	if p.ack >= own.have {
		return 0
	}
	if i, kept := own.search(p.ack + 1); kept {
		return time.Duration(now - own.batches[i].at)
	}
	return time.Duration(max(batchLife, now-p.ackedAt))
}
