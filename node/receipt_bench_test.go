package node_test

import (
	"log/slog"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// startPair starts two real nodes, and waits until each has the other.
func startPair(b *testing.B, text string) (nodes [2]*node.Node) {
	b.Helper()
	p, err := policy.Parse([]byte(text))
	if err != nil {
		b.Fatal(err)
	}
	cfg := node.Config{Policy: p, GossipBind: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}
	for i := range nodes {
		if nodes[i], err = node.Start(b.Context(), cfg); err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = nodes[i].Close() })
		cfg.GossipJoin = []string{nodes[i].GossipAddr()}
	}
	for !nodes[1].Ready() || len(nodes[0].Status().Members) < len(nodes) {
		time.Sleep(10 * time.Millisecond)
	}
	return nodes
}

// BenchmarkReceipt times a check with its receipt: left open, finished on its own node, and
// finished on another. It also reports the memory that each leaves behind.
func BenchmarkReceipt(b *testing.B) {
	for finisher, name := range []string{"here", "elsewhere", "open"} {
		b.Run(name, func(b *testing.B) {
			nodes := startPair(b, "limits: [{name: tokens, rate: 1000000000000/hour}]")
			requests := make([]node.Request, 1000)
			for i := range requests {
				requests[i] = node.Request{Client: strconv.Itoa(i), Cost: 4000}
			}
			before := heapBytes()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				res, err := nodes[0].Check(b.Context(), requests[i%len(requests)])
				if receipt := res.Receipt(); err == nil && finisher < len(nodes) {
					err = nodes[finisher].FinishReceipt(b.Context(), receipt, 200, node.Cost{Units: 1210})
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric((heapBytes()-before)/float64(b.N), "kept-B/op")
		})
	}
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
