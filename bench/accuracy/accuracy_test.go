package accuracy

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

var (
	nodes   = flag.Int("nodes", 0, "run TestFullSize, on a cluster of this size")
	seed    = flag.Uint64("seed", 1, "for the requests and the network of TestFullSize")
	maxHold = flag.Duration("max-hold", 0, "a hard cap on each wait in TestFullSize (default auto)")
)

// TestFullSize scores every workload on every network. To choose some, give -run FullSize/NETWORK/WORKLOAD.
func TestFullSize(t *testing.T) {
	if *nodes == 0 {
		t.Skip("it takes minutes: run make accuracy, or give -nodes")
	}
	for _, network := range Networks() {
		t.Run(network.Name, func(t *testing.T) {
			trial := Trial{Nodes: *nodes, Network: network, Seed: *seed, MaxHold: *maxHold}
			fmt.Printf("%s, %d nodes, seed %d\n%s\n", network.Name, trial.Nodes, trial.Seed, Heading)
			for _, w := range Workloads() {
				t.Run(w.Name, func(t *testing.T) {
					s, err := trial.Run(w)
					if err != nil {
						t.Fatal(err)
					}
					fmt.Println(s)
					if len(s.Misses) > 0 {
						t.Errorf("short: %v", s.Misses)
					}
				})
			}
		})
	}
}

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
