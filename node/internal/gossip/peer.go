package gossip

import (
	"maps"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	pingEvery = int64(2 * time.Second)
	// A peer is silent once it has let silentAfter messages go unanswered, over
	// at least silentFor. The stream does not wait for it then.
	silentAfter = 4
	silentFor   = int64(250 * time.Millisecond)
	// AwayAfter is how long it may be silent before its keys move to other homes.
	AwayAfter = int64(500 * time.Millisecond)
	// After cutOffAfter it is taken to be beyond a partition. The membership
	// protocol can take ten times as long to say so of half a cluster.
	cutOffAfter = int64(2 * time.Second)
	repingAfter = int64(250 * time.Microsecond)
)

// peer is another live member.
type peer struct {
	id       ID
	lastSent int64 // the highest Sent heard

	unanswered int
	owedSince  int64
	// Away and cutOff are the later stages of silence. Any word from it ends away.
	away, cutOff bool
	introduced   bool // it has sent its vitals
	leaving      bool // it has said so, and this member can do without it as a home
	viewed       Rank // in the latest View
	roundTrips

	answeredAt int64 // when the last ping that it has answered was sent
	pingedAt   int64
	pongSent   int64 // the Sent of its last pong, or 0
	vitals     wire.Vitals
	// metAt is its last batch as of its first pong. It may have sent those up to there
	// before it knew this replica.
	metAt int64
	// offset is how far its clock is ahead of the driver's, if timed, to
	// within offsetError.
	offsetError int64
	offset      int64
	timed       bool
	started     int64 // in seconds, by the driver's clock

	ack, ackSent int64 // the last batch it has acked, and the last acked to it
	ackedAt      int64 // when ack last rose, or the peer joined
	owedAck      bool
	offers       [2]offer // the oldest that is unmet, and the latest
	confirmed    int64    // the last of our batches that it has confirmed
	vectorSent   int64    // the Sent of its last Vector
	relayedAt    int64    // when it was last its zone's relay
	released     bool

	// owedDocuments is set while this replica leaves, and waits for the peer to have its documents.
	owedDocuments struct{ since, pingAt int64 }
}

// offer is a peer's ack, which counts once its own batches up to head are here.
type offer struct{ ack, head int64 }

type roster struct {
	list []*peer // in order of arrival
	byID map[ID]*peer
	left map[ID]int64 // members that said they were leaving, and when
	// orphans says that since the last Tend a member has vanished, or a table has been copied
	// that may have cells of one.
	orphans bool
	// newcomers is those who take this replica for a member though it has not been
	// told of them, and when each last pinged.
	newcomers map[ID]int64
	note      string
}

// hear takes only news as a sign of life, since anything else may be a replay.
func (p *peer) hear(sent int64) {
	if sent > p.lastSent {
		p.lastSent = sent
		p.unanswered = 0
		p.away = false
	}
}

// expect notes that the peer has been sent something that it should answer.
func (p *peer) expect(now int64) {
	p.unanswered++
	if p.unanswered == 1 {
		p.owedSince = now
	}
}

func (p *peer) silent(now int64) bool {
	return p.unanswered >= silentAfter && now-p.owedSince > max(silentFor, 4*p.rtt)
}

