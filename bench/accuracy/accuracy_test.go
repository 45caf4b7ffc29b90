package accuracy

import (
	"slices"
	"testing"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/sim"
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

func TestNoWorkloadFallsShortAcrossZones(t *testing.T) {
	t.Parallel()
	for _, w := range Workloads() {
		trial := Trial{Config: sim.Config{Nodes: 20, Seed: 1, Network: Networks()["zones"]}, Kill: w.Name == "public-api"}
		if s, err := trial.Run(shortCut(w)); err != nil || len(s.Misses) > 0 {
			t.Errorf("%v\n%s\n%v", err, Heading, s)
		}
	}
}

func TestAClusterThatNeverWaitsFallsShort(t *testing.T) {
	t.Parallel()
	s, err := Trial{Config: sim.Config{Nodes: 20, Seed: 1, MaxHold: node.NoHold}}.Run(shortCut(Workloads()[1]))
	if err != nil || !slices.Contains(s.Misses, "peak") {
		t.Errorf("%v\n%s\n%v", err, Heading, s)
	}
}
