package check

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// A key is a digest, and only the members that have served its client know who that is. So
// each keeps a roster of the heaviest clients that it has served under a limit.

const (
	// RosterSize is how many clients a roster keeps.
	RosterSize = 1000
	// MaxName is how many bytes of a client's name operators are shown.
	MaxName = 100
)

// Identity is who a counter counts, as its fields of the same names say. Members send it to
// each other as JSON.
type Identity struct {
	Subject Subject
	Name    string
	Addr    netip.Addr
}

// roster takes in each client whose usage has reached its floor. The floor rises once
// RosterSize have come in, and sinks with time, so a flood of strangers costs little.
type roster struct {
	floor atomic.Int64
	// listed has a part of some keys in byKey, so that a busy client's check takes no lock.
	listed [2048]atomic.Uint32

	mu    sync.Mutex
	byKey map[store.Key]Identity
	// These are of the clients that have come in since the floor last rose.
	added    int
	lightest int64
}

// enrol notes who a part's client is, once its charges have verdicts.
func (ck *Check) enrol(pt *Part) {
	c := &ck.charges[pt.first]
	if pt.held != nil && pt.budget != nil {
		c = &ck.charges[pt.first+1]
	}
	r, used := pt.Limit.roster, c.Used()+c.Cost
	if used < r.floor.Load() || c.Overflow {
		return
	}
	listed := &r.listed[int(binary.LittleEndian.Uint16(c.Key[4:]))%len(r.listed)]
	if part := binary.LittleEndian.Uint32(c.Key[:]); listed.Load() != part {
		listed.Store(part)
		r.add(c.Key, &pt.Counter, used)
	}
}

func (r *roster) add(key store.Key, c *Counter, used int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, has := r.byKey[key]; has {
		return
	}
	// The name may be part of a request's buffer.
	r.byKey[key] = Identity{Subject: c.Subject, Name: strings.Clone(c.Name[:min(len(c.Name), MaxName)]), Addr: c.Addr}
	if r.added == 0 || used < r.lightest {
		r.lightest = used
	}
	if r.added++; r.added == RosterSize {
		r.added = 0
		r.floor.Store(r.lightest + r.lightest/8 + 1)
	}
}

// Identity returns who a key counts, if this member knows.
func (l *Limit) Identity(key store.Key) (_ Identity, known bool) {
	l.roster.mu.Lock()
	defer l.roster.mu.Unlock()
	who, known := l.roster.byKey[key]
	return who, known
}

// Anonymous returns a counter with some key, for want of its Identity.
func (l *Limit) Anonymous(key store.Key) Counter {
	kind := l.by
	if l.list {
		kind = KindValue
	}
	return Counter{Limit: l, Subject: Subject{Kind: kind, Digest: xor(key, l.salts[kind])}}
}

// TidyRosters lowers their floors, and drops their lightest clients. Call it every second.
func (r *Rules) TidyRosters(now int64) {
	for _, l := range r.Limits() {
		l.roster.floor.Store(l.roster.floor.Load() / 4 * 3)
		if keys := l.roster.keysIfCrowded(); keys != nil {
			l.roster.drop(l.weigh(now, keys)[RosterSize:])
		}
	}
}

func (r *roster) keysIfCrowded() []store.Key {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.byKey) < 2*RosterSize {
		return nil
	}
	return slices.AppendSeq(make([]store.Key, 0, len(r.byKey)), maps.Keys(r.byKey))
}

// weigh returns some keys with their usage, heaviest first.
func (l *Limit) weigh(now int64, keys []store.Key) []store.Weighed {
	weighed := make([]store.Weighed, len(keys))
	for i, key := range keys {
		weighed[i].Key = key
		if last := l.last(key, false); last != nil {
			weighed[i].Used, _ = l.rules.cfg.Engine.Usage(now, last, key)
		}
	}
	store.SortHeaviest(weighed)
	return weighed
}

func (r *roster) drop(light []store.Weighed) {
	for _, w := range light {
		r.mu.Lock() // for each, since checks wait for it
		delete(r.byKey, w.Key)
		r.mu.Unlock()
	}
	for i := range r.listed {
		r.listed[i].Store(0)
	}
}
