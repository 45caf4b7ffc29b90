package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// A flood is so many checks of one key, under a limit of floodLimit a minute.
const (
	floodLimit  = 100
	floodChecks = 4000
	floodNodes  = 20
	floodSeeds  = 10
)

// flood sends checks of one key to random nodes.
type flood struct {
	name string
	hold time.Duration
	gap  time.Duration // between two checks
}

// floods returns those that the plots compare. Plain gossip is -max-hold 0: no check waits.
func floods() []flood {
	return []flood{
		{name: "default, all at once"},
		{name: "default, 50,000/s", gap: time.Second / 50_000},
		{name: "plain gossip, all at once", hold: node.NoHold},
		{name: "plain gossip, 50,000/s", hold: node.NoHold, gap: time.Second / 50_000},
		{name: "plain gossip, 1,000/s", hold: node.NoHold, gap: time.Second / 1000},
	}
}

// mostAdmitted returns the most that the flood gets in ten runs, at one round trip.
func (f flood) mostAdmitted(trip time.Duration) (most int, err error) {
	for seed := range uint64(floodSeeds) {
		admitted, err := f.run(sim.Config{
			Nodes: floodNodes, Seed: seed, MaxHold: f.hold, Network: sim.Network{Delay: trip / 2},
			Policy: &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerMinute(floodLimit)}}},
		})
		if err != nil {
			return 0, err
		}
		most = max(most, admitted)
	}
	return most, nil
}

func (f flood) run(cfg sim.Config) (admitted int, err error) {
	c, err := sim.New(cfg)
	if err != nil {
		return 0, err
	}
	c.Run(time.Second) // round trips are measured at each sync
	r := rand.New(rand.NewPCG(cfg.Seed, 1))
	decided := 0
	count := func(o sim.Outcome) {
		decided++
		if o.Allowed {
			admitted++
		}
	}
	for range floodChecks {
		if err := c.Check(r.IntN(cfg.Nodes), node.Request{Key: "flood"}, count); err != nil {
			return 0, err
		}
		c.Run(f.gap)
	}
	c.Run(time.Second)
	if decided != floodChecks {
		return 0, fmt.Errorf("%s: %d of %d checks were decided", f.name, decided, floodChecks)
	}
	return admitted, nil
}
