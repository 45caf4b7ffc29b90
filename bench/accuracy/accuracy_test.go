package accuracy

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

// shortCut keeps each client's habits, but has fewer clients, and less time for the busiest.
func shortCut(w Workload) Workload {
	w.groups = slices.Clone(w.groups)
	for i := range w.groups {
		w.groups[i].clients = max(1, w.groups[i].clients/100)
	}
	if w.groups[len(w.groups)-1].clumps >= 1000 {
		w.length = 1200 * ms
	}
	return w
}

func named(name string) Network {
	return Networks()[slices.IndexFunc(Networks(), func(n Network) bool { return n.Name == name })]
}

func TestNoWorkloadFallsShortAcrossZones(t *testing.T) {
	t.Parallel()
	for _, w := range Workloads() {
		trial := Trial{Nodes: 20, Seed: 1, Network: named("zones")}
		if s, err := trial.Run(shortCut(w)); err != nil || len(s.Misses) > 0 {
			t.Errorf("%v\n%s\n%v", err, Heading, s)
		}
	}
}

func TestAClusterThatNeverWaitsFallsShort(t *testing.T) {
	t.Parallel()
	s, err := Trial{Nodes: 20, Seed: 1, MaxHold: node.NoHold}.Run(shortCut(Workloads()[1]))
	if err != nil || !slices.Contains(s.Misses, "peak") {
		t.Errorf("%v\n%s\n%v", err, Heading, s)
	}
}

// A request that was lost at a frozen node would flatter every figure.
func TestEveryRequestIsDecidedOnEveryNetwork(t *testing.T) {
	t.Parallel()
	w := shortCut(Workloads()[0])
	w.length = 3 * time.Second
	all, clients := w.arrivals(dice{rand.New(rand.NewPCG(1, 0))}, 5)
	for _, network := range Networks() {
		r, err := Trial{Nodes: 5, Seed: 1, Network: network}.play(w, all, clients)
		if err != nil {
			t.Fatal(err)
		}
		decided := 0
		for _, c := range r.clients {
			decided += c.refused + len(c.admitted)
		}
		// A check that waits on a node may die with it.
		if decided != len(all) && !network.crash {
			t.Errorf("%s: %d of %d requests were decided", network.Name, decided, len(all))
		}
	}
}
