package bench

import (
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// ample is a rate that no load reaches.
const ample = 1_000_000

// simulation is a simulated cluster under checks that go round its keys and nodes.
type simulation struct {
	*sim.Cluster
	keys             []string
	checks, admitted int
}

func newSimulation(cfg sim.Config, keys int) (*simulation, error) {
	cfg.Seed = 1
	cfg.Policy = &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerMinute(ample)}}}
	c, err := sim.New(cfg)
	return &simulation{Cluster: c, keys: load.Keys(keys)}, err
}

// load makes so many checks, evenly over a span of time.
func (s *simulation) load(checks int, span time.Duration) error {
	done := func(o sim.Outcome) {
		if o.Allowed {
			s.admitted++
		}
	}
	end := s.Now().Add(span)
	for range checks {
		n, k := load.Spread(s.checks, s.Nodes(), len(s.keys))
		if err := s.Check(n, node.Request{Key: s.keys[k]}, done); err != nil {
			return err
		}
		s.checks++
		s.Run(span / time.Duration(checks))
	}
	if s.Run(end.Sub(s.Now())); s.admitted != s.checks {
		return fmt.Errorf("%d of %d checks were admitted", s.admitted, s.checks)
	}
	return nil
}

// rest lets the nodes drop the batches that they keep for peers that missed them.
func (s *simulation) rest() { s.Run(6 * time.Second) }

// perKey returns the heap for each key of each node.
func (s *simulation) perKey() float64 {
	return load.Heap() / float64(s.Nodes()*len(s.keys))
}

// agree compares the counts of some keys with the checks made. None of those may
// have left the window.
func (s *simulation) agree() error {
	for n := range s.Nodes() {
		for k := n; k < len(s.keys); k += 101 {
			got, err := s.Usage(n, "api", node.Request{Key: s.keys[k]})
			if err != nil {
				return err
			}
			if want := load.Spent(k, len(s.keys), s.checks); got != int64(want) {
				return fmt.Errorf("node %d counts %d for %s, but %d were admitted", n, got, s.keys[k], want)
			}
		}
	}
	return nil
}
