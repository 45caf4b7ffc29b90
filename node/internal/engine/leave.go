package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// freshVector is how long before a Leave its Vector may have been sent.
	freshVector = int64(50 * time.Millisecond)
	// One who gets no pong pings again at each Tend.
	newcomerLife = 2 * int64(TendInterval)
	maxNewcomers = 64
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
func (e *Engine) Leave(now int64) (done bool) {
	e.Sync(now)
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	done = true
	for _, at := range e.peers.newcomers {
		// It is about to be a member, and may by then be the only one.
		done = done && now-at > newcomerLife
	}
	vector := wire.Message{Kind: wire.Vector, Positions: e.departed()}
	for _, p := range e.peers.list {
		if !p.released {
			done = done && p.silent(now)
			p.expect(now)
			e.send(s, &vector, p)
			e.send(s, &wire.Message{Kind: wire.Leave, Head: e.stream.own.have}, p)
		}
	}
	return done
}

// departed returns where this replica stands with those that went most lately. In a
// quick deploy it may be the last to have their batches.
func (e *Engine) departed() []wire.Position {
	positions := slices.DeleteFunc(e.stream.positions(nil), func(pos wire.Position) bool {
		return pos.Origin == e.cfg.ID || e.peers.byID[pos.Origin] != nil
	})
	slices.SortStableFunc(positions, func(a, b wire.Position) int { return cmp.Compare(b.Active, a.Active) })
	return positions[:min(len(positions), maxPositions)]
}

// onLeave lets a member go once it has nothing more to give. It will ask again.
func (e *Engine) onLeave(s *scratch, p *peer) {
	// Its keys move at once, since it no longer hears the members that have let it go.
	p.leaving = e.ready.Load()
	e.rerank(s.now, p)
	own := e.stream.origin(p.id)
	own.known = max(own.known, s.in.Head)
	if e.transfer.donor == p.id || p.vectorSent < s.in.Sent-freshVector {
		return
	}
	if !e.ready.Load() && !e.caughtUp.Load() && e.transfer.donor == 0 && p.timed {
		e.startPull(s, p) // it may be the last that has the table
		return
	}
	needed := false
	for _, o := range e.stream.origins {
		if o == own || o.source == p.id && e.peers.byID[o.id] == nil {
			needed = e.want(s, o, p) || needed
		}
	}
	if needed {
		return
	}
	e.send(s, &wire.Message{Kind: wire.Release}, p)
	e.peers.left[p.id] = s.now
	e.remove(s.now, p)
	e.scaleDown()
}
