package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	pingEvery = int64(2 * time.Second)
	// A peer is silent once it has let silentAfter messages go unanswered, over
	// at least silentFor. The stream does not wait for it then.
	silentAfter = 4
	silentFor   = int64(250 * time.Millisecond)
	// After awayAfter its keys move to other homes.
	awayAfter = int64(500 * time.Millisecond)
	// After cutOffAfter it is taken to be beyond a partition. The membership
	// protocol can take ten times as long to say so of half a cluster.
	cutOffAfter = int64(2 * time.Second)
	repingAfter = int64(250 * time.Microsecond)
)

// peer is another live member.
type peer struct {
	id       ID
	lastSent int64 // the highest Sent heard
	heardAt  int64 // when that came

	unanswered int
	owedSince  int64
	// These are the stages of silence. It is absent once a ticket has lapsed with no
	// word from it, and then deputies are asked at once. Any word from it ends both
	// absent and away. A peer that is gone is no longer a member, and is away for good.
	absent, away, cutOff, gone bool
	leaving                    bool // it has said so, and this replica can do without it as a home
	rank                       rank
	roundTrips

	answeredAt int64 // when the last ping that it has answered was sent
	pingedAt   int64
	pongSent   int64 // the Sent of its last pong, or 0
	vitals     wire.Vitals
	narrow     bool  // it has asked for narrow shares
	narrowSent int64 // the Sent of its last word on that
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
}

// offer is a peer's ack, which counts once its own batches up to head are here.
type offer struct{ ack, head int64 }

type roster struct {
	list   []*peer // in order of arrival
	byID   map[ID]*peer
	left   map[ID]int64 // members that said they were leaving, and when
	failed []ID         // members that vanished since the last Tend
	// newcomers is those who take this replica for a member though it has not been
	// told of them, and when each last pinged.
	newcomers map[ID]int64
	note      string
}

func (r *roster) takeFailed() []ID {
	failed := r.failed
	r.failed = nil
	return failed
}

// hear takes only news as a sign of life, since anything else may be a replay.
func (p *peer) hear(now, sent int64) {
	if sent > p.lastSent {
		p.lastSent, p.heardAt, p.unanswered, p.absent, p.away = sent, now, 0, false, false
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
func (e *Engine) Joined(now int64, id ID) {
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	r := &e.peers
	if _, left := r.left[id]; left || r.byID[id] != nil || id == e.cfg.ID || id < wire.FirstID {
		return
	}
	delete(r.newcomers, id)
	p := &peer{id: id, ackedAt: now}
	r.byID[id], r.list = p, append(r.list, p)
	e.members.Add(1)
	e.size.joinedAt = now
	e.ping(s, p)
}

// Gone removes a member. Its counts stand until their window ends. Unless it had
// said that it was leaving, it is taken to have failed or to be cut off.
func (e *Engine) Gone(now int64, id ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if p := e.peers.byID[id]; p != nil {
		e.remove(now, p)
		e.peers.failed = append(e.peers.failed, id)
	}
}

func (e *Engine) remove(now int64, p *peer) {
	delete(e.peers.byID, p.id)
	e.peers.list = slices.DeleteFunc(e.peers.list, func(other *peer) bool { return other == p })
	e.setCutOff(p, false)
	e.members.Add(-1)
	p.gone, p.away = true, true
	e.calls.forget(p)
	e.followNarrow()
	e.rerank(now, p)
}

func (e *Engine) setCutOff(p *peer, cutOff bool) {
	switch {
	case cutOff && !p.cutOff:
		e.cutOff.Add(1)
	case !cutOff && p.cutOff:
		e.cutOff.Add(-1)
	}
	p.cutOff = cutOff
}

// SetNote sets a short text that peers show in their status.
func (e *Engine) SetNote(note string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.peers.note = note[:min(len(note), wire.MaxName)]
}

// probe pings all peers together, now and then and after a member has joined.
// A peer that has not answered is pinged again each time.
func (e *Engine) probe(s *scratch) {
	due := s.now/pingEvery != e.tendedAt/pingEvery || e.size.joinedAt >= e.tendedAt
	for _, p := range e.peers.list {
		e.setCutOff(p, p.unanswered >= 2*silentAfter && s.now-p.owedSince > cutOffAfter)
		p.away = p.silent(s.now) && s.now-p.owedSince > awayAfter
		e.rerank(s.now, p)
		if due || p.pingedAt != 0 || p.unanswered > 1 {
			e.ping(s, p)
		}
	}
	maps.DeleteFunc(e.peers.left, func(_ ID, at int64) bool { return s.now-at > int64(time.Minute) })
	maps.DeleteFunc(e.peers.newcomers, func(_ ID, at int64) bool { return s.now-at > newcomerLife })
}

// doubt pings a home that another member has given up on.
func (e *Engine) doubt(s *scratch, home *peer) {
	if home != e.self && s.now-home.pingedAt > silentFor/silentAfter {
		e.ping(s, home)
	}
}

func (e *Engine) ping(s *scratch, p *peer) {
	p.pingedAt = s.now
	p.expect(s.now)
	vitals := wire.Vitals{Ready: e.ready.Load(), Protocol: wire.HomeProtocol, Zone: e.cfg.OwnZone, Narrow: e.self.narrow}
	e.send(s, &wire.Message{Kind: wire.Ping, Vitals: vitals}, p)
}

func (e *Engine) onPing(s *scratch, p *peer) {
	p.vitals.Ready, p.vitals.Protocol = p.vitals.Ready || s.in.Vitals.Ready, s.in.Vitals.Protocol
	p.vitals.Zone = s.in.Vitals.Zone
	e.takeNarrow(p, &s.in)
	e.send(s, &wire.Message{Kind: wire.Pong, Echo: s.in.Sent, Vitals: e.vitals(s.now)}, p)
	if p.pongSent == 0 && s.now-p.pingedAt > repingAfter {
		e.ping(s, p) // it did not know this replica when it was last pinged
	}
}

func (e *Engine) vitals(now int64) wire.Vitals {
	return wire.Vitals{
		Clock: e.Time(now), Drift: e.clock.drift, Uptime: (now - e.started) / int64(time.Second),
		Ready: e.ready.Load(), Documents: e.docs.digest, Note: e.peers.note, Protocol: wire.HomeProtocol, Zone: e.cfg.OwnZone,
		Narrow: e.self.narrow,
	}
}

func (e *Engine) onPong(s *scratch, p *peer) {
	m := &s.in
	// An echo of a time that has not come answers another replica, and is a replay.
	if m.Sent <= p.pongSent || m.Echo > e.lastSent {
		return
	}
	rtt := s.now - m.Echo
	p.measure(m.Echo, s.now)
	e.takeNarrow(p, m)
	p.pongSent, p.vitals, p.answeredAt = m.Sent, m.Vitals, m.Echo
	if m.Vitals.Ready {
		p.pingedAt = 0 // else ask again soon: syncs do not wait for it until it is
	}
	// A pong that lay in a buffer while this process was stopped tells no time.
	if rtt < int64(MaxSkew)/4 && m.Vitals.Clock < lastTime {
		p.offset, p.offsetError, p.timed = m.Vitals.Clock+rtt/2-s.now, rtt/2, true
		p.started = s.now/int64(time.Second) - min(m.Vitals.Uptime, lastTime)
	}
	if m.Vitals.Documents != e.docs.digest {
		e.publish(s, e.docs.all(), p)
	}
	if p.timed && p.vitals.Ready && !e.ready.Load() {
		e.stepClock(s.now)
		e.startFirstPull(s, p)
	}
}
