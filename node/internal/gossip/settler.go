package gossip

import (
	"math/rand/v2"
	"time"
)

// frozenAfter is how long without a Tend shows that this process has stood still. It is well
// below cutOffAfter, when others begin to act in its place.
const frozenAfter = int64(time.Second)

// Settler returns the one member that may settle a giver's receipts: the giver while it can be
// reached, and then its heir, which the ready members agree on by rendezvous hashing.
//
// It returns 0 if there is none just now. That is also so if it is this member, and another may
// have settled some until a moment ago, whose marks could still be on their way.
func (g *Gossip) Settler(now int64, giver ID) ID {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p := g.peers.byID[giver]; p != nil && !p.cutOff {
		return giver
	}
	since := g.wokeAt
	if giver != g.cfg.ID {
		if heir := g.heir(giver); heir != g.cfg.ID {
			return heir
		}
		since = max(since, g.readyAt)
	}
	catchUp := int64(500*time.Millisecond + 2*g.cfg.SyncInterval)
	behind := now-g.tendedAt > frozenAfter || since != 0 && now-since < catchUp
	if behind && len(g.peers.list) > 0 {
		return 0
	}
	return g.cfg.ID
}

func (g *Gossip) heir(giver ID) (heir ID) {
	score := func(id ID) uint64 { return rand.NewPCG(giver, id).Uint64() }
	if g.ready {
		heir = g.cfg.ID
	}
	for _, p := range g.peers.list {
		if p.vitals.Ready && !p.cutOff && (heir == 0 || score(p.id) > score(heir)) {
			heir = p.id
		}
	}
	return heir
}
