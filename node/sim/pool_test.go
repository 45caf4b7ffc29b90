package sim

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

// Each worker sends its next request, to any node, at the instant that the last ends.
func TestAsManyWorkersAsSlotsAreNeverRefused(t *testing.T) {
	t.Parallel()
	for _, s := range []setting{nearLinks, realZones} {
		for _, slots := range []int{1, 4, 32} {
			c := throttleCluster(t, 9, 1, "limits: [{name: slots, concurrency: %d}]", slots)
			c.SetNetwork(s.network)
			c.Run(5 * time.Second)
			r, sent, refused := rand.New(rand.NewPCG(1, 2)), 0, 0
			var work func(client string)
			work = func(client string) {
				sent++
				if err := c.Check(r.IntN(c.Nodes()), node.Request{Client: client}, func(o Outcome) {
					if !o.Allowed {
						refused++
					}
					c.After(time.Duration(r.Int64N(int64(10*time.Millisecond))), func() { o.Finish(); work(client) })
				}); err != nil {
					t.Fatal(err)
				}
			}
			for worker := range 32 {
				work(strconv.Itoa(worker / slots))
			}
			c.Run(sized(time.Second/2, 20*time.Second))
			if refused > 0 {
				t.Errorf("%s, %d slots: %d of %d were refused", s.name, slots, refused, sent)
			}
		}
	}
}
