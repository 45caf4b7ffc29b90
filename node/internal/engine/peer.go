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
	// at least silentFor. Nothing but a strict round waits for it then.
	silentAfter = 4
	silentFor   = int64(250 * time.Millisecond)
	// After cutOffAfter it is taken to be beyond a partition. The membership
	// protocol can take ten times as long to say so of half a cluster.
	cutOffAfter = int64(2 * time.Second)
	rttSamples  = 7
)

// peer is another live member.
type peer struct {
	id       ID
	lastSent int64 // the highest Sent heard

	unanswered int
	owedSince  int64
	cutOff     bool

	rtts       [rttSamples]int64 // a ring
	measured   int
	measuredAt int64
	rtt        int64 // their median

	pingedAt int64
	pongSent int64 // the Sent of its last pong, or 0
	vitals   wire.Vitals
	// offset is how far its clock is ahead of the driver's, if timed, to
	// within vagueBy.
	vagueBy int64
	offset  int64
	timed   bool
	started int64 // in seconds, by the driver's clock

	ack, ackSent int64 // the last batch it has acked, and the last acked to it
	ackedAt      int64 // when ack last rose, or the peer joined
	owedAck      bool
	offers       [2]offer // the oldest that is unmet, and the latest
	confirmed    int64    // the last of our batches that it has confirmed
	vectorSent   int64    // the Sent of its last Vector
	released     bool
}

// offer is a peer's ack, which counts once its own batches up to head are here.
type offer struct{ ack, head int64 }

type roster struct {
	list   []*peer // in order of arrival
	byID   map[ID]*peer
	left   map[ID]int64 // members that said they were leaving, and when
	failed []ID         // members that vanished since the last Tend
	// knocking is those who take this replica for a member though it has not been
	// told of them, and when each last pinged.
	knocking map[ID]int64
	note     string
}

func (r *roster) takeFailed() []ID {
	failed := r.failed
	r.failed = nil
	return failed
}

// hear takes only news as a sign of life, since anything else may be a replay.
func (p *peer) hear(sent int64) {
	if sent > p.lastSent {
		p.lastSent, p.unanswered = sent, 0
	}
}

// expect notes that the peer has been sent something that it should answer.
func (p *peer) expect(now int64) {
	if p.unanswered++; p.unanswered == 1 {
		p.owedSince = now
	}
}

func (p *peer) silent(now int64) bool {
	return p.unanswered >= silentAfter && now-p.owedSince > max(silentFor, 4*p.rtt)
}

// measure takes the round trip of a message that has been answered. Trips that
// overlap count once, or one stall would fill the ring.
func (p *peer) measure(sent, now int64) {
	if sent < p.measuredAt {
		return
	}
	// Sent runs ahead of the clock where several messages share an instant.
	p.rtts[p.measured%rttSamples], p.measuredAt = max(0, now-sent), now
	p.measured++
	sorted := p.rtts
	n := min(p.measured, rttSamples)
	slices.Sort(sorted[:n])
	p.rtt = sorted[(n-1)/2]
}

// HoldFor returns the hold that a round trip fits. A check may spend a quarter of
// its hold waiting for a round to start.
func HoldFor(rtt time.Duration) time.Duration { return rtt + rtt/3 }

// near reports whether a peer's usual round trip fits the hold.
func (e *Engine) near(p *peer) bool { return HoldFor(time.Duration(p.rtt)) <= e.cfg.MaxHold }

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
	delete(r.knocking, id)
	p := &peer{id: id, ackedAt: now}
	r.byID[id], r.list = p, append(r.list, p)
	live := e.members.Add(1)
	e.expected.Store(min(int64(e.cfg.ClusterSize), max(e.expected.Load(), live)))
	e.ping(s, p)
}

// Gone removes a member. Its counts stand until their window ends. Unless it had
// said that it was leaving, it is taken to have failed or to be cut off.
func (e *Engine) Gone(id ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if p := e.peers.byID[id]; p != nil {
		e.remove(p)
		e.peers.failed = append(e.peers.failed, id)
	}
}

func (e *Engine) remove(p *peer) {
	delete(e.peers.byID, p.id)
	e.peers.list = slices.DeleteFunc(e.peers.list, func(other *peer) bool { return other == p })
	e.setCutOff(p, false)
	e.members.Add(-1)
	e.rounds.excuse(p)
	e.cfg.Wake()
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

// probe pings all peers together, so that the round trips are those of a round.
// A peer that has not answered is pinged again each time.
func (e *Engine) probe(s *scratch) {
	due := s.now/pingEvery != e.tendedAt/pingEvery
	for _, p := range e.peers.list {
		e.setCutOff(p, p.unanswered >= 2*silentAfter && s.now-p.owedSince > cutOffAfter)
		if due || p.pingedAt != 0 || p.unanswered > 1 {
			e.ping(s, p)
		}
	}
	maps.DeleteFunc(e.peers.left, func(_ ID, at int64) bool { return s.now-at > int64(time.Minute) })
	maps.DeleteFunc(e.peers.knocking, func(_ ID, at int64) bool { return s.now-at > knockLife })
}

func (e *Engine) ping(s *scratch, p *peer) {
	p.pingedAt = s.now
	p.expect(s.now)
	e.send(s, &wire.Message{Kind: wire.Ping, Vitals: wire.Vitals{Ready: e.ready.Load()}}, p)
}

func (e *Engine) onPing(s *scratch, p *peer) {
	p.vitals.Ready = p.vitals.Ready || s.in.Vitals.Ready
	e.send(s, &wire.Message{Kind: wire.Pong, Echo: s.in.Sent, Vitals: e.vitals(s.now)}, p)
	if p.pongSent == 0 && s.now-p.pingedAt > minGap {
		e.ping(s, p) // it did not know this replica when it was last pinged
	}
}

func (e *Engine) vitals(now int64) wire.Vitals {
	return wire.Vitals{
		Clock: e.Time(now), Drift: e.clock.drift, Uptime: (now - e.started) / int64(time.Second),
		Ready: e.ready.Load(), Documents: e.docs.digest, Note: e.peers.note,
	}
}

func (e *Engine) onPong(s *scratch, p *peer) {
	m := &s.in
	if m.Sent <= p.pongSent {
		return
	}
	rtt := s.now - m.Echo
	p.measure(m.Echo, s.now)
	p.pongSent, p.vitals = m.Sent, m.Vitals
	if m.Vitals.Ready {
		p.pingedAt = 0 // else ask again soon: syncs do not wait for it until it is
	}
	// A pong that lay in a buffer while this process was stopped tells no time.
	if rtt < int64(MaxSkew)/4 && m.Vitals.Clock < lastTime {
		p.offset, p.vagueBy, p.timed = m.Vitals.Clock+rtt/2-s.now, rtt/2, true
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
