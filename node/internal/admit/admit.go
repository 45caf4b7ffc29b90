// Package admit decides which checks a member admits, so that a limit holds across the cluster.
//
// The invariant: every unit that a member admits either lies in a grant, which the key's home
// makes only from room that nothing else has been counted or granted in, or is unconfirmed.
// A member's unconfirmed units are at most its share, or, once an answer is overdue, at most
// the room over the number of members. So a slow answer costs a burst some time, and costs
// the bound nothing.
//
//   - Within its share a member admits at once (share.go).
//   - Past it a check waits (hold.go), and the member sends the key's home a statement of its
//     own cells and of all that waits (asker.go).
//   - The home grants room in order of arrival, and answers at once with a ruling (home.go).
//   - Only counted usage refuses. Room that is merely granted may come back (ruling.go).
//   - A new home first hears from every member what the last one granted (rollcall.go).
//   - A home that stays silent is passed over (homes.go), and a check that has waited for as
//     long as it may is decided on what its member knows (decide.go).
//
// It has no clock, socket or goroutine. Now is the driver's monotonic time, in nanoseconds.
// Every method is safe for concurrent use.
package admit

import (
	"math"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

const (
	// Prompt is the longest that a check waits unless it is part of a burst, or its limit is small.
	Prompt = 1800 * time.Microsecond
	// slow is the wait beyond which a check counts in Waits.Slow.
	slow = 2 * time.Millisecond
	// maxWaiting caps the checks that wait at one time.
	maxWaiting = 10_000

	never = math.MaxInt64
)

// Config is what admission needs from its driver.
type Config struct {
	SyncInterval time.Duration
	// MaxHold is the longest that a check waits, and may be 0. StrictHold is the same for a
	// strict limit.
	MaxHold, StrictHold time.Duration
	// Wake asks the driver to call Flush soon. It must not block.
	Wake func()
}

// Admission is one member's part in the protocol: an asker for its own checks, and a home
// for some of the keys.
type Admission struct {
	cfg    Config
	store  *store.Store
	gossip *gossip.Gossip
	// newsLife is ample time for the stream to bring newer counts than any message has.
	newsLife int64

	mu       sync.Mutex // guards the rest and every contest, and comes before the store's locks
	now      int64      // of the present step; it never falls
	homes    homes
	contests contests
	outbox   outbox
	number   int64 // of the last statement
	warnAt   int64 // when the warnings that have been sent will have been paid for
	waits    Waits
}

// Waits is what admission has done.
type Waits struct {
	// Waiting is how many checks wait for a home. Holds counts all that have, and Slow
	// those that waited for over 2 ms.
	Waiting     int
	Holds, Slow uint64
	// Alone counts the checks that needed their home's answer, and were decided without it.
	// PastBudget counts those of them that could not wait, as too many others did.
	Alone, PastBudget uint64
	// PassedOver counts the times that a silent home was passed over.
	PassedOver uint64
	// Statements counts those sent to peers, and Warnings the times that every peer was told.
	Statements, Warnings uint64
}

// New returns the admission of a member whose counts and peers these are.
func New(cfg Config, s *store.Store, g *gossip.Gossip, now int64) *Admission {
	return &Admission{
		cfg:      cfg,
		store:    s,
		gossip:   g,
		newsLife: 2 * int64(cfg.SyncInterval),
		now:      now,
		contests: contests{byEntry: map[*store.Entry]*contest{}, flushAt: never},
	}
}

// Check decides a request, and charges all of its limits or none. No two of the
// charges may have one key.
//
// It nearly always fills in the verdicts and returns nil. Otherwise the request
// has to wait for a home, and the verdicts will be in the Hold.
func (a *Admission) Check(now int64, charges []store.Charge) *Hold {
	var locks store.Locks
	a.store.Lock(now, charges, &locks)
	decided := a.needsNoHome(charges)
	if decided {
		a.store.Conclude(charges)
	}
	a.store.Unlock(charges, &locks)
	if decided {
		return nil
	}
	return a.ask(now, charges)
}

// Waits returns the figures.
func (a *Admission) Waits() Waits {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.waits
}

// Idle reports whether there is nothing to decide or repeat, so that a simulation may skip ahead.
func (a *Admission) Idle() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.contests.flushAt == never
}

// patience is how long a check may wait for the home of a limit's key.
func (a *Admission) patience(l *store.Limit) int64 {
	if l.Shape.Strict {
		return int64(a.cfg.StrictHold)
	}
	return int64(a.cfg.MaxHold)
}

// life is how long a statement matters. That of a strict key must outlast a roll call.
func (a *Admission) life(l *store.Limit) int64 {
	if l.Shape.Strict {
		return a.newsLife + int64(a.cfg.StrictHold)
	}
	return a.newsLife
}
