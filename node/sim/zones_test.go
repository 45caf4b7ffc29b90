package sim

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func zonedCluster(t *testing.T, nodes int, noFlag bool) *Cluster {
	t.Helper()
	p, err := policy.Parse([]byte("limits: [{name: api, rate: 600/min}]"))
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(Config{Nodes: nodes, Seed: 1, Network: realZones.network, NoZoneFlag: noFlag, Policy: p})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// At 50,000 checks a second, a check's count is about all that it causes to be sent.
func TestBytesBetweenZones(t *testing.T) {
	t.Parallel()
	const perSecond = 50_000
	c, r := zonedCluster(t, 20, false), rand.New(rand.NewPCG(1, 2))
	load := func(d time.Duration) (checks float64) {
		for range d * perSecond / time.Second {
			req := node.Request{Client: strconv.Itoa(r.IntN(100_000))}
			if err := c.Check(r.IntN(c.Nodes()), req, func(Outcome) {}); err != nil {
				t.Fatal(err)
			}
			c.Run(time.Second / perSecond)
			checks++
		}
		return checks
	}
	load(sized(node.DefaultSyncInterval, 5*time.Second))
	before := c.Stats()
	checks := load(sized(node.DefaultSyncInterval, 10*time.Second))
	after := c.Stats()
	between, all := float64(after.ZoneBytes-before.ZoneBytes)/checks, float64(after.Bytes-before.Bytes)/checks
	t.Logf("a check costs %.1f bytes between zones, of %.1f in all", between, all)
	if between < 2*16 || between > 45 || all > 380 {
		t.Error("want a key for each other zone, and at most 45 bytes between zones and 380 in all")
	}
}

func TestWithoutTheFlagEveryCopyCrosses(t *testing.T) {
	t.Parallel()
	crossed := func(noFlag bool) uint64 {
		c := zonedCluster(t, 9, noFlag)
		before := c.Stats().ZoneBytes
		for client := range 500 {
			if err := c.Check(0, node.Request{Client: strconv.Itoa(client)}, func(Outcome) {}); err != nil {
				t.Fatal(err)
			}
		}
		c.Run(node.DefaultSyncInterval)
		return (c.Stats().ZoneBytes - before) / (500 * 18)
	}
	if with, without := crossed(false), crossed(true); with != 2 || without != 6 {
		t.Errorf("%d copies crossed with the flag and %d without, want 2 and 6", with, without)
	}
}

// Node 1 takes its turn as the relay of node 0 for nodes 4 and 7.
func TestACountOutlivesItsRelay(t *testing.T) {
	t.Parallel()
	const hops = 5 * time.Millisecond
	for name, c := range map[string]struct {
		fault func(*Cluster)
		syncs time.Duration
	}{
		"no fault":                {func(*Cluster) {}, 1},
		"dead":                    {func(c *Cluster) { c.Crash(1) }, 2},
		"paused":                  {func(c *Cluster) { c.Pause(1) }, 2},
		"cut off from the sender": {func(c *Cluster) { c.BreakLink(0, 1) }, 2},
		"cut off from its zone":   {func(c *Cluster) { c.BreakLink(1, 4); c.BreakLink(1, 7) }, 2},
	} {
		cluster := zonedCluster(t, 9, false)
		c.fault(cluster)
		for client := range 40 {
			req := node.Request{Client: strconv.Itoa(client)}
			if err := cluster.Check(0, req, func(Outcome) {}); err != nil {
				t.Fatal(err)
			}
			cluster.After(c.syncs*node.DefaultSyncInterval+hops, func() {
				for number := 2; number < cluster.Nodes(); number++ {
					if used, err := cluster.Usage(number, "api", req); used != 1 {
						t.Errorf("%s: node %d has %d for client %d, %v", name, number, used, client, err)
					}
				}
			})
			cluster.Run(70 * time.Millisecond)
		}
		cluster.Run(time.Second)
	}
}
