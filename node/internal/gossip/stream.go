package gossip

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// maxLag is how long a peer that does not ack may delay confirmation.
const maxLag = int64(5 * time.Second)

// stream is every origin's numbered batches, this replica's included.
type stream struct {
	own     *origin
	origins []*origin // in order of arrival
	byID    map[ID]*origin
	trimmed [][]byte // see copyPayload

	unconfirmed []tick
	spentIn     uint32 // the last epoch that had any change

	vectorAt, progressAt int64
	repairs              uint64 // batches that came on request
}

// tick records the end of an epoch.
type tick struct {
	epoch      uint32
	head       int64
	now, clock int64
}

// Sync sends this replica's changes to every peer, and asks for what is missing.
// The driver calls it every SyncInterval.
func (g *Gossip) Sync(now int64) {
	g.syncMu.Lock()
	defer g.syncMu.Unlock()
	s := g.begin(now)
	defer g.end(s)

	// The acks are taken before the changes. So a peer that has this sync also
	// has all that was spent here in ignorance of the batches that it acks.
	g.mu.Lock()
	peers := slices.Clone(g.peers.list)
	acks := make([]int64, len(peers))
	for i, p := range peers {
		acks[i] = g.stream.origin(p.id).have
	}
	g.mu.Unlock()

	ended := tick{now: now, clock: g.store.Time(now)}
	s.packer.begin(g.cfg.ID)
	ended.epoch = g.store.TakeChanges(s.packer.add)
	batches := s.packer.finish()

	g.mu.Lock()
	defer g.mu.Unlock()
	st := &g.stream
	for _, payload := range batches {
		st.keep(st.own, batch{seq: st.own.have + 1, at: now, payload: payload}, ended.clock)
		st.spentIn = ended.epoch
	}
	ended.head = st.own.have
	st.unconfirmed = append(st.unconfirmed, ended)
	relays := g.chooseRelays(s.now, peers, batches)
	for i, p := range peers {
		g.syncPeer(s, p, acks[i], batches, relays[p.vitals.Zone])
	}
	g.confirm(now)
	g.repair(s)
}

// syncPeer sends a peer its ack, and the batches unless its zone's relay is another.
// It hears of the head from here either way, and so asks for what a relay fails to bring.
func (g *Gossip) syncPeer(s *step, p *peer, ack int64, batches [][]byte, relay *peer) {
	head := g.stream.own.have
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
		g.sendBatches(s, m, batches, p)
	} else if due {
		g.send(s, &m, p)
	}
	p.ackSent = ack
	p.owedAck = false
	if m.WantAck {
		p.expect(s.now)
	}
}

// confirm ends the epochs that every peer worth waiting for has confirmed.
func (g *Gossip) confirm(now int64) {
	st := &g.stream
	upTo := st.own.have
	for _, p := range g.peers.list {
		p.meet(st.origin(p.id).have)
		if p.vitals.Ready && !p.silent(now) {
			upTo = min(upTo, p.confirmed)
		}
	}
	patience := max(maxLag, 10*int64(g.cfg.SyncInterval))
	n := 0
	for ; n < len(st.unconfirmed); n++ {
		t := st.unconfirmed[n]
		if t.head > upTo && now-t.now < patience {
			break
		}
		g.store.Confirm(t.epoch, t.clock)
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

func (g *Gossip) onSync(s *step, p *peer) {
	m := &s.in
	o := g.stream.origin(p.id)
	o.known = max(o.known, m.Head)
	p.owedAck = p.owedAck || m.WantAck
	if ack := min(m.Ack, g.stream.own.have); ack > p.ack {
		p.ack = ack
		p.ackedAt = s.now
		p.offers[1] = offer{ack: ack, head: m.Head}
	}
	if m.Kind == wire.Relay && !o.holds(m.Seq) {
		g.relay(s, p)
	}
	g.takeBatch(s, o)
}

// takeBatch merges the batch in a message, if it is new, and keeps it
// for peers that lack it.
func (g *Gossip) takeBatch(s *step, o *origin) {
	m := &s.in
	if o.holds(m.Seq) || o == g.stream.own {
		return
	}
	g.merge(s, m.Seq > o.have+1)
	g.stream.keep(o, batch{seq: m.Seq, at: s.now, payload: g.stream.copyPayload(m.Payload)}, g.store.Time(s.now))
}

// settled reports whether every batch has arrived and has been acked.
func (st *stream) settled(peers []*peer) bool {
	missing := func(o *origin) bool { return o.have < o.known }
	unacked := func(p *peer) bool { return p.ack < st.own.have || p.owedAck }
	return !slices.ContainsFunc(st.origins, missing) && !slices.ContainsFunc(peers, unacked)
}
