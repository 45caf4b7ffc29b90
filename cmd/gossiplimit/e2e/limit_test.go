//go:build e2e && unix

package e2e

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func wantBetween(t *testing.T, what string, got, least, most int) {
	t.Helper()
	t.Logf("%s: %d", what, got)
	if got < least || got > most {
		t.Errorf("%s: want %d to %d", what, least, most)
	}
}

// flood sends 900 requests at once, and logs what tells a starved machine from a
// wrong decision: the bound holds only while answers come within the hold.
func flood(t *testing.T, nodes []*process, least, most int) {
	t.Helper()
	total := func(name string) (sum int) {
		for _, p := range nodes {
			sum += p.metric(name)
		}
		return sum
	}
	holds, late, began := total("holds_total"), total("hold_deadlines_total"), time.Now()
	wantBetween(t, "passed of 900 at once", burst(t, nodes, "api", "at-once", 900), least, most)
	took := since(began)
	t.Logf("it took %v; %d checks waited, and %d of them did not hear their home in time",
		took, total("holds_total")-holds, total("hold_deadlines_total")-late)
}

func TestTwentyNodesWithDefaultFlags(t *testing.T) {
	nodes := newCluster(t, ratePolicy).start(20)

	var first, second atomic.Int64
	var wg sync.WaitGroup
	pace := time.NewTicker(time.Second / 40)
	defer pace.Stop()
	for i := range 400 {
		<-pace.C
		wg.Go(func() { first.Add(int64(nodes[i%20].spend("api", "flood", 1))) })
		if i%4 == 0 {
			wg.Go(func() { second.Add(int64(nodes[i/4%20].spend("api", "second", 1))) })
		}
	}
	wg.Wait()
	wantBetween(t, "passed of 400 at 40 a second", int(first.Load()), 100, 119)
	wantBetween(t, "passed of a second client's 100 meanwhile", int(second.Load()), 100, 100)

	// Twenty processes on a few cores answer too slowly for the default hold, so
	// only the flood has a bound here.
	flood(t, nodes, 1, 220)
	for _, size := range []int{1, 3, 20} {
		t.Logf("passed of 100 at once on %d nodes: %d", size, burst(t, nodes[:size], "api", fmt.Sprint("honest", size), 100))
	}
	t.Logf("passed of 300 at once on 1 node: %d", burst(t, nodes[:1], "api", "one-node", 300))
}

func TestTwentyNodesWithALongerHold(t *testing.T) {
	nodes := newCluster(t, ratePolicy, "-max-hold", "100ms").start(20)
	flood(t, nodes, 90, 119)
	for _, size := range []int{1, 3, 20} {
		passed := burst(t, nodes[:size], "api", fmt.Sprint("honest", size), 100)
		wantBetween(t, fmt.Sprintf("passed of 100 at once on %d nodes", size), passed, 100, 100)
	}
}
