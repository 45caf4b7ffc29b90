package gossip

import (
	"bytes"
	"slices"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// outbox is the messages that a step will send once it has let go of the lock.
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
func (g *Gossip) stamp(now int64, m *wire.Message, n int) {
	m.From = g.cfg.ID
	m.Sent = max(now, g.lastSent+1)
	g.lastSent = m.Sent + int64(n-1)
}

// send queues a message. The caller holds mu.
func (g *Gossip) send(s *step, m *wire.Message, to ...*peer) {
	g.stamp(s.now, m, 1)
	start := len(s.encoded)
	s.encoded = s.codec.Append(s.encoded, m)
	// Another replica's batch may be larger than any that this one would make.
	byStream := reliable(m.Kind) || len(s.encoded)-start > wire.MaxPacket
	for _, p := range to {
		s.packets = append(s.packets, packet{to: p.id, start: start, end: len(s.encoded), reliable: byStream})
	}
}

// sendRecords queues as many messages like m as the records need. The caller holds mu.
func (g *Gossip) sendRecords(s *step, m wire.Message, records []wire.Record, to ...*peer) {
	s.packer.begin(g.cfg.ID)
	g.store.UnsentMarks(s.packer.add) // counts never travel without them
	for i := range records {
		s.packer.add(&records[i])
	}
	for _, m.Payload = range s.packer.finish() {
		g.send(s, &m, to...)
	}
}

// sendBatches queues a message for each batch, of which the last is the message's Head.
// The caller holds mu.
func (g *Gossip) sendBatches(s *step, m wire.Message, batches [][]byte, to *peer) {
	g.stamp(s.now, &m, len(batches))
	m.Seq = m.Head - int64(len(batches)-1)
	s.runs = append(s.runs, run{to: to.id, first: m, batches: batches})
}

// Post sends records to a peer's [Config.Admit], at once and with no repair. Echo is the
// sent time of the records that these answer, or 0.
func (g *Gossip) Post(now int64, to ID, echo int64, records []wire.Record) {
	s := g.begin(now)
	defer g.end(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.peers.byID[to]
	if p == nil {
		return
	}
	if slices.ContainsFunc(records, func(rec wire.Record) bool { return rec.Statement != nil }) {
		p.expect(now)
	}
	g.sendRecords(s, wire.Message{Kind: wire.Admit, Echo: echo}, records, p)
}

// reliable says which kinds go over a stream. A Pull would fit a datagram, but its
// chunk takes milliseconds to write, and held checks would wait behind it.
func reliable(k wire.Kind) bool {
	return k == wire.Pull || k == wire.Chunk || k == wire.Publish || k == wire.Call || k == wire.Reply
}

func (g *Gossip) transmit(s *step) {
	for i := range s.runs {
		r := &s.runs[i]
		m := &r.first
		for _, m.Payload = range r.batches {
			s.one = s.codec.Append(s.one[:0], m)
			g.transmitOne(r.to, s.one, false)
			m.Seq++
			m.Sent++
		}
	}
	for _, p := range s.packets {
		msg := s.encoded[p.start:p.end]
		if p.reliable {
			msg = bytes.Clone(msg)
		}
		g.transmitOne(p.to, msg, p.reliable)
	}
	clear(s.runs)
	s.runs = s.runs[:0]
	s.packets = s.packets[:0]
	s.encoded = s.encoded[:0]
}

func (g *Gossip) transmitOne(to ID, msg []byte, reliable bool) {
	g.traffic.packetsSent.Add(1)
	g.traffic.bytesSent.Add(uint64(len(msg)))
	g.cfg.Send(to, msg, reliable)
}
