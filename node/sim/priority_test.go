package sim

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// throttleCluster starts a cluster from a policy's text.
func throttleCluster(t *testing.T, nodes int, seed uint64, text string, args ...any) *Cluster {
	t.Helper()
	p, err := policy.Parse(fmt.Appendf(nil, text, args...))
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(Config{Nodes: nodes, Seed: seed, Policy: p})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// crowd is clients of one plan who send at random times, to random nodes.
type crowd struct {
	plan    string
	clients int
	load    float64 // as a part of the limit

	sent, passed, shed float64
}

func (c *crowd) passRate() float64 { return c.passed / c.sent }

// site is a global limit of siteLimit a window. For concurrency it is a tenth as
// many slots, each held for a tenth of the window on average.
type site struct {
	algorithm string
	window    time.Duration
	windows   int
}

const siteLimit = 1000

func (s site) String() string { return fmt.Sprint(s.algorithm, "/", s.window) }

// run returns how much of the limit was used.
func (s site) run(t *testing.T, seed uint64, crowds ...*crowd) (used float64) {
	t.Helper()
	terms := fmt.Sprintf("rate: %d/%v, algorithm: %s", siteLimit, s.window, s.algorithm)
	switch s.algorithm {
	case "concurrency":
		terms = fmt.Sprint("concurrency: ", siteLimit/10)
	case "leaky-bucket":
		terms += ", queue: 250"
	}
	c := throttleCluster(t, 20, seed, `
priorities: [{plan: free, priority: low}, {plan: gold, priority: high}, {plan: vital, priority: critical}]
limits: [{name: site, by: global, %s}]`, terms)
	r, span := rand.New(rand.NewPCG(seed, 1)), s.window*time.Duration(s.windows)
	for i, cr := range crowds {
		gap := func() time.Duration { return time.Duration(r.ExpFloat64() * float64(s.window) / (cr.load * siteLimit)) }
		for at := gap(); at < span; at += gap() {
			req := node.Request{Plan: cr.plan, Client: strconv.Itoa(i*1000 + r.IntN(cr.clients))}
			c.After(at, func() {
				cr.sent++
				if err := c.Check(r.IntN(c.Nodes()), req, func(o Outcome) {
					if o.Allowed {
						cr.passed++
						used++
						c.After(time.Duration((0.5+r.Float64())*float64(s.window)/10), o.Finish)
					} else if o.Reason == node.ReasonShed {
						cr.shed++
					}
				}); err != nil {
					t.Fatal(err)
				}
			})
		}
	}
	c.Run(span + time.Second)
	return used / float64(siteLimit*s.windows)
}

// protects checks that critical requests pass at three times the limit, and that
// the rest are shed only as far as need be.
func (s site) protects(t *testing.T, seed uint64, load float64, clients int) {
	t.Helper()
	vital, free := &crowd{plan: "vital", clients: clients, load: load}, &crowd{plan: "free", clients: 100, load: 3 - load}
	used, least := s.run(t, seed, vital, free), 0.8
	if s.algorithm == "concurrency" {
		least = 0.65 // slots are kept for the ups and downs of the critical class
	}
	t.Logf("%v, seed %d, %d critical clients at %.0f%%: %.2f%% pass, %.0f%% of the limit used",
		s, seed, clients, 100*load, 100*vital.passRate(), 100*used)
	if vital.passRate() < 0.99 || used < least || free.passed+free.shed != free.sent {
		t.Errorf("want 99%% to pass, %.0f%% used, and every other request passed or shed: %+v", 100*least, *free)
	}
}

// isFair checks the light clients of a class in which one client sends nine tenths
// of three times the limit. In the order of arrival, a third of theirs would pass.
func (s site) isFair(t *testing.T, seed uint64, plan string) {
	t.Helper()
	heavy, light := &crowd{plan: plan, clients: 1, load: 2.7}, &crowd{plan: plan, clients: 30, load: 0.3}
	used := s.run(t, seed, heavy, light)
	t.Logf("%v, %s: %.1f%% of the light clients' requests pass, %.0f%% of the limit used", s, plan, 100*light.passRate(), 100*used)
	if light.passRate() < 2.0/3 || used < 0.75 {
		t.Error("want two thirds to pass, and 75% used")
	}
}

func TestCriticalRequestsPassAtThreeTimesTheLimit(t *testing.T) {
	t.Parallel()
	site{"sliding-window", 10 * time.Second, 1}.protects(t, 1, 0.9, 50)
	site{"token-bucket", 10 * time.Second, 1}.protects(t, 2, 0.6, 1)
}

func TestAHeavyClientLeavesRoomForItsClass(t *testing.T) {
	t.Parallel()
	site{"fixed-window", 10 * time.Second, 1}.isFair(t, 1, "free")
}
