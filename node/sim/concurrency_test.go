package sim

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

// slotsAtOnce sends requests to all nodes in turn, at one instant, and returns those admitted.
func slotsAtOnce(t *testing.T, c *Cluster, requests int, req node.Request) (admitted []Outcome) {
	t.Helper()
	for i := range requests {
		if err := c.Check(i%c.Nodes(), req, func(o Outcome) {
			if o.Allowed {
				admitted = append(admitted, o)
			}
		}); err != nil {
			t.Fatal(err)
		}
	}
	c.Run(time.Second)
	return admitted
}

func slotsWantUsed(t *testing.T, c *Cluster, limit string, want int64) {
	t.Helper()
	for i := range c.Nodes() {
		if used, err := c.Usage(i, limit, node.Request{}); c.Running(i) && (err != nil || used != want) {
			t.Fatalf("node %d counts %d of %s, want %d (%v)", i, used, limit, want, err)
		}
	}
}

func TestAFewSlotsAreExact(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{5, 20} {
		for _, strict := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d nodes, strict %v", nodes, strict), func(t *testing.T) {
				c := throttleCluster(t, nodes, 1, "limits: [{name: slots, by: global, concurrency: 8, strict: %v}]", strict)
				burst := slotsAtOnce(t, c, 100, node.Request{})
				if len(burst) != 8 {
					t.Errorf("%d of 100 at once got a slot, want 8", len(burst))
				}
				for _, o := range burst {
					o.Finish()
				}

				r, held, most, served := rand.New(rand.NewPCG(1, 2)), 0, 0, 0
				for range 200 {
					c.After(time.Duration(r.Int64N(int64(2*time.Second))), func() {
						if err := c.Check(r.IntN(nodes), node.Request{}, func(o Outcome) {
							if o.Allowed {
								held, most, served = held+1, max(most, held+1), served+1
								c.After(200*time.Millisecond, func() { held--; o.Finish() })
							}
						}); err != nil {
							t.Fatal(err)
						}
					})
				}
				c.Run(4 * time.Second)
				t.Logf("%d of 100 at once; then at most %d in flight, %d served", len(burst), most, served)
				if most > 8 || served < 60 {
					t.Error("want at most 8 in flight, and 60 served of the 80 that there is time for")
				}
				slotsWantUsed(t, c, "slots", 0)
			})
		}
	}
}

func TestOneSlotServesRequestsInSequence(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{5, 20} {
		for _, strict := range []bool{false, true} {
			c := throttleCluster(t, nodes, 1, "limits: [{name: slots, concurrency: 1, strict: %v}]", strict)
			served := 0
			var send func()
			send = func() {
				if err := c.Check(served%nodes, node.Request{Client: "alice"}, func(o Outcome) {
					if !o.Allowed {
						return
					}
					c.After(10*time.Millisecond, func() {
						if o.Finish(); served < 99 {
							c.After(0, send)
						}
						served++
					})
				}); err != nil {
					t.Fatal(err)
				}
			}
			send()
			if c.Run(4 * time.Second); served != 100 {
				t.Errorf("%d nodes, strict %v: request %d of 100 was refused", nodes, strict, served+1)
			}
		}
	}
}

func TestSlotsOutliveTheLeaseButNotTheirNode(t *testing.T) {
	t.Parallel()
	c := throttleCluster(t, 5, 1, "limits: [{name: slots, by: global, concurrency: 5, strict: true}]")
	slotsAtOnce(t, c, 5, node.Request{})
	c.Run(15 * time.Second)
	slotsWantUsed(t, c, "slots", 5)
	c.Crash(2)
	c.Run(6 * time.Second)
	slotsWantUsed(t, c, "slots", 4)
}

func TestSlotsReservedAcrossNodes(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{5, 20} {
		c := throttleCluster(t, nodes, 1, `
limits: [{name: slots, by: global, concurrency: 8, strict: true, reserved: [{plan: pro, slots: 2}, {match: {path: /pay}, slots: 1}]}]`)
		for range 2 { // the second time shows that every counter was freed
			var all []Outcome
			for _, step := range []struct {
				req  node.Request
				want int
			}{{node.Request{Path: "/"}, 5}, {node.Request{Path: "/pay"}, 1}, {node.Request{Path: "/", Plan: "pro"}, 2}} {
				got := slotsAtOnce(t, c, 20, step.req)
				if all = append(all, got...); len(got) != step.want {
					t.Errorf("%d nodes: %d slots for plan %q on %s, want %d", nodes, len(got), step.req.Plan, step.req.Path, step.want)
				}
			}
			for _, o := range all {
				o.Finish()
			}
			c.Run(time.Second)
		}
	}
}

func TestSlotsAndRatesAreChargedAllOrNoneAcrossAHold(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ slots, rate int }{{3, 7}, {7, 3}} {
		c := throttleCluster(t, 20, 1, `
limits:
  - {name: slots, by: global, concurrency: %d, strict: true}
  - {name: narrow, by: global, rate: %d/hour, strict: true}
  - {name: wide, by: global, rate: 1000/hour}`, tc.slots, tc.rate)
		admitted := slotsAtOnce(t, c, 100, node.Request{})
		if len(admitted) != 3 || !admitted[0].Held {
			t.Fatalf("admitted %+v, want 3 that were held", admitted)
		}
		for _, limit := range []string{"slots", "narrow", "wide"} {
			slotsWantUsed(t, c, limit, 3)
		}
	}
}
