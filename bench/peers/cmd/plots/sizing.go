package main

import (
	"fmt"
	"io"

	"github.com/gossiplimit/gossiplimit/bench"
	"github.com/gossiplimit/gossiplimit/bench/peers/chart"
)

const (
	rate = 50_000
	keys = 100_000
	// entries caps the keys of all simulated nodes together, which share one process.
	entries = 2_000_000
)

func sizes() []int { return []int{3, 5, 10, 20, 50, 100, 200} }

// sent is what a node sends each second.
type sent struct{ bytes, packets float64 }

// traffic keeps what has been simulated, by nodes and rate, since the plot and the
// table share their slowest runs.
type traffic map[[2]int]sent

// of uses fewer keys above 20 nodes. That changes no message's size, since a node
// still sees no key twice between two syncs.
func (t traffic) of(nodes, rate int) (s sent, err error) {
	s, known := t[[2]int{nodes, rate}]
	if !known {
		s.bytes, s.packets, err = bench.Traffic{Nodes: nodes, Keys: min(keys, entries/nodes), Rate: rate}.Run()
		t[[2]int{nodes, rate}] = s
	}
	return s, err
}

func (t traffic) plot(path string) error {
	c := chart.Lines{Title: "Sync traffic of one node, simulated, at a 200 ms sync interval", XLabel: "nodes", YLabel: "KB/s sent"}
	for _, nodes := range sizes() {
		c.X = append(c.X, float64(nodes))
	}
	for _, rate := range []int{rate, rate / 10, rate / 100, 0} {
		line := chart.Line{Name: chart.Number(float64(rate)) + " checks/s in all"}
		for _, nodes := range sizes() {
			s, err := t.of(nodes, rate)
			if err != nil {
				return err
			}
			line.Y = append(line.Y, s.bytes/1000)
		}
		fmt.Printf("%s: %.1f KB/s a node with %v nodes\n", line.Name, line.Y, c.X)
		c.Lines = append(c.Lines, line)
	}
	return c.Save(path)
}

func (t traffic) printSizing(out io.Writer) error {
	// A key that one node spent on costs the same in a cluster of any size.
	once, err := bench.Memory{Nodes: 3, Keys: keys}.Once()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nFor each node, at %s checks/s over %s keys with a limit for each minute:\n\n", chart.Number(rate), chart.Number(keys))
	fmt.Fprintln(out, "| nodes | sync KB/s sent | packets/s sent | merges/s | heap MB |\n| ---: | ---: | ---: | ---: | ---: |")
	for _, nodes := range sizes() {
		s, err := t.of(nodes, rate)
		if err != nil {
			return err
		}
		growth, _, err := bench.Memory{Nodes: nodes, BusyKeys: 5000, PerMinute: 60 * rate / keys}.Growth()
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "| %d | %s | %s | %s | %.0f |\n", nodes, chart.Number(s.bytes/1000), chart.Number(s.packets),
			chart.Number(float64(rate*(nodes-1)/nodes)), (once+growth)*keys/1e6)
	}
	fmt.Fprintln(out, "\nBytes are before encryption and headers. Merges are computed: one for each check that another node took.")
	fmt.Fprintln(out, "The heap is scaled up from 5,000 keys under the same load for each key.")
	return nil
}
