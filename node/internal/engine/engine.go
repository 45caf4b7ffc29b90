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
//     batches, and repairs losses (stream.go, repair.go, transfer.go).
//   - Shares let a replica admit a part of the remainder at once (share.go).
//   - Rounds settle what goes past a share, while the check waits (round.go).
//
// Locks are taken in this order: syncMu, tendMu, mu, shards by rising index,
// then any other. A check within its share takes only its keys' shards.
package engine

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// ID names a replica across the cluster. It is new at every start, and at least
// wire.FirstID.
type ID = uint64

// TendInterval is how often the driver must call Tend.
const TendInterval = 250 * time.Millisecond

// Config is what an engine needs from its driver. Every field must be set.
type Config struct {
	ID           ID
	SyncInterval time.Duration
	// MaxHold is the longest that a check waits for peers, and may be 0.
	// StrictHold is the same for a strict limit.
	MaxHold, StrictHold time.Duration
	MaxKeys             int
	// ClusterSize is the number of replicas expected, or 0 if it is not known.
	ClusterSize int

	// Send passes a message to the network. It is called with no lock held but
	// syncMu and tendMu, must not block, and may keep msg only if reliable.
	Send func(to ID, msg []byte, reliable bool)
	// Wake asks the driver to call Flush soon. It must not block.
	Wake func()
	// Changed says that a document has come from a peer. It must not block.
	Changed func()
	// Zone finds a time zone by name.
	Zone func(name string) (*time.Location, error)
}

// Engine is one replica.
type Engine struct {
	cfg     Config
	started int64
	table   table
	limits  limits
	names   names
	clock   clock
	pushes  pushQueue
	stats   counters
	scratch sync.Pool

	members  atomic.Int64 // live members, this one included
	cutOff   atomic.Int64 // those of them that have long been silent
	expected atomic.Int64 // members there would be, were none cut off
	ready    atomic.Bool
	caughtUp atomic.Bool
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
	rounds   rounds
	docs     documents
}

// New returns an engine with no peers that is not ready. Wall is the wall clock
// in Unix nanoseconds.
func New(cfg Config, now, wall int64) *Engine {
	e := &Engine{cfg: cfg, started: now, rand: rand.New(rand.NewPCG(cfg.ID, 0))}
	e.scratch.New = func() any { return new(scratch) }
	e.table.init(cfg.MaxKeys, e.rand)
	e.names.init(cfg.ID)
	e.peers = roster{byID: make(map[ID]*peer), left: make(map[ID]int64), knocking: make(map[ID]int64)}
	e.clock.offset.Store(wall - now)
	e.members.Store(1)
	e.expected.Store(int64(cfg.ClusterSize))
	e.epoch.Store(1)
	e.stream.own = e.stream.origin(cfg.ID)
	e.rounds.budget.init(now)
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
	e.tendTransfer(s)
	e.docs.expire(e.Time(now))
	e.stream.forget(e.Time(now), e.peers.byID)
	failed := e.peers.takeFailed()
	e.mu.Unlock()
	e.end(s)

	e.tendedAt = now
	e.renewLeases(now)
	e.adoptOrphans(failed)
	e.sweep(now)
}

// SetReady says that the replica has caught up, or has given up on that. Until
// then it asks its peers before it admits anything.
func (e *Engine) SetReady() { e.ready.Store(true) }

// CaughtUp reports whether the replica has copied a peer's table.
func (e *Engine) CaughtUp() bool { return e.caughtUp.Load() }

// Members returns how many members are live, this one included.
func (e *Engine) Members() int { return int(e.members.Load()) }

// Side returns how many members this replica can reach, itself included, and
// how many there would be without a partition. The second is 0 if unknown.
func (e *Engine) Side() (live, expected int64) {
	return max(1, e.members.Load()-e.cutOff.Load()), e.expected.Load()
}

// Idle reports whether the replica has nothing to send, repair or decide, so
// that a simulation may skip ahead.
func (e *Engine) Idle() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.rounds.waiting == 0 && !e.pushes.pending.Load() && !e.table.dirty.any() && !e.table.leased.any() &&
		e.transfer.donor == 0 && e.stream.settled(e.peers.list) && e.confirmed.Load() >= e.stream.spentIn
}
