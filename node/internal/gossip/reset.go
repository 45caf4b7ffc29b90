package gossip

import (
	"math"
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// maxResets caps the resets that wait for peers. Beyond it, one covers only what has
// been synced.
const maxResets = 1024

// reset collects what peers had counted and not yet synced when they heard of it. A refund
// that has found too little usage does the same.
type reset struct {
	*store.Reset
	key     store.Key
	stamp   int64
	missing []*peer
	began   int64
	askAt   int64
}

// Reset forgives a key's usage on every member, under every window and algorithm.
// Held slots are left alone. What a peer counts after it has heard of the reset stays
// counted, and so does what one that is cut off has not yet synced.
func (g *Gossip) Reset(now int64, key store.Key) {
	s := g.begin(now)
	defer g.end(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	forgiven, news := g.store.Forgive(now, key)
	g.sendRecords(s, wire.Message{Kind: wire.Tell}, news, g.peers.list...)
	g.extendReset(s, key, forgiven)
}

// RefundUnsynced gives back up to so many units of what peers have charged a key, and not yet synced.
func (g *Gossip) RefundUnsynced(now int64, l *store.Limit, key store.Key, units int64) {
	s := g.begin(now)
	defer g.end(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.extendReset(s, key, g.store.OweRefund(l, key, units))
}

func (g *Gossip) extendReset(s *step, key store.Key, begun *store.Reset) {
	if len(g.peers.list) == 0 || len(g.resets) == maxResets {
		return
	}
	r := &reset{Reset: begun, key: key, stamp: g.rand.Int64(), missing: slices.Clone(g.peers.list), began: s.now}
	g.resets = append(g.resets, r)
	g.collect(s, r)
	g.cfg.Wake()
}

// collect asks the peers that have not answered.
func (g *Gossip) collect(s *step, r *reset) {
	g.send(s, &wire.Message{Kind: wire.Collect, Stamp: r.stamp, Key: r.key}, r.missing...)
	r.askAt = s.now + max(s.now-r.began, 2*r.missing[0].overdueAfter())
}

// Flush repeats what resets have asked in vain. It returns when it must be called again,
// or math.MaxInt64.
func (g *Gossip) Flush(now int64) (next int64) {
	s := g.begin(now)
	defer g.end(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.resets = slices.DeleteFunc(g.resets, func(r *reset) bool {
		return len(r.missing) == 0 || now-r.began > 2*int64(g.cfg.SyncInterval)
	})
	next = math.MaxInt64
	for _, r := range g.resets {
		if now >= r.askAt {
			g.collect(s, r)
		}
		next = min(next, r.askAt)
	}
	return next
}

func (g *Gossip) onCollect(s *step, p *peer) {
	answer := wire.Message{Kind: wire.Collected, Stamp: s.in.Stamp}
	if records := g.store.Unsynced(&s.in.Key); len(records) > 0 {
		g.sendRecords(s, answer, records, p)
	} else {
		g.send(s, &answer, p)
	}
}

func (g *Gossip) onCollected(s *step, p *peer) {
	i := slices.IndexFunc(g.resets, func(r *reset) bool { return r.stamp == s.in.Stamp })
	if i < 0 || !slices.Contains(g.resets[i].missing, p) {
		return
	}
	r := g.resets[i]
	r.missing = slices.DeleteFunc(r.missing, func(other *peer) bool { return other == p })
	g.merge(s, true)
	news := r.Extend(s.now, s.records)
	g.sendRecords(s, wire.Message{Kind: wire.Tell}, news, g.peers.list...)
}
