package ops

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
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
	// doubt is how long a mark must hold before it is believed, if news may be on its way.
	doubt  int64
	shards [watchShards]watchShard
}

// NewNotices returns Notices that are given to announce, which must not block. If that
// is nil, this replica leaves them to other members.
func NewNotices(e *engine.Engine, log *mistakes.Log, syncInterval time.Duration, announce func(*Announcement)) *Notices {
	return &Notices{
		engine:    e,
		mistakes:  log,
		doubt:     int64(3 * syncInterval),
		announcer: announcer{engine: e, mistakes: log, announce: announce, queued: make(map[store.Key]bool)},
	}
}

// watch is what a member remembers of a counter that it has lately charged. Its shard guards it.
type watch struct {
	check.Trace
	key   store.Key
	until int64
	round
	// reached is the marks that have been queued in this round.
	reached marks
	// doubted is further marks that every look has found since a time.
	doubted marks
	since   int64
	// estimated says that the counter has had estimates in flight. Its usage and their tally
	// travel apart, so no single look at their difference is believed.
	estimated bool
}

// round is a stretch in which each mark fires once: an amount, the start of a fixed window,
// and the time of the last reset.
type round struct{ amount, window, reset int64 }

// marks has a bit for each of a limit's marks, of which there are at most eight.
type marks uint8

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

// Settled looks at a counter whose request has finished.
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
	if settled, reached := ns.measure(now, w); !w.estimated {
		ns.reachAll(now, w, reached, settled)
	}
	// Costs seldom add up to just the amount, so a refusal is 100%.
	if last := len(w.Limit.NotifyAt) - 1; t.Full && w.Limit.NotifyAt[last] == 100 {
		used, _ := ns.engine.Usage(now, w.Held, key)
		ns.reachAll(now, w, 1<<last, used)
	}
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
	ns.lookAtAll(now, ns.doubt)
	ns.announcer.tick(now, true)
}

// Leave shares the notices that this replica has found or doubts, for others to announce.
func (ns *Notices) Leave(now int64) {
	ns.lookAtAll(now, 0)
	ns.announcer.tick(now, false)
}

func (ns *Notices) lookAtAll(now, doubt int64) {
	for i := range ns.shards {
		sh := &ns.shards[i]
		for _, w := range sh.current(now) {
			sh.Lock() // for one key at a time, so that no check waits long
			ns.lookAgain(now, w, doubt)
			sh.Unlock()
		}
	}
}

// lookAgain looks at a counter between its charges. It believes a mark that has held for
// some time, since counts reach their home sooner than word of estimates or of new terms.
func (ns *Notices) lookAgain(now int64, w *watch, doubt int64) {
	held := w.InForce(now, w.Held)
	if held == nil {
		w.doubted = 0
		return
	}
	w.Held = held
	used, reached := ns.measure(now, w)
	further := reached &^ w.reached
	w.doubted &= further
	if w.doubted == 0 {
		w.doubted = further
		w.since = now
	}
	if now-w.since >= doubt {
		ns.reachAll(now, w, w.doubted, used)
	}
}

// measure returns a counter's settled cost, and the marks that this has reached.
func (ns *Notices) measure(now int64, w *watch) (settled int64, reached marks) {
	window, _ := w.Held.Period(ns.engine.Time(now))
	present := round{w.Held.Capacity(), window, w.LastReset(now)}
	if present.reset < present.window {
		present.reset = 0
	}
	if present != w.round {
		w.round = present
		w.reached = 0
		w.doubted = 0
	}
	used, _ := ns.engine.Usage(now, w.Held, w.key)
	inFlight := w.InFlight(now)
	w.estimated = w.estimated || inFlight > 0
	settled = max(0, used-inFlight)
	// A mark in doubt keeps the watch going. So does one that an unfinished estimate will reach.
	if w.marksAt(used)&^w.reached != 0 {
		w.until = now + int64(watchFor)
	}
	return settled, w.marksAt(settled)
}

func (w *watch) marksAt(level int64) (reached marks) {
	for i, percent := range w.Limit.NotifyAt {
		if level >= compiled.UsageAt(percent, w.amount) && w.amount > 0 {
			reached |= 1 << i
		}
	}
	return reached
}

// reachAll queues those of some marks that are new.
func (ns *Notices) reachAll(now int64, w *watch, reached marks, used int64) {
	for i, percent := range w.Limit.NotifyAt {
		if reached&^w.reached&(1<<i) != 0 {
			ns.reach(now, w, percent, used)
		}
	}
	w.reached |= reached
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
	if w.reset != 0 {
		key = check.Derived(key, binary.BigEndian.AppendUint64([]byte{check.LabelNotice}, uint64(w.reset))...)
	}
	if _, done := ns.announcer.progress(now, &key); done {
		return
	}

	a := &storedNotice{Key: key, Known: w.Known, Notice: api.Notice{
		Limit:   w.Limit.Name(),
		Subject: describe(w.Limit.Rules(), &w.Counter),
		Client:  w.Client,
		Digest:  hex.EncodeToString(w.Digest[:]),
		Secret:  w.Kind == check.KindToken || w.Kind == check.KindValue,
		Percent: percent,
		Used:    used,
		Amount:  w.amount,
		Time:    time.Unix(0, clock).UTC(),
	}}
	id := key
	if rule.Algorithm == bucket.FixedWindow {
		a.WindowStart = time.Unix(0, w.window).UTC()
		a.Quiet = check.LifeOf(rule) + shortestQuiet
	} else {
		// With no window to name, the ID names the stretch of time, which is as long as the quiet after it.
		a.Quiet = max(rule.Window, shortestQuiet)
		id = check.Derived(key, binary.BigEndian.AppendUint64(nil, uint64(clock/int64(a.Quiet)))...)
	}
	id = w.Limit.Rules().Keyed(id)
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
