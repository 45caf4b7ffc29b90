//go:build e2e

package recipes_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
)

// startNodes starts three nodes that gossip on loopback. Pause lets their news spread. The
// long hold keeps the counts exact on a machine that is short of CPU.
func startNodes(cfg node.Config) (nodes []*node.Node, pause, stop func()) {
	cfg.StateDir = node.NoStateDir
	cfg.GossipBind, cfg.ClusterName, cfg.MaxHold, cfg.Logger = "127.0.0.1:0", rand.Text(), 5*time.Second, slog.New(slog.DiscardHandler)
	for range 3 {
		n := must(node.Start(context.Background(), cfg))
		nodes, cfg.GossipJoin = append(nodes, n), append(slices.Clip(cfg.GossipJoin), n.GossipAddr())
	}
	pause = func() { time.Sleep(time.Second) }
	unready := func(n *node.Node) bool { return n.Members() < len(nodes) || !n.Ready() }
	for deadline := time.Now().Add(time.Minute); slices.ContainsFunc(nodes, unready); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			panic("the nodes did not meet")
		}
	}
	pause()
	return nodes, pause, func() {
		for _, n := range nodes {
			n.Close()
		}
	}
}
