package main

import (
	"fmt"

	"github.com/gossiplimit/gossiplimit/bench/accuracy"
	"github.com/gossiplimit/gossiplimit/bench/peers/chart"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

const floodNodes = 20

// plotOvershoot draws what each flood gets, against the round trip between nodes.
func plotOvershoot(path string) error {
	trips := accuracy.RoundTrips()
	c := chart.Lines{
		Title:  fmt.Sprintf("One key flooded: limit %d, %d simulated nodes, worst of 10 runs", accuracy.FloodLimit, floodNodes),
		XLabel: "round trip, ms", YLabel: "requests admitted",
	}
	for _, trip := range trips {
		c.X = append(c.X, trip.Seconds()*1000)
	}
	for _, flood := range accuracy.Floods() {
		line := chart.Line{Name: flood.Name}
		for _, trip := range trips {
			admitted, err := flood.Admitted(sim.Config{Nodes: floodNodes, Network: sim.Network{Delay: trip / 2}})
			if err != nil {
				return err
			}
			line.Y = append(line.Y, float64(admitted))
		}
		fmt.Printf("%s: admitted %v at %v ms\n", flood.Name, line.Y, c.X)
		c.Lines = append(c.Lines, line)
	}
	return c.Save(path)
}
