//go:build !e2e

package recipes_test

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
)

// startNodes starts three nodes with no socket. Pause lets their news spread.
func startNodes(cfg node.Config) (nodes []*node.Node, pause, stop func()) {
	c := must(nodetest.Start(nodetest.Config{Nodes: 3, Node: cfg}))
	return []*node.Node{c.Node(0), c.Node(1), c.Node(2)}, func() { c.Advance(time.Second) }, func() { c.Close() }
}
