// Package replica is one instance of the limiter, whole: the engine's counts, the
// settings in force, and the decisions made from both. It has no clock, socket,
// goroutine or file. Packages node and sim are its two drivers, and add nothing that
// decides.
//
// A driver gives each call now, its monotonic clock in nanoseconds, which must be
// positive. It also
//
//   - passes on the members' messages, and their comings and goings, to the Engine;
//   - calls the Engine's Sync, Tend and Flush as that asks;
//   - calls Tick every TickInterval, and the Settings' Follow soon after Config.Engine.Changed;
//   - calls SetReady once CaughtUp, and Leave before it stops.
//
// Tick and Follow may compile a policy, so a driver must not let them delay the rest.
// Every method is safe for concurrent use.
package replica

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// TickInterval is the longest that a driver may leave between calls of Tick.
const TickInterval = time.Second

// Config is what a replica needs from its driver.
type Config struct {
	Engine engine.Config
	// New fills in the Engine, Mistakes and Misses of its Check.
	ops.SettingsConfig
	// Announce is as in ops.NewNotices.
	Announce func(*ops.Announcement)
	// ReceiptTTL is as in node.Config.
	ReceiptTTL time.Duration
	// Freed, if set, is told of the slots that this replica frees.
	Freed func([]check.Receipt)
	// KeepsState says that the driver saves snapshots, and Placeless that its user has not said
	// where. Unread, if set, reports whether there is one that it has yet to read.
	KeepsState, Placeless bool
	Unread                func() bool
}

// Replica is one run of one node.
type Replica struct {
	Engine   *engine.Engine
	Settings *ops.Settings
	Operator *ops.Operator
	Notices  *ops.Notices
	Mistakes *mistakes.Log

	cfg    Config
	misses check.Misses
	ready  atomic.Bool
	left   atomic.Bool // it has begun to leave

	started    int64
	startNoted atomic.Bool

	given   atomic.Uint64 // the number of the last receipt
	seals   seals
	tickets tickets
	// settling is held to read while a receipt is settled, so that none is once Leave has begun.
	settling sync.RWMutex
}

// New returns a replica with no peers that is not ready, and has its own policy in
// force. Wall is the wall clock in Unix nanoseconds.
func New(cfg Config, now, wall int64) (r *Replica, err error) {
	cfg.Engine.Retired = check.Retired
	r = &Replica{cfg: cfg, started: now}
	r.tickets.open = make(map[uint64]ticket)
	r.Engine = engine.New(cfg.Engine, now, wall)
	r.Mistakes = mistakes.New(cfg.Logger)
	cfg.Check.Engine = r.Engine
	cfg.Check.Mistakes = r.Mistakes
	cfg.Check.Misses = &r.misses
	r.Settings, err = ops.NewSettings(cfg.SettingsConfig)
	if err != nil {
		return nil, err
	}
	r.Notices = ops.NewNotices(r.Engine, r.Mistakes, cfg.Engine.SyncInterval, cfg.Announce)
	r.Operator = ops.NewOperator(r.Engine, r.Settings, cfg.Logger)
	r.Engine.Handle(wire.TopicFinish, r.onFinish)
	return r, nil
}

// Restore merges a snapshot, with its settings. After an error, what was read stays merged.
func (r *Replica) Restore(now int64, snapshot io.Reader) error {
	err := r.Engine.ReadSnapshot(now, snapshot)
	r.Settings.Follow(now)
	return err
}

// Tick does the work above the engine that depends on time passing.
func (r *Replica) Tick(now int64) {
	r.Settings.Tick(now)
	r.Settings.Rules().TidyRosters(now)
	r.Engine.NarrowGaps(now)
	r.expireSlots(now)
	if r.Ready() {
		r.Notices.Tick(now)
	}
}

// CaughtUp reports whether the replica has a peer's table, or has no peer to get one from.
func (r *Replica) CaughtUp(seedsTried bool) bool {
	return r.Engine.CaughtUp() || seedsTried && r.Engine.Members() == 1
}

// SetReady says that the replica has caught up, or has given up on that. It now sets
// its own policy against the cluster's.
func (r *Replica) SetReady(now int64) {
	if !r.leaving() {
		r.Settings.Settle(now)
	}
	r.NoteStart(now)
	r.Engine.SetReady(now)
	r.Engine.NarrowGaps(now)
	r.ready.Store(true)
}

// Ready reports whether the replica should be sent traffic.
func (r *Replica) Ready() bool { return r.ready.Load() && !r.leaving() }

func (r *Replica) leaving() bool { return r.left.Load() }

// Leave lets waiting checks end, and then hands the last counts to the peers. The driver
// calls it repeatedly, until it reports true or the driver's patience ends.
func (r *Replica) Leave(now int64) (done bool) {
	r.settling.Lock()
	begun := r.left.Swap(true)
	r.settling.Unlock()
	if !begun {
		r.Notices.Leave(now)
	}
	return r.Engine.Admission.Waits().Waiting == 0 && r.Engine.Leave(now)
}

// Idle reports whether time can pass with no periodic work, so that a test may skip ahead.
func (r *Replica) Idle() bool { return r.Engine.Idle() && r.Settings.Idle() && r.Notices.Idle() }
