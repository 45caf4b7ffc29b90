//go:build e2e && unix

package e2e

import (
	"fmt"
	"testing"
)

// A released node joins nodes in two zones, which until then relay their batches and
// write them in the short forms.
func (r release) testMixedZones(t *testing.T) {
	c := newCluster(t, compatPolicy, adminFlag(t))
	var nodes []*process
	spendOnEach := func(round string) {
		awaitWhole(t, nodes)
		for i, p := range nodes {
			for client := range 3 {
				p.spend("window", fmt.Sprint(round, i, "-", client), 1)
			}
		}
		for i := range nodes {
			awaitUsage(t, nodes, "window", fmt.Sprint(round, i, "-", 2), 1)
		}
	}
	for _, zone := range []string{"a", "a", "b", "b"} {
		nodes = append(nodes, c.join(nodes, "-zone", zone))
	}
	spendOnEach("before")
	nodes = append(nodes, c.of(r.binary).join(nodes))
	spendOnEach("after")
	awaitUsage(t, nodes, "window", "before0-2", 1)
	for _, p := range nodes {
		for _, reason := range []string{"malformed", "oversized", "newer_version"} {
			if n := p.metric(`drops_total{reason="` + reason + `"}`); n != 0 {
				t.Errorf("node %s dropped %d messages as %s", p.Gossip, n, reason)
			}
		}
	}
}
