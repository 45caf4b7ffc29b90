package gossip

import (
	"cmp"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// freshVector is how long before a Leave its Vector may have been sent.
	freshVector = int64(50 * time.Millisecond)
	// One who gets no pong pings again at each Tend.
	newcomerLife = 2 * int64(store.TendInterval)
	maxNewcomers = 64
	// documentsPatience ends a wait for documents that keep changing.
	documentsPatience = int64(time.Second)
)

// noteNewcomer notes a ping from one who is not yet known to be a member.
func (r *roster) noteNewcomer(now int64, id ID) {
	if _, left := r.left[id]; !left && len(r.newcomers) < maxNewcomers {
		r.newcomers[id] = now
	}
}

// Leave hands this replica's last counts to its peers, and tells them that it is
// stopping on purpose. The driver calls it repeatedly, until it reports true or
// the driver's patience ends.
func (g *Gossip) Leave(now int64) (done bool) {
	g.Sync(now)
	s := g.begin(now)
	defer g.end(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	done = true
	for _, at := range g.peers.newcomers {
		// It is about to be a member, and may by then be the only one.
		done = done && now-at > newcomerLife
	}
	vector := wire.Message{Kind: wire.Vector, Positions: g.departed()}
	for _, p := range g.peers.list {
		switch {
		case p.released:
		case g.owesDocuments(s, p):
			done = false
		default:
			done = done && p.silent(now)
			p.expect(now)
			g.send(s, &vector, p)
			g.send(s, &wire.Message{Kind: wire.Leave, Head: g.stream.own.have}, p)
		}
	}
	return done
}

// owesDocuments reports whether a peer may lack a document of this replica, which is leaving.
// It then pings the peer, whose pong either says otherwise or has the documents sent.
func (g *Gossip) owesDocuments(s *step, p *peer) bool {
	if p.vitals.Documents == g.docs.digest || p.silent(s.now) {
		return false
	}
	if p.owedDocuments.since == 0 {
		p.owedDocuments.since = s.now
	}
	if s.now-p.owedDocuments.since > documentsPatience {
		return false
	}
	if s.now >= p.owedDocuments.pingAt {
		p.owedDocuments.pingAt = s.now + documentsPatience/10
		g.ping(s, p)
	}
	return true
}

// departed returns where this replica stands with those that went most lately. In a
// quick deploy it may be the last to have their batches.
func (g *Gossip) departed() []wire.Position {
	positions := slices.DeleteFunc(g.stream.positions(nil), func(pos wire.Position) bool {
		return pos.Origin == g.cfg.ID || g.peers.byID[pos.Origin] != nil
	})
	slices.SortStableFunc(positions, func(a, b wire.Position) int { return cmp.Compare(b.Active, a.Active) })
	return positions[:min(len(positions), maxPositions)]
}

// onLeave lets a member go once it has nothing more to give. It will ask again.
func (g *Gossip) onLeave(s *step, p *peer) {
	// Its keys move at once, since it no longer hears the members that have let it go.
	p.leaving = g.ready
	own := g.stream.origin(p.id)
	own.known = max(own.known, s.in.Head)
	if g.transfer.donor == p.id || p.vectorSent < s.in.Sent-freshVector {
		return
	}
	if !g.ready && !g.transfer.caughtUp && g.transfer.donor == 0 && p.timed {
		g.startPull(s, p) // it may be the last that has the table
		return
	}
	needed := false
	for _, o := range g.stream.origins {
		if o == own || o.source == p.id && g.peers.byID[o.id] == nil {
			needed = g.want(s, o, p) || needed
		}
	}
	if needed {
		return
	}
	g.send(s, &wire.Message{Kind: wire.Release}, p)
	g.peers.left[p.id] = s.now
	g.size.scaleDown(len(g.peers.list))
	g.remove(p)
}
