package admit

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// contest is what is kept about a key while members talk with its home. None of it is
// replicated, and it is dropped once the stream has caught up. It pins the key's entry.
type contest struct {
	entry *store.Entry
	asker
	home home

	idleAt         int64 // when it may be dropped
	dueAt          int64 // when it next has work, or never
	stirred, timed bool  // it is in that list of contests
}

// contests is all of them, and the work that they have.
type contests struct {
	byEntry map[*store.Entry]*contest
	all     []*contest
	stirred []*contest // something has happened to them in this step
	timed   []*contest // they may have work at dueAt
	flushAt int64      // when the driver will next call Flush; 0 while it does
}

// contest returns the contest of a locked entry, and begins one if need be.
func (a *Admission) contest(en *store.Entry) *contest {
	cs := &a.contests
	k := cs.byEntry[en]
	if k == nil {
		k = &contest{entry: en, dueAt: never}
		cs.byEntry[en] = k
		cs.all = append(cs.all, k)
		en.Pin()
	}
	k.idleAt = a.now + a.life(en.Limit())
	return k
}

// begin starts a step: one check, message or timer, under the lock from first to last.
func (a *Admission) begin(now int64) {
	a.mu.Lock()
	now = max(now, a.now)
	a.homes.follow(a.gossip.View(), now, now-a.now)
	a.now = now
}

// end does what the step has left to do, lets go of the lock, and then sends what it has to say.
func (a *Admission) end() {
	a.attendAll()
	mail, now := a.outbox, a.now
	a.outbox = outbox{}
	a.mu.Unlock()
	mail.post(a.gossip, now)
}

// stir has a contest attended to before the step ends.
func (a *Admission) stir(k *contest) {
	if !k.stirred {
		k.stirred = true
		a.contests.stirred = append(a.contests.stirred, k)
	}
}

// attendAll attends to the contests that have been stirred, and to those that this stirs
// in turn. No entry is locked.
func (a *Admission) attendAll() {
	cs := &a.contests
	for i := 0; i < len(cs.stirred); i++ {
		k := cs.stirred[i]
		k.stirred = false
		k.dueAt = a.attend(k)
		if k.dueAt != never && !k.timed {
			k.timed = true
			cs.timed = append(cs.timed, k)
		}
		if k.dueAt < cs.flushAt {
			cs.flushAt = k.dueAt
			a.cfg.Wake()
		}
	}
	clear(cs.stirred)
	cs.stirred = cs.stirred[:0]
}

// Flush does the work that is due: it passes over silent homes, decides the checks whose time
// is up, and sends statements. The driver first gives it the messages that came before now. It
// returns when it must be called again, at the latest, or math.MaxInt64.
func (a *Admission) Flush(now int64) (next int64) {
	a.begin(now)
	defer a.end()
	cs := &a.contests
	a.homes.excuse(now, now-cs.flushAt)
	cs.flushAt = 0
	passed := a.homes.passOverSilent(now)
	a.waits.PassedOver += passed
	for _, k := range cs.timed {
		if k.dueAt <= a.now || passed > 0 {
			a.stir(k)
		}
	}
	a.attendAll()
	next = a.homes.nextSilence()
	for _, k := range cs.timed {
		k.timed = k.dueAt != never
		next = min(next, k.dueAt)
	}
	cs.timed = slices.DeleteFunc(cs.timed, func(k *contest) bool { return !k.timed })
	cs.flushAt = next
	return next
}

// Tend drops the contests that are over. The driver calls it every store.TendInterval.
func (a *Admission) Tend(now int64) {
	a.begin(now)
	all := a.contests.all
	a.contests.all = nil
	a.end()
	// A flood of keys leaves thousands, and held checks wait for the lock.
	for some := range slices.Chunk(all, 128) {
		a.dropIdle(some)
	}
}

func (a *Admission) dropIdle(some []*contest) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, k := range some {
		a.store.Acquire(k.entry)
		if a.now < k.idleAt || k.timed || a.keepsGrant(k) {
			a.contests.all = append(a.contests.all, k)
		} else {
			delete(a.contests.byEntry, k.entry)
			k.entry.Unpin()
		}
		a.store.Release(k.entry)
	}
}
