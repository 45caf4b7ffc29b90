package replica

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
)

const (
	// A tally never loses a key that has more than one part in tallySize of its samples.
	tallySize = 64
	// A sample's weight falls to 1/e in hotKeyMemory.
	hotKeyMemory = 20 * time.Second
	hotKeysShown = 10
)

// HotKey is node.HotKey, which documents it.
type HotKey struct {
	Limit, Subject string
	PerSecond      float64
}

// HotKeys returns the subjects that have lately had most checks, and most refusals.
func (r *Replica) HotKeys(now int64) (all, refused []HotKey) {
	return r.hotKeys.top(now, r.Settings.Decider())
}

// hotKeys finds the keys with most checks, and those with most refusals.
type hotKeys struct {
	mu           sync.Mutex
	decayedAt    int64
	all, refused tally
}

// tally is a Space-Saving summary: a new key takes the place of the lightest, and
// its weight, so that a flood of strangers cannot push out a heavy key.
type tally struct{ entries []tallied }

type tallied struct {
	limit             string
	who               decide.Who
	weight, inherited float64
}

// observe drops the sample rather than make a check wait.
func (h *hotKeys) observe(now int64, ck *decide.Check) {
	if !h.mu.TryLock() {
		return
	}
	defer h.mu.Unlock()
	if now-h.decayedAt > int64(time.Second) {
		h.decay(now)
	}
	ck.Sample(func(limit string, who decide.Who, refused bool) {
		h.all.add(limit, who)
		if refused {
			h.refused.add(limit, who)
		}
	})
}

func (h *hotKeys) decay(now int64) {
	factor := math.Exp(-float64(max(0, now-h.decayedAt)) / float64(hotKeyMemory))
	h.decayedAt = max(h.decayedAt, now)
	for _, t := range [...]*tally{&h.all, &h.refused} {
		for i := range t.entries {
			t.entries[i].weight *= factor
			t.entries[i].inherited *= factor
		}
	}
}

func (t *tally) add(limit string, who decide.Who) {
	lightest := 0
	for i := range t.entries {
		e := &t.entries[i]
		if e.who.Subject == who.Subject && e.limit == limit {
			e.weight++
			return
		}
		if e.weight < t.entries[lightest].weight {
			lightest = i
		}
	}
	who.Name = strings.Clone(who.Name) // it may be part of a request's buffer
	if len(t.entries) < tallySize {
		t.entries = append(t.entries, tallied{limit: limit, who: who, weight: 1})
		return
	}
	floor := t.entries[lightest].weight
	t.entries[lightest] = tallied{limit: limit, who: who, weight: floor + 1, inherited: floor}
}

// top returns the heaviest keys of both tallies.
func (h *hotKeys) top(now int64, d *decide.Decider) (all, refused []HotKey) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.decay(now)
	// A young node has gathered samples for less than its memory.
	seconds := hotKeyMemory.Seconds() * -math.Expm1(-float64(now)/float64(hotKeyMemory))
	return h.all.top(d, seconds), h.refused.top(d, seconds)
}

func (t *tally) top(d *decide.Decider, seconds float64) []HotKey {
	keys := []HotKey{}
	for _, e := range t.entries {
		// One sample says nothing of a key: some check had to be picked.
		if own := e.weight - e.inherited; own > 1.001 {
			keys = append(keys, HotKey{Limit: e.limit, Subject: d.Describe(e.who), PerSecond: own * sampleEvery / seconds})
		}
	}
	slices.SortStableFunc(keys, func(a, b HotKey) int { return cmp.Compare(b.PerSecond, a.PerSecond) })
	return keys[:min(len(keys), hotKeysShown)]
}
