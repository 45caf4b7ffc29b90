package gossip

import (
	"sync/atomic"
	"time"
)

type traffic struct {
	packetsSent, bytesSent         atomic.Uint64
	packetsReceived, bytesReceived atomic.Uint64
}

// Exchange is what a member has sent and received, and how its peers look.
type Exchange struct {
	PacketsSent, BytesSent         uint64
	PacketsReceived, BytesReceived uint64
	// Repairs counts batches that came on request, and Transfers whole tables.
	Repairs, Transfers uint64
	// Drift is how far the wall clock is ahead of the time that the cluster keeps.
	Drift time.Duration
	Peers []PeerStats
}

// PeerStats is how one peer looks from here.
type PeerStats struct {
	ID ID
	// RTT is the usual round trip, from Samples measurements.
	RTT     time.Duration
	Samples int
	// Lag is the age of the oldest change that the peer has not acked.
	Lag time.Duration
	// Skew is how far its wall clock is ahead of this member's.
	Skew          time.Duration
	Silent, Ready bool
	Note          string
}

// Exchange returns the figures.
func (g *Gossip) Exchange(now int64) Exchange {
	g.mu.Lock()
	defer g.mu.Unlock()
	x := Exchange{
		PacketsSent:     g.traffic.packetsSent.Load(),
		BytesSent:       g.traffic.bytesSent.Load(),
		PacketsReceived: g.traffic.packetsReceived.Load(),
		BytesReceived:   g.traffic.bytesReceived.Load(),
		Repairs:         g.stream.repairs,
		Transfers:       g.transfer.count,
		Drift:           time.Duration(g.drift),
	}
	for _, p := range g.peers.list {
		ps := PeerStats{
			ID:      p.id,
			RTT:     time.Duration(p.rtt),
			Samples: p.measured,
			Lag:     g.stream.lag(now, p),
			Silent:  p.silent(now),
			Ready:   p.vitals.Ready,
			Note:    p.vitals.Note,
		}
		if p.timed {
			ps.Skew = time.Duration(p.offset + p.vitals.Drift - g.store.Time(0) - g.drift)
		}
		x.Peers = append(x.Peers, ps)
	}
	return x
}

func (st *stream) lag(now int64, p *peer) time.Duration {
	if p.ack >= st.own.have {
		return 0
	}
	if i, kept := st.own.search(p.ack + 1); kept {
		return time.Duration(now - st.own.batches[i].at)
	}
	return time.Duration(max(batchLife, now-p.ackedAt))
}
