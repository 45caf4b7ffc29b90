package engine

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
	maxPositions = 48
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
func (e *Engine) repair(s *scratch) {
	st := &e.stream
	st.trimmed = slices.Delete(st.trimmed, 0, len(st.trimmed)) // what an interval has not used
	for _, o := range st.origins {
		st.trim(o, s.now-max(batchLife, 10*int64(e.cfg.SyncInterval)))
		if o.have >= o.known || !e.ready.Load() && !e.caughtUp.Load() && e.transfer.positions == nil {
			continue
		}
		from, source := e.peers.byID[o.id], e.peers.byID[o.source]
		o.tries++
		if source != nil && (from == nil || from.silent(s.now) || o.tries%2 == 0) {
			from = source
		}
		if from == nil || o.tries > giveUpAfter {
			o.known, o.tries = o.have, 0
		} else {
			e.want(s, o, from)
		}
	}
	busy := s.now-st.progressAt < 2*idleVectorEvery
	if len(e.peers.list) > 0 && (busy || s.now-st.vectorAt >= idleVectorEvery) {
		e.sendVector(s)
	}
}

// want asks a peer for an origin's missing batches, and reports whether it did.
// Those that a transfer under way will bring are left out.
func (e *Engine) want(s *scratch, o *origin, from *peer) bool {
	m := wire.Message{Kind: wire.Want, Origin: o.id}
	for seq := max(o.have, e.transfer.positions[o.id].Seq); seq < o.known && len(m.Seqs) < maxWanted; seq++ {
		if !o.holds(seq + 1) {
			m.Seqs = append(m.Seqs, seq+1)
		}
	}
	if len(m.Seqs) > 0 {
		e.send(s, &m, from)
	}
	return len(m.Seqs) > 0
}

func (e *Engine) onWant(s *scratch, p *peer) {
	o := e.stream.byID[s.in.Origin]
	if o == nil {
		return
	}
	for _, seq := range s.in.Seqs[:min(len(s.in.Seqs), maxWanted)] {
		m := wire.Message{Kind: wire.Repair, Origin: o.id, Seq: seq}
		i, kept := o.search(seq)
		switch {
		case kept && p.legacy():
			m.Payload = spellOut(s, o.id, o.batches[i].payload)
		case kept:
			m.Payload = o.batches[i].payload
		case seq > o.have:
			continue
		}
		e.send(s, &m, p)
		if len(m.Payload) == 0 {
			return
		}
	}
}

// spellOut rewrites a batch without the short forms, for a peer of protocol 0 that its
// origin had not yet heard of. If that does not fit a packet it returns nothing, and the
// peer copies a table.
func spellOut(s *scratch, origin ID, payload []byte) []byte {
	records, _ := s.reader.Records(payload, origin) // it was written here, or read before
	s.writer.Reset(origin)
	for i := range records {
		if !s.writer.Add(&records[i], wire.MaxPayload) {
			return nil
		}
	}
	return s.writer.Bytes()
}

func (e *Engine) onRepair(s *scratch, p *peer, changes changes) {
	o := e.stream.byID[s.in.Origin]
	switch {
	case o == nil || o.holds(s.in.Seq):
	case len(s.in.Payload) == 0:
		e.startPull(s, p)
	default:
		e.stats.repairs.Add(1)
		e.takeBatch(s, o, changes)
	}
}

// sendVector tells a random peer of as many origins as fit, from a random start.
func (e *Engine) sendVector(s *scratch) {
	st := &e.stream
	m := wire.Message{Kind: wire.Vector}
	first := e.rand.IntN(len(st.origins))
	for i := 0; i < len(st.origins) && len(m.Positions) < maxPositions; i++ {
		if o := st.origins[(first+i)%len(st.origins)]; o.have > 0 {
			m.Positions = append(m.Positions, o.position())
		}
	}
	if st.vectorAt = s.now; len(m.Positions) > 0 {
		e.send(s, &m, e.peers.list[e.rand.IntN(len(e.peers.list))])
	}
}

func (e *Engine) onVector(s *scratch, p *peer) {
	p.vectorSent = max(p.vectorSent, s.in.Sent)
	for _, pos := range s.in.Positions {
		if o := e.stream.learn(pos, e.Time(s.now)); o != nil && pos.Seq > o.have {
			o.known, o.source = max(o.known, pos.Seq), p.id
		}
	}
}
