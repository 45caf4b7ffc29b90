// Package gossip keeps a store in step with those of its peers.
//
// It guarantees that every count reaches every member that can be reached, directly or
// through others: each replica's changes go out in numbered batches (stream.go, zones.go), a
// missing batch is asked for (repair.go), and a member that is too far behind copies a whole
// table (transfer.go), which is also what a snapshot holds. Beside that it keeps the cluster's
// time, its shared documents, and a [View] of who answers.
//
// It has no clock, socket or goroutine. Its driver gives it the messages that arrive and now,
// a positive monotonic time in nanoseconds. Every method is safe for concurrent use. Each
// message and each timer is one step, under one lock, and what it sends goes out afterwards.
package gossip

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// ID names a member.
type ID = store.ID

// Config is what gossip needs from its driver. Every field must be set, but for
// ClusterSize and OwnZone.
type Config struct {
	ID           ID
	SyncInterval time.Duration
	// ClusterSize is the number of members expected, or 0 to learn it.
	ClusterSize int
	// OwnZone is this member's availability zone.
	OwnZone string

	// Send passes a message to the network. It must not block, and may keep msg only if reliable.
	Send func(to ID, msg []byte, reliable bool)
	// Wake asks the driver to call Flush soon. It must not block.
	Wake func()
	// Changed says that a document has come from a peer. It must not block.
	Changed func()
	// Admit is given the records that a peer has posted, once their cells are merged. It
	// is called with no lock held, and must not keep them.
	Admit func(now int64, from ID, sent int64, records []wire.Record)
}

// Gossip is one member's side of the exchange.
type Gossip struct {
	cfg     Config
	store   *store.Store
	started int64
	steps   sync.Pool
	traffic traffic
	view    atomic.Pointer[View]

	syncMu sync.Mutex // orders Syncs, and comes before mu

	mu       sync.Mutex // guards the rest, and comes before the store's locks
	rand     *rand.Rand
	ready    bool
	readyAt  int64
	tendedAt int64
	lostAt   int64 // by when the last peer to go had gone
	wokeAt   int64 // when it last went on after standing still, or 0
	lastSent int64
	drift    int64 // how far the wall clock is ahead of the store's Time
	peers    roster
	size     size
	stream   stream
	transfer transfer
	restored []wire.Position // of snapshots, until spreadRestored
	resets   []*reset
	docs     documents
	history  history
	calls    calls
}

// New returns a member with no peers that is not ready.
func New(cfg Config, s *store.Store, now int64) *Gossip {
	g := &Gossip{
		cfg:      cfg,
		store:    s,
		started:  now,
		tendedAt: now,
		rand:     rand.New(rand.NewPCG(cfg.ID, 0)),
		peers:    roster{byID: map[ID]*peer{}, left: map[ID]int64{}, newcomers: map[ID]int64{}},
		size:     size{configured: int64(cfg.ClusterSize)},
	}
	g.steps.New = func() any { return new(step) }
	g.size.expect(g.size.configured)
	g.stream.own = g.stream.origin(cfg.ID)
	g.updateView()
	return g
}

// Tend measures the peers, steers the clock and retries a transfer. The driver calls it
// every store.TendInterval. Wall is the wall clock, in Unix nanoseconds.
func (g *Gossip) Tend(now, wall int64) {
	s := g.begin(now)
	g.mu.Lock()
	g.steerClock(now, wall)
	g.probe(s)
	g.size.learn(now, g.peers.list)
	g.updateView()
	g.tendTransfer(s)
	g.spreadRestored()
	g.docs.expire(g.store.Time(now))
	g.stream.forget(g.store.Time(now), g.peers.byID)
	if now-g.tendedAt > frozenAfter {
		g.wokeAt = now
	}
	g.tendedAt = now
	orphans := g.peers.orphans
	g.peers.orphans = false
	g.mu.Unlock()
	g.end(s)
	if orphans {
		g.store.AdoptOrphans(now, g.MemberIDs())
	}
}

// SetReady says that this member has caught up, or has given up on that. Until then it
// has no share, and is no key's home while another member is ready.
func (g *Gossip) SetReady(now int64) {
	s := g.begin(now)
	defer g.end(s)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ready = true
	g.readyAt = now
	g.history.readyAt = g.store.Time(now)
	g.updateView()
	for _, p := range g.peers.list {
		g.ping(s, p) // keys move here, and all should agree on that soon
	}
}

// CaughtUp reports whether this member has copied a peer's table, and is known to every
// peer that answers, and has the batches that each sent before that. A home that does not
// know it would not hear its statements.
func (g *Gossip) CaughtUp() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	awaited := func(p *peer) bool {
		met := p.pongSent != 0 && g.stream.origin(p.id).have >= p.metAt
		return !met && !p.away
	}
	return g.transfer.caughtUp && !slices.ContainsFunc(g.peers.list, awaited)
}

// Behind reports whether the replica has yet to copy a table that it needs.
func (g *Gossip) Behind() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := &g.transfer
	starting := !g.ready && !t.caughtUp
	return starting || t.donor != 0 || t.wanted && len(g.peers.list) > 0
}

// Idle reports whether there is nothing to send or repair, so that a simulation may skip ahead.
func (g *Gossip) Idle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	busy := g.transfer.donor != 0 || len(g.resets) > 0 || g.store.Confirmed() < g.stream.spentIn
	return !busy && g.store.Quiet() && g.stream.settled(g.peers.list)
}
