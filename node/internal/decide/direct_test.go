package decide

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestAllowAgreesWithAPlan(t *testing.T) {
	const text = `
clients: {default_plan: free%s}
limits:
  - {name: client, rate: 5/min, plans: {free: 7/min}}
  - {name: token, by: token, rate: 6/min, algorithm: token-bucket, cost: 2}
  - {name: header, by: "header:X-Key", rate: 4/min, algorithm: sliding-log}
  - {name: none, rate: 0/min}
  - {name: costly, rate: 2/min, cost: 3, algorithm: fixed-window}
  - {name: slots, concurrency: 40}
  - {name: reserved, concurrency: 40, reserved: [{plan: pro, slots: 1}]}
  - {name: ip, by: ip, rate: 3/min}
  - {name: global, by: global, rate: 9/min}
  - {name: overridden, rate: 3/min, overrides: {k1: 9/min}}
  - {name: exempting, rate: 3/min, exempt: {clients: [k1]}}
  - {name: shadow, rate: 3/min, shadow: true}
  - {name: unlimited, rate: unlimited}
  - {name: leaky, rate: 3/min, algorithm: leaky-bucket}
`
	for tokens, wantDirect := range map[string]int{"": 6, ", tokens: {k2: pro}": 5} {
		mixed, planned, direct := newLone(t, text, tokens), newLone(t, text, tokens), map[string]bool{}
		r := rand.New(rand.NewPCG(1, 2))
		for range 5000 {
			name, key := mixed.limits[r.IntN(len(mixed.limits))].name, fmt.Sprint("k", r.IntN(3))
			mixed.now += r.Int64N(int64(200 * time.Millisecond))
			planned.now = mixed.now
			req := Request{Limits: []string{name}, Key: key}
			var got Decision
			// Taking turns shows that both ways reach the same counter.
			if r.IntN(4) > 0 && mixed.Allow(mixed.now, name, key, &got, new(Receipt)) {
				direct[name] = true
			} else {
				got, _ = mixed.ask(req)
			}
			if want, _ := planned.ask(req); got != want {
				t.Fatalf("%s, %s: got %+v, want %+v", name, key, got, want)
			}
		}
		if len(direct) != wantDirect {
			t.Errorf("decided without a plan: %v, want %d limits", direct, wantDirect)
		}
		for i := range mixed.limits {
			for reason := range Reasons {
				if got, want := mixed.Counts(i).Load(reason), planned.Counts(i).Load(reason); got != want {
					t.Errorf("%s counted %d as %v, want %d", mixed.limits[i].name, got, reason, want)
				}
			}
		}
	}
}

func TestDigestsAreRightWhileSlotsAreFoughtOver(t *testing.T) {
	d := newDigests()
	var wg sync.WaitGroup
	for worker := range uint64(4) {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(worker, 0))
			for now := range int64(20_000) {
				key := fmt.Sprint(r.IntN(2 * len(d.slots)))
				sum := policy.DigestToken(key)
				if first, second := d.of(key, now); first != binary.LittleEndian.Uint64(sum[:8]) || second != binary.LittleEndian.Uint64(sum[8:]) {
					t.Errorf("wrong digest for %s", key)
					return
				}
			}
		})
	}
	wg.Wait()
}

func BenchmarkDigest(b *testing.B) {
	const key = "client-12345"
	b.Run("computed", func(b *testing.B) {
		for b.Loop() {
			policy.DigestToken(key)
		}
	})
	b.Run("remembered", func(b *testing.B) {
		d := newDigests()
		for now := int64(0); b.Loop(); now++ {
			d.of(key, now)
		}
	})
}

func BenchmarkOneLimit(b *testing.B) {
	l := newLone(b, "limits: [{name: api, rate: 1000000000000/min}]")
	var dec Decision
	b.Run("planned", func(b *testing.B) {
		req := Request{Limits: []string{"api"}, Key: "alice"}
		for b.Loop() {
			if _, err := l.Begin(b.Context(), l.now, &req, &l.plan); err != nil {
				b.Fatal(err)
			}
			l.plan.End(&dec, nil)
		}
	})
	b.Run("direct", func(b *testing.B) {
		for b.Loop() {
			if l.now++; !l.Allow(l.now, "api", "alice", &dec, nil) {
				b.Fatal("not decided")
			}
		}
	})
}
