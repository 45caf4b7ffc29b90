package engine

import (
	"bytes"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// outbox is the messages that a call will send once it has let go of its locks.
type outbox struct {
	runs    []run // these go first
	packets []packet
	encoded []byte // of the packets
	one     []byte // a message of a run
}

type packet struct {
	to         ID
	start, end int
	reliable   bool
}

// run is a message for each of a sync's batches. Every peer gets the same batches, so
// they are encoded only as they go out.
type run struct {
	to      ID
	first   wire.Message // but for its payload
	batches [][]byte
}

// stamp dates the first of n messages. The caller holds mu, so Sent orders what mu guards.
func (e *Engine) stamp(now int64, m *wire.Message, n int) {
	m.From, m.Sent = e.cfg.ID, max(now, e.lastSent+1)
	e.lastSent = m.Sent + int64(n-1)
}

// send queues a message. The caller holds mu.
func (e *Engine) send(s *scratch, m *wire.Message, to ...*peer) {
	e.stamp(s.now, m, 1)
	start := len(s.encoded)
	s.encoded = s.codec.Append(s.encoded, m)
	for _, p := range to {
		s.packets = append(s.packets, packet{to: p.id, start: start, end: len(s.encoded), reliable: reliable(m.Kind)})
	}
}

// sendBatches queues a message for each batch, of which the last is the message's Head.
// The caller holds mu.
func (e *Engine) sendBatches(s *scratch, m wire.Message, batches [][]byte, to *peer) {
	e.stamp(s.now, &m, len(batches))
	m.Seq = m.Head - int64(len(batches)-1)
	s.runs = append(s.runs, run{to: to.id, first: m, batches: batches})
}

// reliable says which kinds go over a stream. A Pull would fit a datagram, but its
// chunk takes milliseconds to write, and held checks would wait behind it.
func reliable(k wire.Kind) bool {
	return k == wire.Pull || k == wire.Chunk || k == wire.Publish || k == wire.Call || k == wire.Reply
}

func (e *Engine) transmit(s *scratch) {
	for i := range s.runs {
		r := &s.runs[i]
		for m := &r.first; len(r.batches) > 0; m.Seq, m.Sent = m.Seq+1, m.Sent+1 {
			m.Payload, r.batches = r.batches[0], r.batches[1:]
			s.one = s.codec.Append(s.one[:0], m)
			e.transmitOne(r.to, s.one, false)
		}
	}
	for _, p := range s.packets {
		msg := s.encoded[p.start:p.end]
		if p.reliable {
			msg = bytes.Clone(msg)
		}
		e.transmitOne(p.to, msg, p.reliable)
	}
	clear(s.runs)
	s.runs, s.packets, s.encoded = s.runs[:0], s.packets[:0], s.encoded[:0]
}

func (e *Engine) transmitOne(to ID, msg []byte, reliable bool) {
	e.stats.packetsSent.Add(1)
	e.stats.bytesSent.Add(uint64(len(msg)))
	e.cfg.Send(to, msg, reliable)
}
