package sim

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// pageLoads sends a thousand honest page loads a second, of 8 requests each, beside
// whatever the test does. It returns how many of them have been refused so far.
func pageLoads(t *testing.T, c *Cluster, r *rand.Rand, span time.Duration) (refused *int) {
	refused = new(int)
	for at := time.Duration(0); at < span; at += time.Millisecond {
		req, to := node.Request{Limits: []string{"limit"}, Key: "page " + at.String()}, r.IntN(c.Nodes()-1)
		for range 8 {
			c.After(at+time.Duration(r.Int64N(int64(5*time.Millisecond))), func() {
				if err := c.Check(to, req, func(o Outcome) {
					if !o.Allowed {
						*refused++
					}
				}); err != nil {
					t.Error(err)
				}
			})
		}
	}
	return refused
}

// A client that knows the mechanism spends every node's share, and bursts on one node, all
// within a millisecond. The burst may be one large cost, and may come first.
func TestGuaranteeTimedClient(t *testing.T) {
	t.Parallel()
	const keys = 12
	for _, s := range []setting{nearLinks, realZones, slowLinks} {
		for _, limit := range []int64{100, 300, 10_000}[:sized(2, 3)] {
			got, bound := noSpread(), s.bound(limit)
			for seed := range measuredSeeds() {
				c, r := s.start(t, seed, policy.Limit{Rate: policy.PerMinute(limit)})
				refused := pageLoads(t, c, r, keys*10*time.Millisecond)
				for key := range keys {
					w, burstAt := newWitness(c, strconv.Itoa(key)), time.Duration(key%3)*time.Millisecond/2
					for i := 1; i < c.Nodes(); i++ {
						for range max(2, limit/190) {
							c.After(time.Duration(r.Int64N(int64(time.Millisecond))), func() { w.send(i, 1) })
						}
					}
					c.After(burstAt, func() {
						if key%2 == 0 {
							w.send(0, limit*3/5)
						}
						for range 2 * limit {
							w.send(0, 1)
						}
					})
					c.Run(10 * time.Millisecond)
					for c.members[0].engine.Admission.Waits().Waiting > 1000 {
						c.Run(time.Millisecond) // the next burst needs all the room that a node has for waiting checks
					}
					c.After(aloneAfter, func() { got.add(w.total) })
				}
				c.Run(aloneAfter)
				if *refused > 0 {
					t.Errorf("%s, seed %d: %d honest requests were refused", s.name, seed, *refused)
				}
			}
			t.Logf("%s, limit %d: %v admitted", s.name, limit, got)
			if !got.within(spread{limit * 95 / 100, bound}) {
				t.Errorf("want %d to %d", limit*95/100, bound)
			}
		}
	}
}

// Strict keys are asked for on every node, a few hundred a second, while one is killed.
func TestGuaranteeStrictAfterAKill(t *testing.T) {
	t.Parallel()
	const keys = 100
	for _, s := range []setting{nearLinks, realZones} {
		for seed := range measuredSeeds() {
			c, r := s.start(t, seed, policy.Limit{Rate: policy.PerMinute(12), Strict: true})
			refusedKeys, admitted, killed := map[int]bool{}, [keys]int{}, c.Now().Add(time.Second/2)
			var last time.Duration
			c.After(time.Second/2, func() { c.Crash(19) })
			arrivals(c, r, 400, 4*time.Second, func() {
				key := r.IntN(keys)
				if err := c.Check(r.IntN(19), node.Request{Limits: []string{"limit"}, Key: strconv.Itoa(key)}, func(o Outcome) {
					if o.Allowed {
						admitted[key]++
					} else if o.Reason == node.ReasonUnconfirmed {
						refusedKeys[key], last = true, c.Now().Sub(killed)
					}
				}); err != nil {
					t.Fatal(err)
				}
			})
			c.Run(time.Second)
			for key, n := range admitted {
				if n > 12 {
					t.Errorf("%s, seed %d: key %d got %d of 12", s.name, seed, key, n)
				}
			}
			// One key in twenty is at home there.
			t.Logf("%s, seed %d: %d of %d keys were refused, for up to %v", s.name, seed, len(refusedKeys), keys, last)
			if len(refusedKeys) > 15 || last > 2*time.Second {
				t.Error("want few keys, for at most 2 s")
			}
		}
	}
}
