package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/perf/benchfmt"

	"github.com/gossiplimit/gossiplimit/bench/peers/chart"
)

// plotLatency draws the median of the rounds that make bench BENCH='speed gubernator' has left.
func plotLatency(path string) error {
	c := chart.Lines{
		Title:  "Time of a check: 20 instances on loopback, 4,000 checks/s",
		XLabel: "percentile", YLabel: "µs from call to return",
		X: []float64{1, 10, 100}, XNames: []string{"p50", "p99", "p99.9"},
	}
	var limiters []string
	rounds := map[[2]string][]float64{} // by limiter and unit
	results := benchfmt.Files{Paths: []string{"../../bin/bench/speed.txt", "../../bin/bench/gubernator.txt"}}
	for results.Scan() {
		r, ok := results.Result().(*benchfmt.Result)
		if !ok || strings.Contains(r.GetConfig("limiter"), "@") { // a release is not drawn
			continue
		}
		limiter := r.GetConfig("limiter")
		if !slices.Contains(limiters, limiter) {
			limiters = append(limiters, limiter)
		}
		for _, v := range r.Values {
			rounds[[2]string{limiter, v.Unit}] = append(rounds[[2]string{limiter, v.Unit}], v.Value)
		}
	}
	if err := results.Err(); err != nil || len(limiters) == 0 {
		return errors.Join(err, errors.New("run make bench BENCH='speed gubernator' first"))
	}
	for _, limiter := range limiters {
		line := chart.Line{Name: limiter}
		for _, percentile := range c.XNames {
			values := rounds[[2]string{limiter, "call-" + percentile + "-µs"}]
			if len(values) == 0 {
				return fmt.Errorf("%s has no %s", limiter, percentile)
			}
			slices.Sort(values)
			line.Y = append(line.Y, values[len(values)/2])
		}
		c.Lines = append(c.Lines, line)
	}
	return c.Save(path)
}
