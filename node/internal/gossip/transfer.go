package gossip

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// chunkSize is about how much of a table travels in one message.
	chunkSize = 256 << 10
	// A chunk is asked for again after pullRetry, and the donor is given up on
	// after pullPatience.
	pullRetry    = int64(time.Second)
	pullPatience = int64(6 * time.Second)
)

// transfer is the copying of a peer's whole table: at the start, and after a gap
// that kept batches cannot fill.
type transfer struct {
	count         uint64 // of those that have begun
	caughtUp      bool   // one has ended
	copiedAt      int64  // when a chunk of any last came
	wanted        bool
	donor         ID   // 0 while none is under way
	fromReady     bool // the donor was ready when it began
	stamp, cursor int64
	// positions is where the donor stood before its first chunk. Once the last is
	// merged this replica stands there too, so one transfer fills every gap.
	positions           map[ID]wire.Position
	askedAt, progressAt int64
}

// CopiedAt returns when a part of a peer's table last came, or 0.
func (g *Gossip) CopiedAt() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.transfer.copiedAt
}

func (g *Gossip) startPull(s *step, p *peer) {
	t := &g.transfer
	if t.donor != 0 || g.transfer.caughtUp && s.now-t.progressAt < pullRetry {
		return
	}
	*t = transfer{count: t.count + 1, caughtUp: t.caughtUp, copiedAt: t.copiedAt, donor: p.id, stamp: max(s.now, t.stamp+1), progressAt: s.now}
	t.fromReady = p.vitals.Ready
	g.pull(s, p)
}

func (g *Gossip) pull(s *step, p *peer) {
	t := &g.transfer
	t.askedAt = s.now
	g.send(s, &wire.Message{Kind: wire.Pull, Stamp: t.stamp, Cursor: t.cursor}, p)
}

// tendTransfer retries a transfer that is stuck, and starts one that is owed.
func (g *Gossip) tendTransfer(s *step) {
	t := &g.transfer
	if t.donor != 0 {
		if p := g.peers.byID[t.donor]; p == nil || s.now-t.progressAt > pullPatience {
			t.donor = 0
			t.positions = nil
			t.wanted = true
		} else if s.now-t.askedAt > pullRetry || t.positions == nil && s.now-t.askedAt > pullRetry/5 {
			g.pull(s, p)
		}
	}
	if t.donor != 0 || !t.wanted && (g.ready || g.transfer.caughtUp) {
		return
	}
	// A peer that is not ready will do only where all have started together.
	var ready, starting []*peer
	for _, p := range g.peers.list {
		switch {
		case !p.timed || p.silent(s.now):
		case p.vitals.Ready:
			ready = append(ready, p)
		default:
			starting = append(starting, p)
		}
	}
	if len(ready) == 0 && !slices.ContainsFunc(g.peers.list, func(p *peer) bool { return !p.timed && !p.silent(s.now) }) {
		ready = starting
	}
	if len(ready) > 0 {
		g.startPull(s, ready[g.rand.IntN(len(ready))])
	}
}

// onPull sends the chunk that was prepared, unless the peer has only just become a member.
func (g *Gossip) onPull(s *step, p *peer) {
	m := s.answer
	if m == nil {
		return
	}
	if s.in.Cursor == 0 {
		m = g.heading(s.now)
	}
	m.Stamp = s.in.Stamp
	g.send(s, m, p)
}

// heading returns the first chunk. The documents may fill it, so the table starts in
// the next. The caller holds mu.
func (g *Gossip) heading(now int64) *wire.Message {
	return &wire.Message{
		Kind:      wire.Chunk,
		Next:      store.FirstCursor,
		Positions: g.stream.positions(nil),
		Documents: g.docs.all(),
		Expected:  g.size.expected,
		Vitals:    wire.Vitals{Clock: g.store.Time(now)},
	}
}

// chunk returns the part of the table at a cursor, which is nothing at 0. Its payload holds
// until the step's packer is next used.
func (g *Gossip) chunk(s *step, copier *store.Copier, cursor int64) *wire.Message {
	w := &s.packer.writer
	w.Reset(g.cfg.ID)
	next := cursor
	for next != 0 && len(w.Bytes()) < chunkSize && !w.Crowded() {
		var records []wire.Record
		records, next = copier.Page(g.store, next)
		for i := range records {
			if !w.Add(&records[i], wire.MaxMessage-wire.MaxPacket) {
				g.store.Dropped(store.DropOversized)
			}
		}
	}
	return &wire.Message{Kind: wire.Chunk, Cursor: cursor, Next: next, Payload: w.Bytes()}
}

// onChunk goes on with the transfer. The chunk was merged when the step was prepared.
func (g *Gossip) onChunk(s *step, p *peer) {
	m, t := &s.in, &g.transfer
	if p.id != t.donor || m.Stamp != t.stamp || m.Cursor != t.cursor {
		return
	}
	t.cursor = m.Next
	t.progressAt = s.now
	t.copiedAt = s.now
	if m.Cursor == 0 {
		t.positions = g.takeHeading(s.now, m)
		if !g.transfer.caughtUp && m.Expected > 0 {
			g.size.expect(m.Expected)
			g.updateView()
		}
	}
	if m.Next != 0 {
		g.pull(s, p)
		return
	}
	g.stream.standAt(t.positions)
	t.donor = 0
	t.positions = nil
	t.caughtUp = true
	g.peers.orphans = true
	g.history.inherited = g.history.inherited || t.fromReady
	g.cfg.Wake()
}

// takeHeading merges the documents of a first chunk, and returns its positions.
func (g *Gossip) takeHeading(now int64, m *wire.Message) map[ID]wire.Position {
	g.mergeDocuments(now, m.Documents)
	positions := make(map[ID]wire.Position, len(m.Positions))
	for _, pos := range m.Positions {
		if g.stream.learn(pos, g.store.Time(now)) != nil {
			positions[pos.Origin] = pos
		}
	}
	return positions
}

// standAt notes that every batch up to some positions has been merged.
func (st *stream) standAt(positions map[ID]wire.Position) {
	for id, pos := range positions {
		if o := st.byID[id]; o != nil {
			o.advance(pos.Seq)
		}
	}
}
