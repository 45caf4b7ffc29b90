package main

import (
	"fmt"

	"github.com/gossiplimit/gossiplimit/bench/peers/chart"
	"github.com/gossiplimit/gossiplimit/bench/peers/shared"
)

func plotLatency(r *results, l shared.Load, path string) error {
	c := chart.Lines{
		Title:  fmt.Sprintf("Time of a check: %d instances on loopback, %s/s", shared.Nodes, count(l.Rate, "check")),
		XLabel: "percentile", YLabel: "µs from call to return",
		X: []float64{1, 10, 100}, XNames: []string{"p50", "p99", "p99.9"},
	}
	for _, column := range r.find("speed").columns {
		line := chart.Line{Name: column}
		for _, percentile := range c.XNames {
			line.Y = append(line.Y, r.median("speed", "call "+percentile+" µs", column))
		}
		c.Lines = append(c.Lines, line)
	}
	return c.Save(path)
}
