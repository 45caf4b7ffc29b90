package gossip

import (
	"errors"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// replayWindow is how far a datagram may lag its sender's newest. Anything older
// is taken for a replay. Within it, each kind of message is safe to repeat.
const replayWindow = int64(time.Second)

// step is the working memory for one message or one timer.
type step struct {
	now   int64
	codec wire.Codec

	in      wire.Message
	reader  wire.Reader
	records []wire.Record // of in
	answer  *wire.Message // to in, if that is a Pull or a Call

	packer packer
	copier store.Copier
	outbox
}

func (g *Gossip) begin(now int64) *step {
	s := g.steps.Get().(*step) //nolint:forcetypeassert // the pool holds nothing else
	s.now = now
	return s
}

// end sends what the step has queued.
func (g *Gossip) end(s *step) {
	g.transmit(s)
	g.steps.Put(s)
}

// Receive takes in a message, and keeps no part of it. What cannot be read is
// dropped and counted.
func (g *Gossip) Receive(now int64, data []byte) {
	g.traffic.packetsReceived.Add(1)
	g.traffic.bytesReceived.Add(uint64(len(data)))
	s := g.begin(now)
	defer g.end(s)
	if err := s.decode(data); err != nil {
		g.drop(err)
		return
	}
	g.prepare(s)
	if g.handle(s) && s.in.Kind == wire.Admit {
		g.cfg.Admit(now, s.in.From, s.in.Sent, s.records)
	}
}

func (s *step) decode(data []byte) (err error) {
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
	s.records, err = s.reader.Records(m.Payload, m.Origin)
	return err
}

func (g *Gossip) drop(err error) {
	switch {
	case errors.Is(err, wire.ErrNewer):
		g.store.Dropped(store.DropNewer)
	case errors.Is(err, wire.ErrOversized):
		g.store.Dropped(store.DropOversized)
	default:
		g.store.Dropped(store.DropMalformed)
	}
}

// merge merges the records of the step's message. See [store.Store.Merge] for ahead.
func (g *Gossip) merge(s *step, ahead bool) {
	if err := g.store.Merge(s.now, s.records, ahead); err != nil {
		g.drop(err)
	}
}

// prepare does the work that may take milliseconds, before the lock is taken, so that no
// held check waits for it.
func (g *Gossip) prepare(s *step) {
	s.answer = nil
	switch m := &s.in; {
	case m.Kind == wire.Call:
		s.answer = g.answerCall(s)
	case m.Kind == wire.Pull && g.isMember(m.From):
		s.answer = g.chunk(s, &s.copier, m.Cursor)
	case m.Kind == wire.Chunk && g.isMember(m.From):
		g.merge(s, false)
	}
}

func (g *Gossip) isMember(id ID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.peers.byID[id] != nil
}

// handle takes in the step's message, and reports false if it has dropped it.
func (g *Gossip) handle(s *step) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := &s.in
	p := g.peers.byID[m.From]
	if p == nil {
		g.store.Dropped(store.DropStranger)
		if m.Kind == wire.Ping && m.From != g.cfg.ID {
			g.peers.noteNewcomer(s.now, m.From)
		}
		return false
	}
	if m.Sent < p.lastSent-replayWindow && !reliable(m.Kind) {
		g.store.Dropped(store.DropStale)
		return false
	}
	p.hear(m.Sent)
	g.dispatch(s, p)
	if p.rank() != p.viewed {
		g.updateView()
	}
	return true
}

func (g *Gossip) dispatch(s *step, p *peer) {
	switch s.in.Kind {
	case wire.Sync, wire.Relay:
		g.onSync(s, p)
	case wire.Relayed:
		g.onRelayed(s)
	case wire.Want:
		g.onWant(s, p)
	case wire.Repair:
		g.onRepair(s, p)
	case wire.Vector:
		g.onVector(s, p)
	case wire.Ping:
		g.onPing(s, p)
	case wire.Pong:
		g.onPong(s, p)
	case wire.Pull:
		g.onPull(s, p)
	case wire.Chunk:
		g.onChunk(s, p)
	case wire.Admit, wire.Tell:
		if s.in.Echo != 0 {
			p.measure(s.in.Echo, s.now)
		}
		g.merge(s, true)
	case wire.Collect:
		g.onCollect(s, p)
	case wire.Collected:
		g.onCollected(s, p)
	case wire.Call:
		g.onCall(s, p)
	case wire.Reply:
		g.calls.takeReply(p, &s.in)
	case wire.Publish:
		g.mergeDocuments(s.now, s.in.Documents)
	case wire.Leave:
		g.onLeave(s, p)
	case wire.Release:
		p.released = true
	}
}
