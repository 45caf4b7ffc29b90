package decide

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
)

const (
	labelNotice = 'm'
	// watchFor is how long a key is looked at after its last charge here. Members that
	// each spend within their share may cross a mark that none sees until they have synced.
	watchFor    = 3 * time.Second
	watchShards = 16
	maxWatched  = 1 << 17
)

// Notice is node.Notice, which documents it.
type Notice struct {
	ID                             string
	Limit, Subject, Client, Digest string
	Percent                        int
	Used, Amount                   int64
	Time, WindowStart              time.Time
}

// watched is a counter that matters beyond its check, for its marks or its ban.
type watched struct {
	target
	limit  *limit
	held   *engine.Limit // nil if its marks are not to be announced
	key    engine.Key
	client string
}

// watch is what a member remembers of a counter that it has lately charged.
type watch struct {
	watched
	until int64
	// reached is how many marks the usage had reached, of this amount and in this window.
	reached        int
	amount, window int64
	// pending says that the last tick found a further mark reached.
	pending bool
}

type watchShard struct {
	sync.Mutex
	byKey map[engine.Key]*watch
	all   []*watch // in a fixed order, for the simulator
}

// watchedBy describes the counter of a part's first charge.
func watchedBy(pt *part, c *engine.Charge, client string) watched {
	w := watched{target: pt.target, limit: pt.limit, key: c.Key, client: cmp.Or(pt.label, client)}
	w.tier = nil // it may be the check's own
	// An overflow counter is many clients', and a provisional amount may not be the client's.
	if pt.limit.NumNotifications() > 0 && !c.Overflow && !c.Provisional {
		w.held = c.Limit
	}
	return w
}

// clientName returns the check's verified client, unless it describes several requests.
func (ck *Check) clientName() string {
	if len(ck.ends) > 1 {
		return ""
	}
	return ck.who.client
}

// observe looks at a counter that has just been charged, or has refused a request.
func (d *Decider) observe(now int64, of *watched, refused bool) {
	if of.held == nil || d.notices == nil {
		return
	}
	sh := &d.notices.shards[of.key[0]%watchShards]
	sh.Lock()
	defer sh.Unlock()
	w := sh.byKey[of.key]
	if w == nil {
		w = &watch{watched: *of}
		w.label, w.client = strings.Clone(w.label), strings.Clone(w.client) // they may be part of a request's buffer
		sh.add(w)
	}
	w.limit, w.held, w.until = of.limit, of.held, now+int64(watchFor)
	used, reached := d.measure(now, w, refused)
	d.reachUpTo(now, w, reached, used)
}

// add leaves out what is past the cap, whose marks are then seen only by its own charges.
func (sh *watchShard) add(w *watch) {
	if sh.byKey == nil {
		sh.byKey = make(map[engine.Key]*watch)
	}
	if len(sh.all) < maxWatched/watchShards {
		sh.byKey[w.key], sh.all = w, append(sh.all, w)
	}
}

// Announce does the work of notices that depends on time passing.
func (d *Decider) Announce(now int64) {
	for i := range d.notices.shards {
		sh := &d.notices.shards[i]
		sh.Lock()
		sh.all = slices.DeleteFunc(sh.all, func(w *watch) bool { return sh.expire(now, w) })
		all := slices.Clone(sh.all)
		sh.Unlock()
		for _, w := range all {
			sh.Lock() // for one key at a time, so that no check waits long
			d.lookAgain(now, w)
			sh.Unlock()
		}
	}
	d.tendAnnouncements(now)
}

func (sh *watchShard) expire(now int64, w *watch) bool {
	if now > w.until {
		delete(sh.byKey, w.key)
	}
	return now > w.until
}

// lookAgain looks at a counter between its charges. It believes a mark at the second tick
// that finds it, since counts reach their home sooner than word of a change of terms.
func (d *Decider) lookAgain(now int64, w *watch) {
	if !d.catchUp(now, &w.watched) {
		w.pending = false
		return
	}
	used, reached := d.measure(now, w, false)
	if w.pending = reached > w.reached && !w.pending; w.pending {
		w.until = now + int64(watchFor)
	} else {
		d.reachUpTo(now, w, reached, used)
	}
}

// measure returns a counter's usage, and how many marks that has reached.
func (d *Decider) measure(now int64, w *watch, refused bool) (used int64, reached int) {
	used, _ = d.engine.Usage(now, w.held, w.key)
	amount, window := w.held.Capacity(), w.held.WindowStart(d.engine.Time(now))
	if amount != w.amount || window != w.window {
		w.reached, w.amount, w.window = 0, amount, window
	}
	level := used
	if refused && used >= amount-amount/100 {
		level = amount // costs seldom add up to just the amount
	}
	for ; reached < w.limit.NumNotifications() && amount > 0; reached++ {
		if _, mark := w.limit.NotifyAt(reached, amount); level < mark {
			break
		}
	}
	return used, reached
}

// reachUpTo queues the marks that a counter has newly reached.
func (d *Decider) reachUpTo(now int64, w *watch, reached int, used int64) {
	for i := w.reached; i < reached; i++ {
		percent, _ := w.limit.NotifyAt(i, w.amount)
		d.reach(now, w, percent, used)
	}
	w.reached, w.pending = reached, false
}

// reach queues a mark's notice, unless some member has announced it.
func (d *Decider) reach(now int64, w *watch, percent int, used int64) {
	if d.notices.announce == nil {
		d.report(mistakes.UnheardNotice, w.limit.name, "usage has crossed a mark of notify_at, and this node has no one to tell; set Config.OnNotice, or a webhook")
		return
	}
	rule, clock := w.held.Rule(), d.engine.Time(now)
	key := w.limit.key(&w.Subject)
	for _, n := range [...]int64{int64(percent), w.amount, int64(rule.Window), w.window} {
		key = derived(key, binary.BigEndian.AppendUint64([]byte{labelNotice}, uint64(n))...)
	}
	if _, done := d.progress(now, &key); done {
		return
	}
	a := &Announcement{key: key, known: w.known, since: now, quiet: max(rule.Window, shortestQuiet), Notice: Notice{
		Limit: w.limit.name, Subject: d.Describe(w.shownBy(w.limit)), Client: w.client, Digest: hex.EncodeToString(w.Digest[:]),
		Percent: percent, Used: used, Amount: w.amount, Time: time.Unix(0, clock).UTC(),
	}}
	id := key
	if rule.Algorithm == bucket.FixedWindow {
		a.WindowStart, a.quiet = time.Unix(0, w.window).UTC(), lifeOf(rule)+shortestQuiet
	} else {
		// With no window to name, the ID names the stretch of time, which is as long as the quiet after it.
		id = derived(key, binary.BigEndian.AppendUint64(nil, uint64(clock/int64(a.quiet)))...)
	}
	a.ID = hex.EncodeToString(id[:])
	d.queue(a)
}
