package engine

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// chunkSize is about how much of a table travels in one message.
	chunkSize = 256 << 10
	// A chunk is asked for again after pullRetry, and the donor is given up on
	// after pullPatience.
	pullRetry    = int64(time.Second)
	pullPatience = int64(6 * time.Second)
	// A cursor is a shard, then a page.
	cursorPageBits = 24
)

// transfer is the copying of a peer's whole table: at the start, and after a gap
// that kept batches cannot fill.
type transfer struct {
	wanted        bool
	donor         ID // 0 while none is under way
	stamp, cursor int64
	// positions is where the donor stood before its first chunk. Once the last is
	// merged this replica stands there too, so one transfer fills every gap.
	positions           map[ID]wire.Position
	askedAt, progressAt int64
}

func (e *Engine) startFirstPull(s *scratch, p *peer) {
	if !e.caughtUp.Load() {
		e.startPull(s, p)
	}
}

func (e *Engine) startPull(s *scratch, p *peer) {
	t := &e.transfer
	if t.donor != 0 || e.caughtUp.Load() && s.now-t.progressAt < pullRetry {
		return
	}
	*t = transfer{donor: p.id, stamp: max(s.now, t.stamp+1), progressAt: s.now}
	e.stats.transfers.Add(1)
	e.pull(s, p)
}

func (e *Engine) pull(s *scratch, p *peer) {
	t := &e.transfer
	t.askedAt = s.now
	e.send(s, &wire.Message{Kind: wire.Pull, Stamp: t.stamp, Cursor: t.cursor}, p)
}

// tendTransfer retries a transfer that is stuck, and starts one that is owed.
func (e *Engine) tendTransfer(s *scratch) {
	t := &e.transfer
	if t.donor != 0 {
		if p := e.peers.byID[t.donor]; p == nil || s.now-t.progressAt > pullPatience {
			t.donor, t.positions, t.wanted = 0, nil, true
		} else if s.now-t.askedAt > pullRetry || t.positions == nil && s.now-t.askedAt > pullRetry/5 {
			e.pull(s, p)
		}
	}
	if t.donor != 0 || !t.wanted && (e.ready.Load() || e.caughtUp.Load()) {
		return
	}
	// A peer that is not ready will do only where all have started together.
	var ready, starting []*peer
	for _, p := range e.peers.list {
		switch {
		case !p.timed || p.silent(s.now):
		case p.vitals.Ready:
			ready = append(ready, p)
		default:
			starting = append(starting, p)
		}
	}
	if len(ready) == 0 && !slices.ContainsFunc(e.peers.list, func(p *peer) bool { return !p.timed && !p.silent(s.now) }) {
		ready = starting
	}
	if len(ready) > 0 {
		e.startPull(s, ready[e.rand.IntN(len(ready))])
	}
}

// onPull sends the chunk that the table gave before the step began.
func (e *Engine) onPull(s *scratch, p *peer) {
	m := s.answer
	if s.in.Cursor == 0 {
		m = e.heading(s.now)
	}
	m.Stamp = s.in.Stamp
	e.send(s, m, p)
}

// heading returns the first chunk. The documents may fill it, so the table starts in
// the next. The caller holds mu.
func (e *Engine) heading(now int64) *wire.Message {
	m := &wire.Message{Kind: wire.Chunk, Next: 1 << cursorPageBits}
	m.Positions, m.Documents = e.stream.positions(nil), e.docs.all()
	m.Expected, m.Vitals.Clock = e.expected.Load(), e.Time(now)
	return m
}

// tableChunk returns the part of the table at a cursor, which is nothing at 0.
func (e *Engine) tableChunk(s *scratch, cursor int64) *wire.Message {
	s.writer.Reset(e.cfg.ID)
	next := e.writeTable(s, cursor)
	return &wire.Message{Kind: wire.Chunk, Cursor: cursor, Next: next, Payload: s.writer.Bytes()}
}

