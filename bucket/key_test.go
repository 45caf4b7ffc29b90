package bucket

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

const (
	second = int64(time.Second)
	minute = int64(time.Minute)
	hour   = int64(time.Hour)
	epoch  = 20_000 * int64(Day)

	self = crdt.FirstReplica
	peer = self + 1
)

var (
	windows = []Algorithm{SlidingWindow, SlidingLog, FixedWindow}
	rates   = []Algorithm{SlidingWindow, SlidingLog, FixedWindow, TokenBucket, LeakyBucket}
)

// key drives one state as a node would.
type key struct {
	*Meter
	state State
}

func must(t *testing.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	if got != want {
		t.Helper()
		t.Fatalf("%s = %+v, want %+v", what, got, want)
	}
}

func perMinute(a Algorithm, amount int64) Rule {
	return Rule{Algorithm: a, Amount: amount, Window: time.Minute}
}

func newKey(t *testing.T, r Rule) *key {
	m, err := NewMeter(r)
	must(t, err)
	return &key{Meter: m}
}

// each runs a test for every algorithm, with a seeded source.
func each(t *testing.T, algorithms []Algorithm, test func(*testing.T, Algorithm, *rand.Rand)) {
	for _, a := range algorithms {
		t.Run(a.String(), func(t *testing.T) { test(t, a, rand.New(rand.NewPCG(1, uint64(a)))) })
	}
}

func (k *key) used(now int64) int64 { return k.Read(&k.state, now).Used }

func (k *key) ask(now, cost int64) Verdict {
	r := k.Read(&k.state, now)
	return k.Decide(&k.state, &r, Demand{Cost: cost})
}

func (k *key) take(now, cost int64) Verdict {
	r := k.Read(&k.state, now)
	v := k.Decide(&k.state, &r, Demand{Cost: cost})
	if v.Allowed {
		k.Charge(&k.state, &r, self, cost)
	}
	return v
}

// flood takes single units until one is refused.
func (k *key) flood(now int64) (admitted int64) {
	for k.take(now, 1).Allowed {
		admitted++
	}
	return admitted
}

// force counts what a peer admitted, whatever the limit says.
func (k *key) force(now, n int64) { k.Add(&k.state, now, k.Slice(now), peer, n) }

func (k *key) cells() []crdt.Cell { return k.state.counts.Cells(nil, 0) }

func (k *key) clone() *key {
	c := &key{Meter: k.Meter}
	for _, cell := range k.cells() {
		c.state.counts.Merge(cell)
	}
	if k.state.past != nil {
		c.state.past = new(*k.state.past)
	}
	return c
}
