package engine

import (
	"errors"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// replayWindow is how far a datagram may lag its sender's newest. Anything older
// is taken for a replay. Within it, each kind of message is safe to repeat.
const replayWindow = int64(time.Second)

// scratch is the working memory of one call into the engine.
type scratch struct {
	now    int64
	codec  wire.Codec
	in     wire.Message
	reader wire.Reader
	writer wire.Writer
	cells  []crdt.Cell
	copied []copiedEntry // one page of the table
	wired  []wire.Cell
	from   *peer         // the sender of in
	answer *wire.Message // to a Pull or a Call
	mailbag

	shapeLimits, recordLimits []*Limit // of the payload that reader holds

	outbox
}

func (e *Engine) begin(now int64) *scratch {
	s := e.scratch.Get().(*scratch) //nolint:forcetypeassert // the pool holds nothing else
	s.now, s.from = now, nil
	return s
}

// end sends what the call has queued.
func (e *Engine) end(s *scratch) {
	e.transmit(s)
	e.scratch.Put(s)
}

// Receive takes in a message, and keeps no part of it. What cannot be read is
// dropped and counted.
func (e *Engine) Receive(now int64, data []byte) {
	e.stats.packetsReceived.Add(1)
	e.stats.bytesReceived.Add(uint64(len(data)))
	s := e.begin(now)
	defer e.end(s)
	switch err := e.receive(s, data); {
	case err == nil:
	case errors.Is(err, wire.ErrNewer):
		e.stats.drop(DropNewer)
	case errors.Is(err, wire.ErrOversized):
		e.stats.drop(DropOversized)
	default:
		e.stats.drop(DropMalformed)
	}
}

func (e *Engine) receive(s *scratch, data []byte) error {
	m := &s.in
	if err := s.codec.Decode(m, data); err != nil {
		return err
	}
	if m.Kind != wire.Repair && m.Kind != wire.Relayed && m.Kind != wire.Want {
		m.Origin = m.From
	}
	if m.From < wire.FirstID || m.Origin < wire.FirstID {
		return wire.ErrMalformed
	}
	records, err := s.reader.Records(m.Payload, m.Origin)
	if err != nil {
		return err
	}
	changes, skipped := e.resolve(s, records)

	// A chunk takes milliseconds, and has to do with the table alone. It is read or
	// merged before the step, so that no held check waits for it.
	if (m.Kind == wire.Pull || m.Kind == wire.Chunk) && !e.isMember(m.From) {
		e.stats.drop(DropStranger)
		return nil
	}
	switch m.Kind {
	case wire.Pull:
		s.answer = e.tableChunk(s, m.Cursor)
	case wire.Chunk:
		e.mergeChunk(s.now, changes)
	case wire.Call:
		s.answer = e.answerCall(s)
	}
	e.step(s, changes)
	return skipped
}

func (e *Engine) isMember(id ID) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.peers.byID[id] != nil
}

// step handles one message, under mu from first to last.
func (e *Engine) step(s *scratch, changes changes) {
	e.mu.Lock()
	defer e.mu.Unlock()
	m := &s.in
	switch p := e.peers.byID[m.From]; {
	case p == nil:
		e.stats.drop(DropStranger)
		if m.Kind == wire.Ping && m.From != e.cfg.ID {
			e.peers.noteNewcomer(s.now, m.From)
		}
	case m.Sent < p.lastSent-replayWindow && !reliable(m.Kind):
		e.stats.drop(DropStale)
	default:
		s.from = p
		p.hear(s.now, m.Sent)
		e.dispatch(s, p, changes)
		e.rerank(s.now, p)
		e.advance(s)
	}
}

func (e *Engine) dispatch(s *scratch, p *peer, changes changes) {
	switch s.in.Kind {
	case wire.Sync, wire.Relay:
		e.onSync(s, p, changes)
	case wire.Relayed:
		e.onRelayed(s, changes)
	case wire.Want:
		e.onWant(s, p)
	case wire.Repair:
		e.onRepair(s, p, changes)
	case wire.Vector:
		e.onVector(s, p)
	case wire.Ping:
		e.onPing(s, p)
	case wire.Pong:
		e.onPong(s, p)
	case wire.Pull:
		e.onPull(s, p)
	case wire.Chunk:
		e.onChunk(s, p)
	case wire.ToHome, wire.FromHome:
		e.onAdmission(s, p, changes)
	case wire.Tell:
		e.mergeEach(s.now, changes, true, nil)
	case wire.Ask:
		e.onAsk(s, p, changes)
	case wire.Answer:
		e.onAnswer(s, p, changes)
	case wire.Collect:
		e.onCollect(s, p)
	case wire.Collected:
		e.onCollected(s, p, changes)
	case wire.Call:
		e.onCall(s, p)
	case wire.Reply:
		e.onReply(s, p)
	case wire.Publish:
		e.mergeDocuments(s.now, s.in.Documents)
	case wire.Leave:
		e.onLeave(s, p)
	case wire.Release:
		p.released = true
	}
}