// Joined adds a live member.
func (g *Gossip) Joined(now int64, id ID) {
	s := g.begin(now)
	defer g.end(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	r := &g.peers
	if _, left := r.left[id]; left || r.byID[id] != nil || id == g.cfg.ID || id < wire.FirstID {
		return
	}
	delete(r.newcomers, id)
	p := &peer{id: id, ackedAt: now}
	r.byID[id] = p
	r.list = append(r.list, p)
	g.size.joinedAt = now
	g.updateView()
	g.ping(s, p)
}

// Gone removes a member. Its counts stand until their window ends. Unless it had
// said that it was leaving, it is taken to have failed or to be cut off.
func (g *Gossip) Gone(id ID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p := g.peers.byID[id]; p != nil {
		g.remove(p)
		g.peers.orphans = true
	}
}

func (g *Gossip) remove(p *peer) {
	delete(g.peers.byID, p.id)
	g.peers.list = slices.DeleteFunc(g.peers.list, func(other *peer) bool { return other == p })
	g.calls.forget(p)
	g.updateView()
	g.lostAt = g.tendedAt + int64(store.TendInterval)
}

// Witness returns the Time at which this member started, and at which it last lost a peer, or 0.
func (g *Gossip) Witness() (started, lostPeer int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lostAt != 0 {
		lostPeer = g.store.Time(g.lostAt)
	}
	return g.store.Time(g.started), lostPeer
}

// SetNote sets a short text that peers show in their status.
func (g *Gossip) SetNote(note string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.peers.note = note[:min(len(note), wire.MaxName)]
}

// probe pings all peers together, now and then and after a member has joined.
// A peer that has not answered is pinged again each time.
func (g *Gossip) probe(s *step) {
	due := s.now/pingEvery != g.tendedAt/pingEvery || g.size.joinedAt >= g.tendedAt
	for _, p := range g.peers.list {
		p.cutOff = p.unanswered >= 2*silentAfter && s.now-p.owedSince > cutOffAfter
		p.away = p.silent(s.now) && s.now-p.owedSince > AwayAfter
		if due || p.pingedAt != 0 || p.unanswered > 1 {
			g.ping(s, p)
		}
	}
	maps.DeleteFunc(g.peers.left, func(_ ID, at int64) bool { return s.now-at > int64(time.Minute) })
	maps.DeleteFunc(g.peers.newcomers, func(_ ID, at int64) bool { return s.now-at > newcomerLife })
}

func (g *Gossip) ping(s *step, p *peer) {
	p.pingedAt = s.now
	p.expect(s.now)
	vitals := wire.Vitals{Ready: g.ready, Protocol: wire.Protocol, Zone: g.cfg.OwnZone}
	g.send(s, &wire.Message{Kind: wire.Ping, Vitals: vitals}, p)
}

func (g *Gossip) onPing(s *step, p *peer) {
	p.introduced = true
	p.vitals.Ready = p.vitals.Ready || s.in.Vitals.Ready
	p.vitals.Zone = s.in.Vitals.Zone
	g.send(s, &wire.Message{Kind: wire.Pong, Echo: s.in.Sent, Vitals: g.vitals(s.now)}, p)
	if p.pongSent == 0 && s.now-p.pingedAt > repingAfter {
		g.ping(s, p) // it did not know this replica when it was last pinged
	}
}

func (g *Gossip) vitals(now int64) wire.Vitals {
	return wire.Vitals{
		Clock:     g.store.Time(now),
		Drift:     g.drift,
		Uptime:    (now - g.started) / int64(time.Second),
		Ready:     g.ready,
		Documents: g.docs.digest,
		Note:      g.peers.note,
		Protocol:  wire.Protocol,
		Zone:      g.cfg.OwnZone,
		Head:      g.stream.own.have,
	}
}

func (g *Gossip) onPong(s *step, p *peer) {
	m := &s.in
	// An echo of a time that has not come answers another replica, and is a replay.
	if m.Sent <= p.pongSent || m.Echo > g.lastSent {
		return
	}
	rtt := s.now - m.Echo
	p.measure(m.Echo, s.now)
	p.introduced = true
	if p.pongSent == 0 {
		p.metAt = m.Vitals.Head
		o := g.stream.origin(p.id)
		o.known = max(o.known, p.metAt)
	}
	p.pongSent = m.Sent
	p.answeredAt = m.Echo
	p.vitals = m.Vitals
	if m.Vitals.Ready {
		p.pingedAt = 0 // else ask again soon: syncs do not wait for it until it is
	}
	// A pong that lay in a buffer while this process was stopped tells no time.
	if rtt < int64(store.MaxSkew)/4 && m.Vitals.Clock < lastTime {
		p.timed = true
		p.offset = m.Vitals.Clock + rtt/2 - s.now
		p.offsetError = rtt / 2
		p.started = s.now/int64(time.Second) - min(m.Vitals.Uptime, lastTime)
	}
	if m.Vitals.Documents != g.docs.digest {
		g.publish(s, g.docs.all(), p)
	}
	if p.timed && p.vitals.Ready && !g.ready {
		g.stepClock(s.now)
		if !g.transfer.caughtUp {
			g.startPull(s, p)
		}
	}
}
