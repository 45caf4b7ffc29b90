package engine

import (
	"math"
	"slices"
	"sync"

	"github.com/gossiplimit/gossiplimit/node/internal/table"
)

const (
	never = math.MaxInt64
	// unlisted is the idleAt of a contest that is new, or is about to be dropped.
	unlisted = 0
)

// contest is what is kept about a key while members talk with its home. None of it is
// replicated, and it is dropped once the stream has caught up.
//
// It is guarded as its entry is, and by mu alone from pins on. Only a check within its
// share uses it without mu.
type contest struct {
	entry *table.Entry
	shard *table.Shard
	asker
	home *home // set while this replica is asked about the key

	pins   int   // waiting checks and pushes that point at it
	idleAt int64 // when it may be dropped
	dueAt  int64 // when it next has work
	// It is in contests.stirred, or in contests.timed.
	stirred, timed bool
}

// contests is the work of admission.
type contests struct {
	byEntry sync.Map // from *table.Entry to *contest; a check reads it with no lock of its own

	all     []*contest
	stirred []*contest // something has happened to them in this step
	timed   []*contest // they have work at dueAt
	ripe    []*Hold    // they have no ticket left to wait for
	flushAt int64      // when the driver will next call Flush
	waiting int        // checks
	number  int64      // of the last ticket or recall
}

func (e *Engine) contestOf(en *table.Entry) *contest {
	if !en.Contested() {
		return nil
	}
	return e.contests.find(en)
}

func (cs *contests) find(en *table.Entry) *contest {
	k, _ := cs.byEntry.Load(en)
	return k.(*contest) //nolint:forcetypeassert // every contested entry has one
}

// contest returns the contest of a borrowed entry, and begins one if need be. Whatever stirs or
// pins a contest must get it here, so that it is not dropped meanwhile.
func (e *Engine) contest(now int64, sh *table.Shard, en *table.Entry) *contest {
	k, cs := e.contestOf(en), &e.contests
	if k == nil {
		k = &contest{entry: en, shard: sh, dueAt: never}
		// What was spent before has the first place in the running total.
		k.spent, k.checks = 1, min(1, en.Unconfirmed.Age(e.confirmed.Load()))
		cs.byEntry.Store(en, k)
		en.SetContested(true)
	}
	if k.idleAt == unlisted {
		cs.all = append(cs.all, k)
	}
	k.idleAt = now + e.newsLife()
	return k
}

// newsLife is ample time for the stream to tell every member what the home knows now.
func (e *Engine) newsLife() int64 { return max(3*int64(e.cfg.SyncInterval), 4*e.hold) }

func (e *Engine) nextNumber() int64 {
	e.contests.number++
	return e.contests.number
}

// stir has a contest looked at before the present step ends.
func (e *Engine) stir(k *contest) {
	if !k.stirred {
		k.stirred = true
		e.contests.stirred = append(e.contests.stirred, k)
	}
}

// schedule has a contest looked at by some time.
func (e *Engine) schedule(k *contest, at int64) {
	k.dueAt = min(k.dueAt, at)
	if !k.timed && k.dueAt != never {
		k.timed = true
		e.contests.timed = append(e.contests.timed, k)
	}
	e.flushBy(at)
}

func (e *Engine) flushBy(at int64) {
	if at < e.contests.flushAt {
		e.contests.flushAt = at
		e.cfg.Wake()
	}
}

// advance ends a step: it does all that can be done for the contests that the step
// has stirred, and for those that this stirs in turn. The caller holds mu and no entry.
func (e *Engine) advance(s *scratch) {
	cs := &e.contests
	for len(cs.stirred) > 0 {
		for i := 0; i < len(cs.stirred); i++ {
			k := cs.stirred[i]
			k.shard.Borrow(k.entry)
			k.stirred, k.dueAt = false, never
			next := e.tendTickets(s, k)
			if k.home != nil {
				next = min(next, e.serve(s, k))
			}
			e.schedule(k, next)
			k.shard.Return(k.entry)
		}
		clear(cs.stirred)
		cs.stirred = cs.stirred[:0]
		for _, h := range cs.ripe {
			e.decideHold(s, h)
		}
		clear(cs.ripe)
		cs.ripe = cs.ripe[:0]
	}
	e.flushBy(e.flushPushes(s))
	e.post(s)
}

// Flush does the work of admission that is due: it decides the checks whose time is
// up, and sends what has gathered. It returns when it must be called again, at the
// latest, or math.MaxInt64.
func (e *Engine) Flush(now int64) (next int64) {
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	cs := &e.contests
	cs.flushAt = 0 // the driver needs no waking
	for _, k := range cs.timed {
		if k.dueAt <= now {
			e.stir(k)
		}
	}
	e.advance(s)
	next = min(e.flushPushes(s), e.tendResets(s))
	cs.timed = slices.DeleteFunc(cs.timed, func(k *contest) bool {
		k.timed, next = k.dueAt != never, min(next, k.dueAt)
		return !k.timed
	})
	cs.flushAt = next
	return next
}

// Expire is Flush for a waiter whose own timer has fired, so that it does not depend
// on a busy driver.
func (e *Engine) Expire(now int64) {
	e.Flush(now)
	e.cfg.Wake()
}

// takeIdleContests takes the contests that are over off the list. The caller holds mu.
func (e *Engine) takeIdleContests(now int64) (idle []*contest) {
	e.contests.all = slices.DeleteFunc(e.contests.all, func(k *contest) bool {
		over := now >= k.idleAt && k.pins == 0 && !k.timed && !k.stirred
		if over {
			k.idleAt, idle = unlisted, append(idle, k)
		}
		return over
	})
	return idle
}

// dropContests forgets those that have not been needed since they were taken off the list.
// A flood of keys leaves thousands, so it runs without mu, for which held checks wait.
func (e *Engine) dropContests(idle []*contest) {
	for _, k := range idle {
		k.shard.Borrow(k.entry)
		if k.idleAt == unlisted {
			e.contests.byEntry.Delete(k.entry)
			k.entry.SetContested(false)
		}
		k.shard.Return(k.entry)
	}
}
