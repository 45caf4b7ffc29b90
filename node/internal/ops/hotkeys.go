package ops

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
)

const (
	// A tally never loses a key that has more than one part in tallySize of its samples.
	tallySize = 64
	// A sample's weight falls to 1/e in hotKeyMemory.
	hotKeyMemory = 20 * time.Second
	hotKeysShown = 10
)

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
	who               who
	weight, inherited float64
}

// observe drops the sample rather than make a check wait.
func (h *hotKeys) observe(ck *check.Check) {
	if !h.mu.TryLock() {
		return
	}
	defer h.mu.Unlock()
	if now := ck.Began(); now-h.decayedAt > int64(time.Second) {
		h.decay(now)
	}
	for i := range ck.Parts {
		pt := &ck.Parts[i]
		if pt.Kind == check.KindGlobal || pt.Repeated {
			continue // a global limit tells no client from another
		}
		h.all.add(pt.Limit.Name(), whoOf(&pt.Counter))
		if pt.RefusedAs != api.Allowed {
			h.refused.add(pt.Limit.Name(), whoOf(&pt.Counter))
		}
	}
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

func (t *tally) add(limit string, w who) {
	lightest := 0
	for i := range t.entries {
		e := &t.entries[i]
		if e.who.Subject == w.Subject && e.limit == limit {
			e.weight++
			return
		}
		if e.weight < t.entries[lightest].weight {
			lightest = i
		}
	}
	w.name = strings.Clone(w.name) // it may be part of a request's buffer
	if len(t.entries) < tallySize {
		t.entries = append(t.entries, tallied{limit: limit, who: w, weight: 1})
		return
	}
	floor := t.entries[lightest].weight
	t.entries[lightest] = tallied{limit: limit, who: w, weight: floor + 1, inherited: floor}
}

// top returns the heaviest keys of both tallies.
func (h *hotKeys) top(now int64, rules *check.Rules) (all, refused []api.HotKey) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.decay(now)
	// A young node has gathered samples for less than its memory.
	seconds := hotKeyMemory.Seconds() * -math.Expm1(-float64(now)/float64(hotKeyMemory))
	return h.all.top(rules, seconds), h.refused.top(rules, seconds)
}

func (t *tally) top(rules *check.Rules, seconds float64) []api.HotKey {
	keys := []api.HotKey{}
	for _, e := range t.entries {
		// One sample says nothing of a key: some check had to be picked.
		if own := e.weight - e.inherited; own > 1.001 {
			keys = append(keys, api.HotKey{Limit: e.limit, Subject: e.who.describe(rules), PerSecond: own * check.SampleEvery / seconds})
		}
	}
	slices.SortStableFunc(keys, func(a, b api.HotKey) int { return cmp.Compare(b.PerSecond, a.PerSecond) })
	return keys[:min(len(keys), hotKeysShown)]
}
