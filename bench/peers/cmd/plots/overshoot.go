package main

import (
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/peers/chart"
)

// plotOvershoot draws what each flood gets, against the round trip between nodes.
func plotOvershoot(path string) error {
	const ms = time.Millisecond
	trips := []time.Duration{ms / 2, ms, 2 * ms, 5 * ms, 10 * ms, 20 * ms, 50 * ms, 100 * ms}
	c := chart.Lines{
		Title:  fmt.Sprintf("One key flooded: limit %d, %d simulated nodes, worst of 10 runs", floodLimit, floodNodes),
		XLabel: "round trip, ms", YLabel: "requests admitted",
	}
	for _, trip := range trips {
		c.X = append(c.X, trip.Seconds()*1000)
	}
	for _, flood := range floods() {
		line := chart.Line{Name: flood.name}
		for _, trip := range trips {
			admitted, err := flood.mostAdmitted(trip)
			if err != nil {
				return err
			}
			line.Y = append(line.Y, float64(admitted))
		}
		fmt.Printf("%s: admitted %v at %v ms\n", flood.name, line.Y, c.X)
		c.Lines = append(c.Lines, line)
	}
	return c.Save(path)
}
