// Package engine is one replica of the limiter, as a state machine. It has no
// clock, socket or goroutine: its driver gives it the time and the messages that
// arrive, and it gives back verdicts and the messages to send. The node and the
// simulator are its two drivers.
//
// Every method is safe for concurrent use. Each takes now, the driver's
// monotonic clock in nanoseconds, which must be positive.
//
// Three mechanisms share the key table:
//
//   - The stream carries each replica's changed cells to its peers in numbered
//     batches, and repairs losses (stream.go, zones.go, repair.go, transfer.go).
//   - A share lets a replica admit a little of a key's room at once (share.go).
//   - Past its share a check waits (hold.go) while a ticket (ticket.go, asker.go)
//     asks the key's home (ranking.go), which puts tickets in order (home.go) and
//     takes the shares back as the room runs out (recall.go, credit.go).
//
// Each message and each timer is one step, which holds mu from first to last. What it
// sends goes out afterwards. Locks are taken in this order: syncMu, tendMu, mu, the table's
// entries, then any other. A check within its share takes only its keys' entries.
package engine

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/table"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// ID names a replica across the cluster. It is new at every start, and at least
// wire.FirstID.
type ID = uint64

// TendInterval is how often the driver must call Tend.
const TendInterval = 250 * time.Millisecond

// Config is what an engine needs from its driver. Every field must be set, but for
// HoldCap, ClusterSize and OwnZone.
type Config struct {
	ID           ID
	SyncInterval time.Duration
	// MaxHold is the longest that a check waits for peers, and may be 0.
	// StrictHold is the same for a strict limit.
	MaxHold, StrictHold time.Duration
	// HoldCap, if it is not 0, lets the hold follow the round trips from MaxHold up to it.
	HoldCap time.Duration
	MaxKeys int
	// ClusterSize is the number of replicas expected, or 0 to learn it.
	ClusterSize int
	// OwnZone is the replica's availability zone.
	OwnZone string

	// Send passes a message to the network. It is called with no lock held but
	// syncMu and tendMu, must not block, and may keep msg only if reliable.
	Send func(to ID, msg []byte, reliable bool)
	// Wake asks the driver to call Flush soon. It must not block.
	Wake func()
	// Changed says that a document has come from a peer. It must not block.
	Changed func()
	// Zone finds a time zone by name.
	Zone func(name string) (*time.Location, error)
	// Retired, if set, returns the counter that a register has put out of use, if there is one.
	Retired func(clock int64, register Key, value int64) (counter Key, found bool)
}

// Engine is one replica.
type Engine struct {
	table   table.Table // first, where its shards line up with cache lines
	cfg     Config
	started int64
	limits  limits
	names   names
	clock   clock
	stats   counters
	scratch sync.Pool

	members  atomic.Int64 // live members, this one included
	cutOff   atomic.Int64 // those of them that have long been silent
	expected atomic.Int64 // members there would be, were none cut off
	ready    atomic.Bool
	caughtUp atomic.Bool
	narrow   atomic.Bool // some member has asked for narrow shares
	// A sync ends an epoch. What was spent up to the confirmed epoch is known to
	// every peer, and what they had spent by then is known here.
	epoch, confirmed atomic.Uint32

	syncMu sync.Mutex // orders Syncs
	tendMu sync.Mutex // guards sweeper
	sweeper

	mu       sync.Mutex // guards the rest
	rand     *rand.Rand
	lastSent int64
	peers    roster
	stream   stream
	transfer transfer
	self     *peer // this replica, as a home and as an asker
	hold     int64 // how long a check may wait
	size     size
	ranking  ranking
	contests contests
	reserve  reserve
	pushes   pushes
	resets   []*reset
	docs     documents
	calls    calls
}

// New returns an engine with no peers that is not ready. Wall is the wall clock
// in Unix nanoseconds.
func New(cfg Config, now, wall int64) *Engine {
	e := &Engine{cfg: cfg, started: now, rand: rand.New(rand.NewPCG(cfg.ID, 0))}
	e.scratch.New = func() any { return new(scratch) }
	e.table.Init(cfg.MaxKeys, [2]uint64{e.rand.Uint64(), e.rand.Uint64()})
	e.names.init(cfg.ID)
	e.peers = roster{byID: make(map[ID]*peer), left: make(map[ID]int64), newcomers: make(map[ID]int64)}
	e.clock.offset.Store(wall - now)
	e.members.Store(1)
	e.expect(int64(cfg.ClusterSize))
	e.epoch.Store(1)
	e.stream.own = e.stream.origin(cfg.ID)
	e.self = &peer{id: cfg.ID, rank: starting, vitals: wire.Vitals{Protocol: wire.HomeProtocol}}
	e.hold, e.contests.flushAt, e.ranking.tendedAt = int64(cfg.MaxHold), never, now
	e.noteMove(now, cfg.ID)
	e.tendedAt = now
	return e
}

// Tend does the housekeeping: it measures peers, steers the clock, renews leases
// and frees expired keys.
func (e *Engine) Tend(now, wall int64) {
	e.tendMu.Lock()
	defer e.tendMu.Unlock()
	s := e.begin(now)
	e.mu.Lock()
	e.steerClock(now, wall, now-e.tendedAt)
	e.probe(s)
	e.tendRanking(now)
	e.followRoundTrips()
	e.learnSize(now)
	idle := e.takeIdleContests(now)
	e.tendTransfer(s)
	e.docs.expire(e.Time(now))
	e.stream.forget(e.Time(now), e.peers.byID)
	failed := e.peers.takeFailed()
	e.mu.Unlock()
	e.end(s)

	e.tendedAt = now
	e.dropContests(idle)
	e.renewLeases(now)
	e.adoptOrphans(failed)
	e.sweep(now)
}

// SetReady says that the replica has caught up, or has given up on that. Until
// then it has no share, and is no key's home while another member is ready.
func (e *Engine) SetReady(now int64) {
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ready.Store(true)
	e.rerank(now, e.self)
	for _, p := range e.peers.list {
		e.ping(s, p) // keys move here, and all should agree on that soon
	}
}

// CaughtUp reports whether the replica has copied a peer's table, and is known to every
// peer that answers. A home that does not know it would not hear its tickets.
func (e *Engine) CaughtUp() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.caughtUp.Load() && !slices.ContainsFunc(e.peers.list, func(p *peer) bool { return p.pongSent == 0 && !p.away })
}

// Members returns how many members are live, this one included.
func (e *Engine) Members() int { return int(e.members.Load()) }

// Idle reports whether the replica has nothing to send, repair or decide, so
// that a simulation may skip ahead.
func (e *Engine) Idle() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.contests.waiting == 0 && e.contests.flushAt == never && e.table.Quiet() &&
		e.transfer.donor == 0 && e.stream.settled(e.peers.list) && e.confirmed.Load() >= e.stream.spentIn
}
