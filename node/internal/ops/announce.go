package ops

import (
	"slices"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// Every member that has a notice asks for the turn to announce it, which is a strict limit
// of one. The winner says in a register that it is at work, tries until the receiver takes
// the notice, and then says that it is done. The others keep the notice until they read
// that, and ask again if the winner falls silent.
const (
	// turnLength is how long the others wait for a silent winner.
	turnLength = 10 * time.Second
	// shortestQuiet leaves every member time to read that a notice is done.
	shortestQuiet = time.Minute
	// The pause after a failure is a part of the notice's age. So pauses grow, whichever
	// member has made the earlier attempts.
	pauseParts   = 8
	longestPause = 5 * time.Minute
	// longestAskedPause caps what a receiver may ask for.
	longestAskedPause = time.Hour
	giveUpAfter       = 72 * time.Hour
	maxQueued         = 1 << 17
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

	tending sync.Mutex // guards the rest, and every Announcement, so that no check waits for a tick
	pending []*Announcement
}

// storedNotice is all that a member needs to announce a notice that another has found.
type storedNotice struct {
	api.Notice
	Key   store.Key     `json:"key"` // the same on every member
	Known bool          `json:"known"`
	Quiet time.Duration `json:"quiet"` // how long it is not repeated
}

// Announcement is a notice on its way to the application. Each time that the driver is
// given one, it makes one attempt, and calls Attempted.
type Announcement struct {
	storedNotice
	// Retry says that this member has made an attempt before.
	Retry bool

	announcer *announcer
	shared    bool // it has, or has had, a document
	hold      *admit.Hold
	won       bool
	retryAt   int64 // is 0 while an attempt is under way
	delivered bool
}

// Attempted ends an attempt. After an error, the receiver may have asked for a pause.
func (a *Announcement) Attempted(now int64, asked time.Duration, err error) {
	an := a.announcer
	an.tending.Lock()
	defer an.tending.Unlock()
	if err == nil {
		a.delivered = true
		an.say(now, a, a.Quiet, 1)
		an.unshare(now, documentOf(a.Key))
		return
	}
	pause := max(min(an.age(now, a)/pauseParts, longestPause), min(asked, longestAskedPause))
	a.retryAt = now + int64(pause)
	an.say(now, a, pause+turnLength, 0) // so a member that takes over also keeps the pause
	if !a.shared {
		an.mistakes.Report(mistakes.UnheardNotice, a.Limit,
			"too many notices wait for their receiver to share them all, and some are lost if this node stops; see to the receiver")
	}
}

func (an *announcer) age(now int64, a *Announcement) time.Duration {
	return time.Duration(an.engine.Time(now) - a.Time.UnixNano())
}

// say writes the register: the millisecond until which to keep quiet, and a bit for done.
func (an *announcer) say(now int64, a *Announcement, quiet time.Duration, done int64) {
	longest := max(a.Quiet, longestAskedPause+turnLength)
	registers, _ := an.engine.RegisterLimit(a.group(), longest, a.Known) // its rule is valid
	until := (an.engine.Time(now) + int64(quiet)) / int64(time.Millisecond)
	an.engine.Raise(now, registers, a.Key, until<<1|done, quiet)
}

// group gives a limit's turns and registers their own room in the table.
func (a *Announcement) group() string { return a.Limit + "\x00notices" }

// progress reports whether some member is announcing a notice, or has.
func (an *announcer) progress(now int64, key *store.Key) (busy, done bool) {
	value := an.engine.Register(now, key)
	current := value>>1*int64(time.Millisecond) > an.engine.Time(now)
	return current && value&1 == 0, current && value&1 == 1
}

// queue takes a notice, unless it has that already.
func (an *announcer) queue(n *storedNotice) {
	an.mu.Lock()
	defer an.mu.Unlock()
	switch {
	case an.queued[n.Key]:
	case len(an.queued) >= maxQueued:
		an.mistakes.Report(mistakes.UnheardNotice, n.Limit,
			"too many notices wait, and one is put off until its key is charged again; see to their receiver")
	default:
		an.queued[n.Key] = true
		an.fresh = append(an.fresh, &Announcement{storedNotice: *n, announcer: an})
	}
}

func (an *announcer) has(key store.Key) bool {
	an.mu.Lock()
	defer an.mu.Unlock()
	return an.queued[key]
}

// tick shares what is new, and takes each notice's next step if announcing is set.
func (an *announcer) tick(now int64, announcing bool) {
	if an.announce == nil {
		return
	}
	an.tending.Lock()
	defer an.tending.Unlock()
	shelf := an.readShelf()
	an.mu.Lock()
	an.pending = append(an.pending, an.fresh...)
	an.fresh = nil
	an.mu.Unlock()
	turns := turnsPerTick
	an.pending = slices.DeleteFunc(an.pending, func(a *Announcement) bool {
		if an.ends(now, a, shelf) {
			an.mu.Lock()
			delete(an.queued, a.Key)
			an.mu.Unlock()
			return true
		}
		an.share(now, a, shelf)
		if announcing {
			an.advance(now, a, &turns)
		}
		return false
	})
}

// ends reports whether an announcement is over, and then leaves no document of it.
func (an *announcer) ends(now int64, a *Announcement, shelf shelf) bool {
	name := documentOf(a.Key)
	value, listed := shelf[name]
	deleted := listed && len(value) == 0
	_, done := an.progress(now, &a.Key)
	switch {
	case a.delivered || deleted:
		return true
	case done:
	case an.age(now, a) > giveUpAfter:
		an.mistakes.Report(mistakes.UnheardNotice, a.Limit, "a notice has not been taken in three days, and is given up; see to its receiver")
	default:
		return false
	}
	if listed {
		an.unshare(now, name) // a member that was away may have brought it back
	}
	return true
}

// advance takes an announcement's next step.
func (an *announcer) advance(now int64, a *Announcement, turns *int) {
	busy, _ := an.progress(now, &a.Key)
	switch {
	case a.won && a.retryAt == 0:
		an.say(now, a, turnLength, 0)
	case a.won && now >= a.retryAt:
		a.Retry = true
		an.attempt(now, a)
	case a.won:
	case a.hold != nil:
		if isDone(a.hold) {
			an.takeTurn(now, a, a.hold.Charges)
		}
	case !busy && *turns > 0:
		*turns--
		an.askForTurn(now, a)
	}
}

func (an *announcer) askForTurn(now int64, a *Announcement) {
	one := bucket.Rule{Algorithm: bucket.SlidingLog, Amount: 1, Window: turnLength}
	turn, _ := an.engine.Limit(store.LimitSpec{Name: a.group(), Rule: one, Known: a.Known, Strict: true}) // its rule is valid
	charges := []store.Charge{{Limit: turn, Key: check.Derived(a.Key, check.LabelTurn), Cost: 1}}
	if a.hold = an.engine.Admission.Check(now, charges); a.hold == nil {
		an.takeTurn(now, a, charges)
	}
}

func (an *announcer) takeTurn(now int64, a *Announcement, charges []store.Charge) {
	a.hold = nil
	a.won = store.Admitted(charges)
	if a.won {
		an.attempt(now, a)
	}
}

func (an *announcer) attempt(now int64, a *Announcement) {
	a.retryAt = 0
	an.say(now, a, turnLength, 0)
	an.announce(a)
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
