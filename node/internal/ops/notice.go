package ops

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

const (
	// watchFor is how long a key is looked at after its last charge here. Members that
	// each spend within their share may cross a mark that none sees until they have synced.
	watchFor    = 3 * time.Second
	watchShards = 16
	maxWatched  = 1 << 17
)

// Notices finds the marks of notify_at that usage has crossed, and has each announced by one
// member. It outlasts the replica's policies, and is safe for concurrent use.
type Notices struct {
	engine    *engine.Engine
	mistakes  *mistakes.Log
	announcer announcer
	shards    [watchShards]watchShard
}

// NewNotices returns Notices that are given to announce, which must not block. If that
// is nil, this replica leaves them to other members.
func NewNotices(e *engine.Engine, log *mistakes.Log, announce func(*Announcement)) *Notices {
	return &Notices{
		engine:    e,
		mistakes:  log,
		announcer: announcer{engine: e, mistakes: log, announce: announce, queued: make(map[store.Key]bool)},
	}
}

// watch is what a member remembers of a counter that it has lately charged. Its shard guards it.
type watch struct {
	check.Trace
	key   store.Key
	until int64
	// reached is how many marks the usage had reached, of this amount and in this window.
	reached        int
	amount, window int64
	// pending says that the last tick found a further mark reached.
	pending bool
}

type watchShard struct {
	sync.Mutex
	byKey map[store.Key]*watch
	all   []*watch // in a fixed order, for the simulator
}

// Observe looks at the counters that a check has charged, or has found full.
func (ns *Notices) Observe(ck *check.Check) {
	for i := range ck.Parts {
		if t := ck.Trace(&ck.Parts[i]); t.Held != nil && (t.Counted || t.Full) {
			ns.look(ck.Began(), &t)
		}
	}
}

// Settled looks at a counter whose charge has been replaced by the true cost.
func (ns *Notices) Settled(now int64, r *check.Receipt) {
	if r.Trace == nil || r.Trace.Held == nil {
		return
	}
	t := *r.Trace
	if t.Held = t.InForce(now, t.Held); t.Held != nil {
		ns.look(now, &t)
	}
}

// look announces the marks that a counter has reached, and goes on watching it.
func (ns *Notices) look(now int64, t *check.Trace) {
	key := t.Key()
	sh := &ns.shards[key[0]%watchShards]
	sh.Lock()
	defer sh.Unlock()
	w := sh.byKey[key]
	if w == nil {
		w = &watch{Trace: *t, key: key}
		// They may be part of a request's buffer.
		w.Name = strings.Clone(t.Name)
		w.Client = strings.Clone(t.Client)
		sh.add(w)
	}
	w.Limit = t.Limit
	w.Held = t.Held
	w.until = now + int64(watchFor)
	used, reached := ns.measure(now, w, t.Full)
	ns.reachUpTo(now, w, reached, used)
}

// add leaves out what is past the cap, whose marks are then seen only by its own charges.
func (sh *watchShard) add(w *watch) {
	if sh.byKey == nil {
		sh.byKey = make(map[store.Key]*watch)
	}
	if len(sh.all) < maxWatched/watchShards {
		sh.byKey[w.key] = w
		sh.all = append(sh.all, w)
	}
}

// current ends the watches whose time is up, and returns the others.
func (sh *watchShard) current(now int64) []*watch {
	sh.Lock()
	defer sh.Unlock()
	sh.all = slices.DeleteFunc(sh.all, func(w *watch) bool {
		if now > w.until {
			delete(sh.byKey, w.key)
		}
		return now > w.until
	})
	return slices.Clone(sh.all)
}

// Tick does the work that depends on time passing.
func (ns *Notices) Tick(now int64) {
	for i := range ns.shards {
		sh := &ns.shards[i]
		for _, w := range sh.current(now) {
			sh.Lock() // for one key at a time, so that no check waits long
			ns.lookAgain(now, w)
			sh.Unlock()
		}
	}
	ns.announcer.tick(now)
}

// lookAgain looks at a counter between its charges. It believes a mark at the second tick
// that finds it, since counts reach their home sooner than word of a change of terms.
func (ns *Notices) lookAgain(now int64, w *watch) {
	held := w.InForce(now, w.Held)
	if held == nil {
		w.pending = false
		return
	}
	w.Held = held
	used, reached := ns.measure(now, w, false)
	if reached > w.reached && !w.pending {
		w.pending = true
		w.until = now + int64(watchFor)
		return
	}
	ns.reachUpTo(now, w, reached, used)
}

// measure returns a counter's usage, and how many marks that has reached. Full says that it
// has just refused a request.
func (ns *Notices) measure(now int64, w *watch, full bool) (used int64, reached int) {
	amount := w.Held.Capacity()
	window, _ := w.Held.Period(ns.engine.Time(now))
	if amount != w.amount || window != w.window {
		w.reached = 0
		w.amount = amount
		w.window = window
	}
	used, _ = ns.engine.Usage(now, w.Held, w.key)
	level := used
	if full && used >= amount-amount/100 {
		level = amount // costs seldom add up to just the amount
	}
	for ; reached < w.Limit.NumNotifications() && amount > 0; reached++ {
		if _, mark := w.Limit.NotifyAt(reached, amount); level < mark {
			break
		}
	}
	return used, reached
}

// reachUpTo queues the marks that a counter has newly reached.
func (ns *Notices) reachUpTo(now int64, w *watch, reached int, used int64) {
	for i := w.reached; i < reached; i++ {
		percent, _ := w.Limit.NotifyAt(i, w.amount)
		ns.reach(now, w, percent, used)
	}
	w.reached = reached
	w.pending = false
}

// reach queues a mark's notice, unless some member has announced it.
func (ns *Notices) reach(now int64, w *watch, percent int, used int64) {
	if ns.announcer.announce == nil {
		ns.mistakes.Report(mistakes.UnheardNotice, w.Limit.Name(),
			"usage has crossed a mark of notify_at, and this node has no one to tell; set Config.OnNotice, or a webhook")
		return
	}
	rule, clock := w.Held.Rule(), ns.engine.Time(now)
	key := w.BaseKey()
	for _, n := range [...]int64{int64(percent), w.amount, int64(rule.Window), w.window} {
		key = check.Derived(key, binary.BigEndian.AppendUint64([]byte{check.LabelNotice}, uint64(n))...)
	}
	if _, done := ns.announcer.progress(now, &key); done {
		return
	}

	a := &Announcement{key: key, known: w.Known, since: now, Notice: api.Notice{
		Limit:   w.Limit.Name(),
		Subject: whoOf(&w.Counter).describe(w.Limit.Rules()),
		Client:  w.Client,
		Digest:  hex.EncodeToString(w.Digest[:]),
		Percent: percent,
		Used:    used,
		Amount:  w.amount,
		Time:    time.Unix(0, clock).UTC(),
	}}
	id := key
	if rule.Algorithm == bucket.FixedWindow {
		a.WindowStart = time.Unix(0, w.window).UTC()
		a.quiet = check.LifeOf(rule) + shortestQuiet
	} else {
		// With no window to name, the ID names the stretch of time, which is as long as the quiet after it.
		a.quiet = max(rule.Window, shortestQuiet)
		id = check.Derived(key, binary.BigEndian.AppendUint64(nil, uint64(clock/int64(a.quiet)))...)
	}
	a.ID = hex.EncodeToString(id[:])
	ns.announcer.queue(a)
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
	return ns.announcer.idle()
}
