// Package engine joins a store, its gossip and its admission into one replica of the
// counters. It has no clock, socket or goroutine: the node and the simulator drive it.
package engine

import (
	"math/rand/v2"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Config is what an engine needs from its driver. Each field is that of the same name in
// [store.Config], [gossip.Config] or [admit.Config].
type Config struct {
	ID                  store.ID
	SyncInterval        time.Duration
	MaxHold, StrictHold time.Duration
	MaxKeys             int
	ClusterSize         int
	OwnZone             string

	Send    func(to store.ID, msg []byte, reliable bool)
	Wake    func()
	Changed func()
	Zone    func(name string) (*time.Location, error)
	Retired func(clock int64, register store.Key, value int64) (counter store.Key, found bool)
}

// Engine is one replica. Every method is safe for concurrent use, and takes now, the
// driver's monotonic clock in nanoseconds, which must be positive.
type Engine struct {
	*store.Store
	*gossip.Gossip
	Admission *admit.Admission
}

// New returns an engine with no peers that is not ready. Wall is the wall clock
// in Unix nanoseconds.
func New(cfg Config, now, wall int64) *Engine {
	e := new(Engine)
	secret := rand.New(rand.NewPCG(cfg.ID, 1))
	e.Store = store.New(store.Config{
		ID:      cfg.ID,
		MaxKeys: cfg.MaxKeys,
		Seed:    [2]uint64{secret.Uint64(), secret.Uint64()},
		Zone:    cfg.Zone,
		Retired: cfg.Retired,
	}, now, wall)
	e.Gossip = gossip.New(gossip.Config{
		ID:           cfg.ID,
		SyncInterval: cfg.SyncInterval,
		ClusterSize:  cfg.ClusterSize,
		OwnZone:      cfg.OwnZone,
		Send:         cfg.Send,
		Wake:         cfg.Wake,
		Changed:      cfg.Changed,
		Admit: func(now int64, from store.ID, sent int64, records []wire.Record) {
			e.Admission.Receive(now, from, sent, records)
		},
	}, e.Store, now)
	e.Admission = admit.New(admit.Config{
		SyncInterval: cfg.SyncInterval,
		MaxHold:      cfg.MaxHold,
		StrictHold:   cfg.StrictHold,
		Wake:         cfg.Wake,
	}, e.Store, e.Gossip, now)
	return e
}

// Tend does the housekeeping. The driver calls it every store.TendInterval.
func (e *Engine) Tend(now, wall int64) {
	e.Gossip.Tend(now, wall)
	e.Admission.Tend(now)
	e.Store.Tend(now)
}

// Flush does the work that is due. The driver calls it soon after a Wake, and by the time
// that it returns, which may be math.MaxInt64.
func (e *Engine) Flush(now int64) (next int64) {
	return min(e.Admission.Flush(now), e.Gossip.Flush(now))
}

// Idle reports whether the replica has nothing to send, repair or decide, so
// that a simulation may skip ahead.
func (e *Engine) Idle() bool { return e.Admission.Idle() && e.Gossip.Idle() }

// Stats is what an engine has done, and how it stands.
type Stats struct {
	store.Counts
	gossip.Exchange
	admit.Waits
}

// Stats returns the engine's figures.
func (e *Engine) Stats(now int64) Stats {
	return Stats{e.Counts(), e.Exchange(now), e.Admission.Waits()}
}
