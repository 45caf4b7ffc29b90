package decide

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
)

// Every member that sees a mark crossed queues its notice, and asks for the turn to
// announce it, which is a strict limit of one. The winner says in a register that it is
// at work, and then that it is done. The others keep the notice until they read that, and
// ask again if the winner falls silent.
const (
	labelTurn = 't'
	// turnLength is how long the others wait for a silent winner.
	turnLength = 10 * time.Second
	// shortestQuiet leaves every member time to read that a notice is done.
	shortestQuiet = time.Minute
	giveUpAfter   = time.Hour
	maxQueued     = 1 << 17
	// turnsPerTick bounds the messages that a rush of notices makes.
	turnsPerTick = 2000
)

// Notices is a replica's work on notices, which outlasts its policies.
type Notices struct {
	announce func(*Announcement)
	shards   [watchShards]watchShard

	mu     sync.Mutex
	queued map[engine.Key]bool
	fresh  []*Announcement

	tending sync.Mutex // for pending, so that no check waits for a tick
	pending []*Announcement
	asking  []*engine.Hold
}

// NewNotices returns Notices that are given to announce, which must not block. If that
// is nil, this replica leaves them to other members.
func NewNotices(announce func(*Announcement)) *Notices {
	return &Notices{announce: announce, queued: make(map[engine.Key]bool)}
}

// Announcement is a notice on its way to the application.
type Announcement struct {
	Notice
	key   engine.Key
	known bool
	since int64
	quiet time.Duration // how long it is not repeated

	engine         *engine.Engine
	turn, register *engine.Limit
	hold           *engine.Hold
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
func (d *Decider) progress(now int64, key *engine.Key) (busy, done bool) {
	value := d.engine.Register(now, key)
	current := value>>1*int64(time.Millisecond) > d.engine.Time(now)
	return current && value&1 == 0, current && value&1 == 1
}

func (d *Decider) queue(a *Announcement) {
	ns := d.notices
	ns.mu.Lock()
	defer ns.mu.Unlock()
	switch {
	case ns.queued[a.key]:
	case len(ns.queued) >= maxQueued:
		d.putOff(a)
	default:
		ns.queued[a.key], ns.fresh = true, append(ns.fresh, a)
	}
}

func (d *Decider) putOff(a *Announcement) {
	d.report(mistakes.UnheardNotice, a.Limit, "a notice could not be announced, and is put off until its key is charged again; see to a slow OnNotice, or a full key table")
}

func (d *Decider) tendAnnouncements(now int64) {
	ns := d.notices
	ns.tending.Lock()
	defer ns.tending.Unlock()
	ns.mu.Lock()
	ns.pending, ns.fresh = append(ns.pending, ns.fresh...), nil
	ns.mu.Unlock()
	turns := turnsPerTick
	ns.pending = slices.DeleteFunc(ns.pending, func(a *Announcement) bool {
		ended := d.advance(now, a, &turns)
		if ended {
			ns.mu.Lock()
			delete(ns.queued, a.key)
			ns.mu.Unlock()
		}
		return ended
	})
}

// advance takes an announcement's next step, and reports whether it has ended.
func (d *Decider) advance(now int64, a *Announcement, turns *int) (ended bool) {
	busy, done := d.progress(now, &a.key)
	switch {
	case done || a.delivered.Load():
		return true
	case a.won:
		a.say(now, turnLength, 0)
	case a.hold != nil:
		if isDone(a.hold) {
			d.takeTurn(now, a, a.hold.Charges)
		}
	case now-a.since > int64(giveUpAfter):
		d.putOff(a)
		return true
	case !busy && *turns > 0:
		*turns--
		d.askForTurn(now, a)
	}
	return false
}

func (d *Decider) askForTurn(now int64, a *Announcement) {
	name, one := a.Limit+"\x00notices", bucket.Rule{Algorithm: bucket.SlidingLog, Amount: 1, Window: turnLength}
	a.engine = d.engine
	a.turn, _ = d.engine.Limit(engine.LimitSpec{Name: name, Rule: one, Known: a.known, Strict: true}) // both rules are valid
	a.register, _ = d.engine.RegisterLimit(name, a.quiet, a.known)
	charges := []engine.Charge{{Limit: a.turn, Key: derived(a.key, labelTurn), Cost: 1}}
	if a.hold = d.engine.Check(now, charges); a.hold == nil {
		d.takeTurn(now, a, charges)
	} else {
		d.notices.asking = append(slices.DeleteFunc(d.notices.asking, isDone), a.hold)
	}
}

func (d *Decider) takeTurn(now int64, a *Announcement, charges []engine.Charge) {
	a.hold, a.won = nil, engine.Admitted(charges)
	if a.won {
		a.say(now, turnLength, 0)
		d.notices.announce(a)
	}
}

func isDone(h *engine.Hold) bool {
	select {
	case <-h.Done():
		return true
	default:
		return false
	}
}

// Asking reports whether any of the engine's waiting checks is a notice's.
func (ns *Notices) Asking() bool {
	ns.tending.Lock()
	defer ns.tending.Unlock()
	ns.asking = slices.DeleteFunc(ns.asking, isDone)
	return len(ns.asking) > 0
}

// Idle reports whether there is nothing to look at or announce.
func (ns *Notices) Idle() bool {
	for i := range ns.shards {
		sh := &ns.shards[i]
		sh.Lock()
		watching := len(sh.all) > 0
		sh.Unlock()
		if watching {
			return false
		}
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return len(ns.queued) == 0
}