// writeTable writes pages until the chunk is full, and returns the next cursor.
// Entries never move, so every key that lives through a scan is in it.
func (e *Engine) writeTable(s *scratch, cursor int64) (next int64) {
	number, page := cursor>>cursorPageBits-1, int(cursor&(1<<cursorPageBits-1))
	for number >= 0 && number < table.Shards {
		if len(s.writer.Bytes()) >= chunkSize || s.writer.Crowded() {
			return (number+1)<<cursorPageBits | int64(page)
		}
		s.cells, s.copied = s.cells[:0], s.copied[:0]
		if e.table.At(int(number)).ScanPage(page, s.copyEntry) {
			e.writeCopied(s)
			page++
		} else {
			number, page = number+1, 0
		}
	}
	return 0
}

// aheadOfStream reports whether a chunk's record may have cells that no batch has
// carried. If their owner dies, it falls to whoever has them to send them on.
func aheadOfStream(rec *wire.Record) bool { return rec.Report.Omitted > 0 }

// copiedEntry is an entry as a scan found it. It is encoded once its page is returned,
// since a chunk that grows may take a millisecond to move.
type copiedEntry struct {
	outgoing
	past  bucket.Checkpoint
	ahead bool // of the stream
}

func (s *scratch) copyEntry(_ *table.Shard, en *table.Entry) {
	if en.Local() || en.State.Empty() {
		return
	}
	start := len(s.cells)
	s.cells = en.State.Counts().Cells(s.cells)
	s.copied = append(s.copied, copiedEntry{
		outgoing: outgoing{key: en.Key, limit: en.Limit, cells: s.cells[start:]},
		past:     en.State.Checkpoint(), ahead: en.Dirty() || en.Unrepaired > 0,
	})
}

func (e *Engine) writeCopied(s *scratch) {
	for i := range s.copied {
		c := &s.copied[i]
		s.wired = e.names.toWire(s.wired[:0], c.cells)
		rec := wire.Record{Key: c.key, Shape: &c.limit.Shape, Cells: s.wired, Through: c.past.Through, Carry: c.past.Carry}
		if c.ahead {
			rec.Report.Omitted = 1
		}
		if !s.writer.Add(&rec, wire.MaxMessage-wire.MaxPacket) {
			e.stats.drop(DropOversized)
		}
	}
}

func (e *Engine) mergeChunk(now int64, changes changes) {
	e.mergeEach(now, changes, false, func(_ *table.Shard, rec *wire.Record, _ *Limit, en *table.Entry) {
		if en != nil && aheadOfStream(rec) {
			en.Unrepaired = unrepairedSweeps
		}
	})
}

// onChunk goes on with the transfer. The chunk was merged before the step began.
func (e *Engine) onChunk(s *scratch, p *peer) {
	m, t := &s.in, &e.transfer
	if p.id != t.donor || m.Stamp != t.stamp || m.Cursor != t.cursor {
		return
	}
	t.cursor, t.progressAt = m.Next, s.now
	if m.Cursor == 0 {
		t.positions = e.takeHeading(s.now, m)
		if !e.caughtUp.Load() && m.Expected > 0 {
			e.expect(m.Expected)
		}
	}
	if m.Next != 0 {
		e.pull(s, p)
		return
	}
	e.standAt(t.positions)
	t.donor, t.positions = 0, nil
	e.caughtUp.Store(true)
	e.cfg.Wake()
}

// takeHeading merges the documents of a first chunk, and returns its positions.
func (e *Engine) takeHeading(now int64, m *wire.Message) map[ID]wire.Position {
	e.mergeDocuments(now, m.Documents)
	positions := make(map[ID]wire.Position, len(m.Positions))
	for _, pos := range m.Positions {
		if e.stream.learn(pos, e.Time(now)) != nil {
			positions[pos.Origin] = pos
		}
	}
	return positions
}

func (e *Engine) standAt(positions map[ID]wire.Position) {
	for id, pos := range positions {
		if o := e.stream.byID[id]; o != nil {
			o.advance(pos.Seq)
		}
	}
}
