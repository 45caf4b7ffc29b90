package main

import (
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/accuracy"
	"github.com/gossiplimit/gossiplimit/bench/peers/chart"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

const floodNodes = 20

func plotOvershoot(path string) error {
	const ms = time.Millisecond
	intervals := []time.Duration{10 * ms, 20 * ms, 50 * ms, 100 * ms, 200 * ms, 500 * ms, 1000 * ms, 2000 * ms}
	return plotFloods(path, "sync interval, ms", intervals, func(interval time.Duration) sim.Config {
		return sim.Config{Nodes: floodNodes, SyncInterval: interval}
	})
}

func plotRoundTrips(path string) error {
	return plotFloods(path, "round trip, ms", accuracy.RoundTrips(), func(trip time.Duration) sim.Config {
		return sim.Config{Nodes: floodNodes, Network: sim.Network{Delay: trip / 2}}
	})
}

// plotFloods draws what each flood gets, on the cluster that each of some times gives.
func plotFloods(path, label string, times []time.Duration, cluster func(time.Duration) sim.Config) error {
	c := chart.Lines{
		Title:  fmt.Sprintf("One key flooded: limit %d, %d simulated nodes, worst of 10 runs", accuracy.FloodLimit, floodNodes),
		XLabel: label, YLabel: "requests admitted",
	}
	for _, d := range times {
		c.X = append(c.X, d.Seconds()*1000)
	}
	for _, flood := range accuracy.Floods() {
		line := chart.Line{Name: flood.Name}
		for _, d := range times {
			admitted, err := flood.Admitted(cluster(d))
			if err != nil {
				return err
			}
			line.Y = append(line.Y, float64(admitted))
		}
		fmt.Printf("%s: admitted %v at %v (%s)\n", flood.Name, line.Y, c.X, label)
		c.Lines = append(c.Lines, line)
	}
	return c.Save(path)
}
