package ops

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// Every member that sees a mark crossed queues its notice, and asks for the turn to
// announce it, which is a strict limit of one. The winner says in a register that it is
// at work, and then that it is done. The others keep the notice until they read that, and
// ask again if the winner falls silent.
const (
	// turnLength is how long the others wait for a silent winner.
	turnLength = 10 * time.Second
	// shortestQuiet leaves every member time to read that a notice is done.
	shortestQuiet = time.Minute
	giveUpAfter   = time.Hour
	maxQueued     = 1 << 17
	// turnsPerTick bounds the messages that a rush of notices makes.
	turnsPerTick = 2000
)

// announcer takes a replica's notices from being found to being announced, by it or by another.
type announcer struct {
	engine   *engine.Engine
	mistakes *mistakes.Log
	announce func(*Announcement) // may be nil

	mu     sync.Mutex
	queued map[store.Key]bool // the keys of fresh and pending
	fresh  []*Announcement    // queued since the last tick

	tending sync.Mutex // guards the rest, so that no check waits for a tick
	pending []*Announcement
}

// Announcement is a notice on its way to the application.
type Announcement struct {
	api.Notice
	key   store.Key // the same on every member
	known bool
	since int64         // when it was queued
	quiet time.Duration // how long it is not repeated

	// These are set once it has asked for the turn.
	engine         *engine.Engine
	turn, register *store.Limit
	hold           *admit.Hold
	won            bool
	delivered      atomic.Bool
}

// Delivered says that the application has had the notice.
func (a *Announcement) Delivered(now int64) {
	a.say(now, a.quiet, 1)
	a.delivered.Store(true)
}

// say writes the register: the millisecond until which to keep quiet, and a bit for done.
func (a *Announcement) say(now int64, quiet time.Duration, done int64) {
	until := (a.engine.Time(now) + int64(quiet)) / int64(time.Millisecond)
	a.engine.Raise(now, a.register, a.key, until<<1|done, quiet)
}

// progress reports whether some member is announcing a notice, or has.
func (an *announcer) progress(now int64, key *store.Key) (busy, done bool) {
	value := an.engine.Register(now, key)
	current := value>>1*int64(time.Millisecond) > an.engine.Time(now)
	return current && value&1 == 0, current && value&1 == 1
}

func (an *announcer) queue(a *Announcement) {
	an.mu.Lock()
	defer an.mu.Unlock()
	switch {
	case an.queued[a.key]:
	case len(an.queued) >= maxQueued:
		an.putOff(a)
	default:
		an.queued[a.key] = true
		an.fresh = append(an.fresh, a)
	}
}

func (an *announcer) putOff(a *Announcement) {
	an.mistakes.Report(mistakes.UnheardNotice, a.Limit, "a notice could not be announced, and is put off until its key is charged again; see to a slow OnNotice, or a full key table")
}

func (an *announcer) tick(now int64) {
	an.tending.Lock()
	defer an.tending.Unlock()
	an.mu.Lock()
	an.pending = append(an.pending, an.fresh...)
	an.fresh = nil
	an.mu.Unlock()
	turns := turnsPerTick
	an.pending = slices.DeleteFunc(an.pending, func(a *Announcement) bool {
		ended := an.advance(now, a, &turns)
		if ended {
			an.mu.Lock()
			delete(an.queued, a.key)
			an.mu.Unlock()
		}
		return ended
	})
}

// advance takes an announcement's next step, and reports whether it has ended.
func (an *announcer) advance(now int64, a *Announcement, turns *int) (ended bool) {
	busy, done := an.progress(now, &a.key)
	switch {
	case done || a.delivered.Load():
		return true
	case a.won:
		a.say(now, turnLength, 0)
	case a.hold != nil:
		if isDone(a.hold) {
			an.takeTurn(now, a, a.hold.Charges)
		}
	case now-a.since > int64(giveUpAfter):
		an.putOff(a)
		return true
	case !busy && *turns > 0:
		*turns--
		an.askForTurn(now, a)
	}
	return false
}

func (an *announcer) askForTurn(now int64, a *Announcement) {
	name := a.Limit + "\x00notices"
	one := bucket.Rule{Algorithm: bucket.SlidingLog, Amount: 1, Window: turnLength}
	a.engine = an.engine
	a.turn, _ = an.engine.Limit(store.LimitSpec{Name: name, Rule: one, Known: a.known, Strict: true}) // both rules are valid
	a.register, _ = an.engine.RegisterLimit(name, a.quiet, a.known)
	charges := []store.Charge{{Limit: a.turn, Key: check.Derived(a.key, check.LabelTurn), Cost: 1}}
	if a.hold = an.engine.Admission.Check(now, charges); a.hold == nil {
		an.takeTurn(now, a, charges)
	}
}

func (an *announcer) takeTurn(now int64, a *Announcement, charges []store.Charge) {
	a.hold = nil
	a.won = store.Admitted(charges)
	if a.won {
		a.say(now, turnLength, 0)
		an.announce(a)
	}
}

func isDone(h *admit.Hold) bool {
	select {
	case <-h.Done():
		return true
	default:
		return false
	}
}

func (an *announcer) idle() bool {
	an.mu.Lock()
	defer an.mu.Unlock()
	return len(an.queued) == 0
}
