package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/peers/chart"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

const (
	floodNodes  = 20
	floodLimit  = 100
	floodChecks = 4000
	seeds       = 10
)

func plotOvershoot(path string) error {
	c := chart.Lines{
		Title:  fmt.Sprintf("One key flooded: limit %d, %d simulated nodes, worst of %d seeds", floodLimit, floodNodes, seeds),
		XLabel: "sync interval, ms", YLabel: "requests admitted",
		X: []float64{10, 20, 50, 100, 200, 500, 1000, 2000},
	}
	hold := chart.Number(node.DefaultMaxHold.Seconds()*1000) + " ms hold"
	for _, f := range []flood{
		{hold + ", all at once", node.DefaultMaxHold, 0},
		{"no hold, all at once", node.NoHold, 0},
		{hold + ", 50,000/s", node.DefaultMaxHold, time.Second / 50_000},
		{"no hold, 50,000/s", node.NoHold, time.Second / 50_000},
		{"no hold, 1,000/s", node.NoHold, time.Second / 1000},
	} {
		line := chart.Line{Name: f.name}
		for _, ms := range c.X {
			worst := 0
			for seed := range uint64(seeds) {
				admitted, err := f.run(time.Duration(ms)*time.Millisecond, seed)
				if err != nil {
					return err
				}
				worst = max(worst, admitted)
			}
			line.Y = append(line.Y, float64(worst))
		}
		fmt.Printf("%s: admitted %v at intervals of %v ms\n", f.name, line.Y, c.X)
		c.Lines = append(c.Lines, line)
	}
	return c.Save(path)
}

// flood sends checks of one key to random nodes, with a gap between them.
type flood struct {
	name      string
	hold, gap time.Duration
}

func (f flood) run(interval time.Duration, seed uint64) (admitted int, err error) {
	c, err := sim.New(sim.Config{
		Nodes: floodNodes, Seed: seed, SyncInterval: interval, MaxHold: f.hold,
		Policy: &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerMinute(floodLimit)}}},
	})
	if err != nil {
		return 0, err
	}
	c.Run(3 * interval) // round trips are measured at each sync
	r, decided := rand.New(rand.NewPCG(seed, 1)), 0
	for range floodChecks {
		err := c.Check(r.IntN(floodNodes), node.Request{Key: "flood"}, func(o sim.Outcome) {
			if decided++; o.Allowed {
				admitted++
			}
		})
		if err != nil {
			return 0, err
		}
		c.Run(f.gap)
	}
	if c.Run(10 * time.Millisecond); decided != floodChecks {
		return 0, fmt.Errorf("%s: %d of %d checks were decided", f.name, decided, floodChecks)
	}
	return admitted, nil
}
