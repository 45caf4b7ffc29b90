//go:build e2e

package node_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

// The new nodes have the default settings, and a source that is slower than they wait.
func TestRollingReplaceKeepsEveryPlan(t *testing.T) {
	const tokens, size = 100_000, 3
	source := new(paidPlans)
	var nodes []*node.Node
	start := func(cfg node.Config) *node.Node {
		cfg.GossipBind, cfg.Logger = "127.0.0.1:0", slog.New(slog.DiscardHandler)
		for _, n := range nodes {
			cfg.GossipJoin = append(cfg.GossipJoin, n.GossipAddr())
		}
		n, err := node.Start(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { n.Close() })
		if err := n.WaitReady(t.Context()); err != nil {
			t.Fatal(err)
		}
		nodes = append(nodes, n)
		return n
	}
	eager := source.config()
	eager.PlanLookups, eager.PlanWait = 1_000_000, 10*time.Second
	unpaid(t, start(eager), 0, tokens)
	source.slow.Store(true)
	for range size - 1 {
		start(source.config())
	}

	// Under the second, every token is overdue for a refresh, as most are among so many.
	for _, ttl := range []time.Duration{0, time.Second} {
		source.lookups.Store(0)
		cfg, began := source.config(), time.Now()
		cfg.PlanTTL = ttl
		for range size {
			started := time.Now()
			fresh := start(cfg)
			t.Logf("ready after %v", time.Since(started))
			nodes[0].Close()
			nodes = nodes[1:]
			if got := unpaid(t, fresh, 0, tokens); got != 0 {
				t.Errorf("%d paying tokens got the default plan", got)
			}
		}
		// With so many tokens in use, a node in the steady state refreshes as fast as it may.
		// On a fast machine the rollout is over within its first second's burst.
		took, steady := time.Since(began), float64(size*200)
		t.Logf("%d lookups in %v; the steady rate is %.0f a second", source.lookups.Load(), took, steady)
		if got := float64(source.lookups.Load()); got > steady*(took.Seconds()+1) {
			t.Errorf("%.0f lookups in %v", got, took)
		}
	}
}
