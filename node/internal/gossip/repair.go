package gossip

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// batchLife is how long a batch is kept for peers that missed it. One that is
	// further behind copies a table.
	batchLife = int64(5 * time.Second)
	// maxWanted is how many batches one Want may name.
	maxWanted = 64
	// maxPositions is what fits one Vector.
	maxPositions = 40
	// idleVectorEvery is the pace of anti-entropy while nothing changes.
	idleVectorEvery = int64(time.Second)
	// After giveUpAfter tries, a missing batch is sought again only if a peer
	// turns out to have it.
	giveUpAfter = 25
)

// repair asks for missing batches, and shows one peer where this replica stands.
//
// A batch is asked of its origin, and, if that fails, of any peer that has it.
// That bridges a broken link, and spreads the last batches of a member that died.
// The cost follows what was missed, not the size of the table.
func (g *Gossip) repair(s *step) {
	st := &g.stream
	st.trimmed = slices.Delete(st.trimmed, 0, len(st.trimmed)) // what an interval has not used
	awaitsCopy := !g.ready && !g.transfer.caughtUp && g.transfer.positions == nil
	for _, o := range st.origins {
		st.trim(o, s.now-max(batchLife, 10*int64(g.cfg.SyncInterval)))
		if o.have >= o.known || awaitsCopy {
			continue
		}
		from := g.peers.byID[o.id]
		source := g.peers.byID[o.source]
		o.tries++
		if source != nil && (from == nil || from.silent(s.now) || o.tries%2 == 0) {
			from = source
		}
		if from == nil || o.tries > giveUpAfter {
			o.known = o.have
			o.tries = 0
		} else {
			g.want(s, o, from)
		}
	}
	busy := s.now-st.progressAt < 2*idleVectorEvery
	if len(g.peers.list) > 0 && (busy || s.now-st.vectorAt >= idleVectorEvery) {
		g.sendVector(s)
	}
}

// want asks a peer for an origin's missing batches, and reports whether it did.
// Those that a transfer under way will bring are left out.
func (g *Gossip) want(s *step, o *origin, from *peer) bool {
	m := wire.Message{Kind: wire.Want, Origin: o.id}
	for seq := max(o.have, g.transfer.positions[o.id].Seq); seq < o.known && len(m.Seqs) < maxWanted; seq++ {
		if !o.holds(seq + 1) {
			m.Seqs = append(m.Seqs, seq+1)
		}
	}
	if len(m.Seqs) > 0 {
		g.send(s, &m, from)
	}
	return len(m.Seqs) > 0
}

func (g *Gossip) onWant(s *step, p *peer) {
	o := g.stream.byID[s.in.Origin]
	if o == nil {
		return
	}
	for _, seq := range s.in.Seqs[:min(len(s.in.Seqs), maxWanted)] {
		m := wire.Message{Kind: wire.Repair, Origin: o.id, Seq: seq}
		i, kept := o.search(seq)
		switch {
		case kept:
			m.Payload = o.batches[i].payload
		case seq > o.have:
			continue
		}
		g.send(s, &m, p)
		if len(m.Payload) == 0 {
			return
		}
	}
}

func (g *Gossip) onRepair(s *step, p *peer) {
	o := g.stream.byID[s.in.Origin]
	switch {
	case o == nil || o.holds(s.in.Seq):
	case len(s.in.Payload) == 0:
		g.startPull(s, p)
	default:
		g.stream.repairs++
		g.takeBatch(s, o)
	}
}

// sendVector tells a random peer of as many origins as fit, from a random start.
func (g *Gossip) sendVector(s *step) {
	st := &g.stream
	m := wire.Message{Kind: wire.Vector}
	first := g.rand.IntN(len(st.origins))
	for i := 0; i < len(st.origins) && len(m.Positions) < maxPositions; i++ {
		if o := st.origins[(first+i)%len(st.origins)]; o.have > 0 {
			m.Positions = append(m.Positions, o.position())
		}
	}
	st.vectorAt = s.now
	if len(m.Positions) > 0 {
		g.send(s, &m, g.peers.list[g.rand.IntN(len(g.peers.list))])
	}
}

func (g *Gossip) onVector(s *step, p *peer) {
	p.vectorSent = max(p.vectorSent, s.in.Sent)
	for _, pos := range s.in.Positions {
		if o := g.stream.learn(pos, g.store.Time(s.now)); o != nil && pos.Seq > o.have {
			o.known = max(o.known, pos.Seq)
			o.source = p.id
		}
	}
}
