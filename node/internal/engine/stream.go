package engine

import (
	"bytes"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// maxRecordCells keeps a record within one packet, whatever its numbers.
	maxRecordCells = 28
	// maxQueued caps the records that wait to join the stream. To send all of
	// a table would be a transfer, which peers ask for when they need one.
	maxQueued = 20_000
	// maxLag is how long a peer that does not ack may delay confirmation.
	maxLag = int64(5 * time.Second)
)

// stream is every origin's numbered batches, this replica's included.
type stream struct {
	own     *origin
	origins []*origin // in order of arrival
	byID    map[ID]*origin
	queued  []outgoing
	trimmed [][]byte // see copyPayload

	unconfirmed []tick
	confirmedAt int64  // the time at which the confirmed epoch ended
	spentIn     uint32 // the last epoch that had any change

	vectorAt, progressAt int64
}

// tick records the end of an epoch.
type tick struct {
	epoch      uint32
	head       int64
	now, clock int64
}

// outgoing is cells to send that are not simply this replica's latest.
type outgoing struct {
	key     Key
	limit   *Limit
	cells   []crdt.Cell
	reset   bool
	through int64 // the last slice that a reset forgives whole
}

// enqueue adds records to this replica's stream. The caller holds mu.
func (e *Engine) enqueue(records []outgoing) {
	room := max(0, maxQueued-len(e.stream.queued))
	e.stats.drops[DropQueueFull].Add(uint64(max(0, len(records)-room)))
	e.stream.queued = append(e.stream.queued, records[:min(room, len(records))]...)
}

// Sync sends this replica's changes to every peer, and asks for what is missing.
// The driver calls it every SyncInterval.
func (e *Engine) Sync(now int64) {
	e.syncMu.Lock()
	defer e.syncMu.Unlock()
	s := e.begin(now)
	defer e.end(s)

	// The acks are taken before the changes. So a peer that has this sync also
	// has all that was spent here in ignorance of the batches that it acks.
	e.mu.Lock()
	peers := slices.Clone(e.peers.list)
	acks := make([]int64, len(peers))
	for i, p := range peers {
		acks[i] = e.stream.origin(p.id).have
	}
	short := !slices.ContainsFunc(peers, (*peer).legacy)
	queued := e.stream.queued
	e.stream.queued = nil
	e.mu.Unlock()

	ended := tick{epoch: e.epoch.Add(1) - 1, now: now, clock: e.Time(now)}
	batches := e.collect(s, queued, short)

	e.mu.Lock()
	defer e.mu.Unlock()
	st := &e.stream
	for _, payload := range batches {
		st.keep(st.own, batch{seq: st.own.have + 1, at: now, payload: payload}, ended.clock)
		st.spentIn = ended.epoch
	}
	ended.head = st.own.have
	st.unconfirmed = append(st.unconfirmed, ended)
	relays := e.chooseRelays(s.now, peers, batches)
	for i, p := range peers {
		e.syncPeer(s, p, acks[i], batches, relays[p.vitals.Zone])
	}
	e.confirm(now)
	e.repair(s)
}

// syncPeer sends a peer its ack, and the batches unless its zone's relay is another.
// It hears of the head from here either way, and so asks for what a relay fails to bring.
func (e *Engine) syncPeer(s *scratch, p *peer, ack int64, batches [][]byte, relay *peer) {
	head := e.stream.own.have
	m := wire.Message{Kind: wire.Sync, Head: head, Ack: ack, WantAck: p.ack < head-int64(len(batches))}
	due := len(batches) > 0 || m.WantAck || p.owedAck || ack != p.ackSent
	switch relay {
	case nil:
	case p:
		m.Kind = wire.Relay
	default:
		batches = nil
	}
	if len(batches) > 0 {
		e.sendBatches(s, m, batches, p)
	} else if due {
		e.send(s, &m, p)
	}
	p.ackSent, p.owedAck = ack, false
	if m.WantAck {
		p.expect(s.now)
	}
}

