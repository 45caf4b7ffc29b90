package sim

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Half of the checks come from a hundred flooders, who reach their limit together
// in the third second.
func TestGuaranteeCrowd(t *testing.T) {
	const flooders = 100
	clients, perSecond := sized(1000, 10_000), sized(2000.0, 50_000.0)
	limit := sized[int64](25, 600)
	keys := make([]string, clients)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	worst, got := 0.0, noSpread()
	for seed := range measuredSeeds() {
		c, r := nearLinks.start(t, seed, policy.Limit{Rate: policy.PerMinute(limit)})
		var checks, held, refused int
		var admitted [flooders]int64
		arrivals(c, r, perSecond, sized[time.Duration](3, 4)*time.Second, func() {
			client := r.IntN(flooders)
			if r.IntN(2) == 0 {
				client = flooders + r.IntN(clients-flooders)
			}
			checkKey(t, c, r, keys[client], func(o Outcome) {
				switch {
				case client < flooders && o.Allowed:
					admitted[client]++
				case client >= flooders:
					if checks++; o.Held {
						held++
					}
					if !o.Allowed {
						refused++
					}
				}
			})
		})
		c.Run(time.Second)
		for _, n := range admitted {
			got.add(n)
		}
		if worst = max(worst, float64(held)/float64(checks)); refused > 0 {
			t.Errorf("seed %d: %d honest checks were refused", seed, refused)
		}
	}
	t.Logf("%v checks/s: at worst %.3f%% of honest checks waited; flooders got %v of %d", perSecond, 100*worst, got, limit)
	if got.most > limit+max(limit/10, 19) || *fullFlag && worst >= 0.01 {
		t.Error("want flooders within the bound, and under 1% of honest checks waiting")
	}
}

func checkKey(t *testing.T, c *Cluster, r *rand.Rand, key string, done func(Outcome)) {
	if err := c.Check(r.IntN(c.Nodes()), node.Request{Limits: []string{"limit"}, Key: key}, done); err != nil {
		t.Fatal(err)
	}
}
