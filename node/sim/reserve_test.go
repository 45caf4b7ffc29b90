package sim

import (
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// drainReserves uses up keys with one request each, which earns none of them a recall.
func drainReserves(c *Cluster, limit int64, gap time.Duration) {
	for i := range 10 * c.Nodes() {
		newWitness(c, "made up "+strconv.Itoa(i)).send(i%c.Nodes(), limit)
		c.Run(gap)
	}
}

func TestGuaranteeAfterCostlyKeys(t *testing.T) {
	t.Parallel()
	const limit = 100
	spendShares := func(w *witness, costs ...int64) {
		for i := 1; i < 20; i++ {
			for _, cost := range costs {
				w.send(i, cost)
			}
		}
	}
	for name, attack := range map[string]func(*Cluster, *witness){
		"the shares after the limit": func(c *Cluster, w *witness) {
			drainReserves(c, limit, time.Millisecond)
			w.send(0, limit)
			c.Run(10 * time.Millisecond)
			spendShares(w, 1, 1)
		},
		"the shares before the other keys": func(c *Cluster, w *witness) {
			spendShares(w, 2)
			drainReserves(c, limit, 20*time.Microsecond)
			w.send(0, limit-2) // the home knows of its own share
		},
		"all at once": func(c *Cluster, w *witness) {
			drainReserves(c, limit, 0)
			w.send(0, limit-2)
			c.Run(200 * time.Microsecond)
			spendShares(w, 2)
		},
	} {
		for _, s := range []setting{nearLinks, realZones} {
			got, bound := noSpread(), int64(limit+19)
			if s == realZones && name == "all at once" {
				bound = limit + 2*19
			}
			for seed := range max(3, measuredSeeds()) {
				c, _ := s.start(t, seed, policy.Limit{Rate: policy.PerMinute(limit)})
				c.Run(3 * time.Second) // in a new cluster every key has just moved, and is recalled for that
				w := newWitness(c, "key")
				attack(c, w)
				c.Run(10 * time.Millisecond)
				got.add(w.total)
			}
			if t.Logf("%s, %s: %v admitted", s.name, name, got); got.most > bound {
				t.Errorf("want at most %d", bound)
			}
		}
	}
}

func TestNarrowedSharesComeBack(t *testing.T) {
	t.Parallel()
	c, r := nearLinks.start(t, 1, policy.Limit{Rate: policy.PerMinute(100)})
	pairsWait := func(prefix string) bool {
		for i := range c.Nodes() {
			w := newWitness(c, prefix+strconv.Itoa(i))
			w.send(i, 1)
			w.send(i, 1)
			if c.Run(5 * time.Millisecond); w.longest > 0 {
				return true
			}
		}
		return false
	}
	if pairsWait("before") {
		t.Error("a second request waited on a quiet cluster")
	}
	drainReserves(c, 100, time.Millisecond)
	if !pairsWait("during") {
		t.Error("no second request waited once the reserves had run out")
	}
	refused := pageLoads(t, c, r, time.Second)
	c.Run(4 * time.Second)
	if waited := pairsWait("after"); waited || *refused > 0 {
		t.Errorf("after a second of page loads, a second request waited: %t; %d were refused", waited, *refused)
	}
}