// collect encodes the changed cells as payloads of one packet each. Short says that
// every peer reads the wire's short forms.
func (e *Engine) collect(s *scratch, queued []outgoing, short bool) (batches [][]byte) {
	begin := func() {
		s.writer.Reset(e.cfg.ID)
		if short {
			s.writer.UseShortForms()
		}
	}
	begin()
	add := func(o outgoing) {
		s.wired = e.names.toWire(s.wired[:0], o.cells)
		for rest, first := s.wired, true; len(rest) > 0 || first; first, o.reset, o.through = false, false, 0 {
			n := min(len(rest), maxRecordCells)
			if n < len(rest) && rest[n].Refunds {
				n-- // alone, the charge that it takes back would count in full
			}
			rec := wire.Record{Key: o.key, Shape: &o.limit.Shape, Cells: rest[:n], Reset: o.reset, Through: o.through}
			if !s.writer.Add(&rec, wire.MaxPayload) {
				batches = append(batches, bytes.Clone(s.writer.Bytes()))
				begin()
				s.writer.Add(&rec, wire.MaxPayload)
			}
			rest = rest[n:]
		}
	}
	e.table.TakeDirty(func(_ *table.Shard, en *table.Entry, from int64) {
		s.cells = en.State.Counts().Delta(s.cells[:0], self, from)
		add(outgoing{key: en.Key, limit: en.Limit, cells: s.cells})
	})
	for _, o := range queued {
		add(o)
	}
	if len(s.writer.Bytes()) > 0 {
		batches = append(batches, bytes.Clone(s.writer.Bytes()))
	}
	return batches
}

// confirm ends the epochs that every peer worth waiting for has confirmed.
func (e *Engine) confirm(now int64) {
	st := &e.stream
	upTo := st.own.have
	for _, p := range e.peers.list {
		p.meet(st.origin(p.id).have)
		if p.vitals.Ready && !p.silent(now) {
			upTo = min(upTo, p.confirmed)
		}
	}
	patience := max(maxLag, 10*int64(e.cfg.SyncInterval))
	n := 0
	for ; n < len(st.unconfirmed); n++ {
		t := st.unconfirmed[n]
		if t.head > upTo && now-t.now < patience {
			break
		}
		e.confirmed.Store(t.epoch)
		st.confirmedAt = t.clock
	}
	st.unconfirmed = slices.Delete(st.unconfirmed, 0, n)
}

// meet counts the offers that the peer's batches up to have fulfil.
func (p *peer) meet(have int64) {
	for _, o := range p.offers {
		if o.head <= have {
			p.confirmed = max(p.confirmed, o.ack)
		}
	}
	if p.offers[0].head <= have {
		p.offers[0] = p.offers[1]
	}
}

func (e *Engine) onSync(s *scratch, p *peer, changes changes) {
	m := &s.in
	o := e.stream.origin(p.id)
	o.known = max(o.known, m.Head)
	p.owedAck = p.owedAck || m.WantAck
	if ack := min(m.Ack, e.stream.own.have); ack > p.ack {
		p.ack, p.ackedAt, p.offers[1] = ack, s.now, offer{ack: ack, head: m.Head}
	}
	if m.Kind == wire.Relay && !o.holds(m.Seq) {
		e.relay(s, p)
	}
	e.takeBatch(s, o, changes)
}

// takeBatch merges the batch in a message, if it is new, and keeps it
// for peers that lack it.
func (e *Engine) takeBatch(s *scratch, o *origin, changes changes) {
	m := &s.in
	if o.holds(m.Seq) || o == e.stream.own {
		return
	}
	e.mergeEach(s.now, changes, m.Seq > o.have+1, func(_ *table.Shard, rec *wire.Record, l *Limit, en *table.Entry) {
		if len(rec.Cells) == 0 && !rec.Reset && en != nil { // only the key's rule has changed
			e.applyLimit(e.Time(s.now), en, l)
		}
	})
	e.stream.keep(o, batch{seq: m.Seq, at: s.now, payload: e.stream.copyPayload(m.Payload)}, e.Time(s.now))
}

// settled reports whether every batch has arrived and has been acked.
func (st *stream) settled(peers []*peer) bool {
	return len(st.queued) == 0 &&
		!slices.ContainsFunc(st.origins, func(o *origin) bool { return o.have < o.known }) &&
		!slices.ContainsFunc(peers, func(p *peer) bool { return p.ack < st.own.have || p.owedAck })
}
