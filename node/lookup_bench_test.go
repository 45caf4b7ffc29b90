package node_test

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// BenchmarkMadeUpTokens times known clients' checks on a node with a peer, in seconds that are
// quiet and seconds with 20,000 made-up tokens, by turns. Run it with -benchtime 20x or more.
func BenchmarkMadeUpTokens(b *testing.B) {
	known := make(map[policy.TokenDigest]string)
	tokens := make([]string, 100)
	for i := range tokens {
		tokens[i] = "tok-" + strconv.Itoa(i)
		known[policy.DigestToken(tokens[i])] = strconv.Itoa(i)
	}
	limits, err := policy.Parse([]byte("limits: [{name: api, by: client, rate: 100/min, plans: {pro: 1000000/min}}]"))
	if err != nil {
		b.Fatal(err)
	}
	cfg := node.Config{Policy: limits, GossipBind: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}
	cfg.Plans = policy.SourceFunc(func(_ context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
		time.Sleep(5 * time.Millisecond)
		client, found := known[token]
		return policy.Account{Client: client, Plan: "pro"}, found, nil
	})
	var n *node.Node
	for range 2 {
		started, err := node.Start(b.Context(), cfg)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = started.Close() })
		n, cfg.GossipJoin = started, []string{started.GossipAddr()}
	}
	check := func(token string, res *node.Result) {
		if err := n.CheckInto(b.Context(), node.Request{Token: token, Addr: office}, res); err != nil {
			b.Error(err)
		}
	}
	// measure times 100 checks every 10 ms, for a second.
	measure := func(took []time.Duration) []time.Duration {
		var res node.Result
		for end := time.Now().Add(time.Second); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			began := time.Now()
			for _, token := range tokens {
				if check(token, &res); !res.Allowed {
					b.Fatalf("a known client was refused: %+v", res.Decision)
				}
			}
			took = append(took, time.Since(began)/time.Duration(len(tokens)))
		}
		return took
	}
	measure(nil) // looks the known tokens up

	var quiet, flooded []time.Duration
	var heaps []float64
	sent := 0
	for b.Loop() {
		quiet = measure(quiet)
		var flood sync.WaitGroup
		flood.Go(func() {
			began := time.Now()
			for i := range 20_000 {
				time.Sleep(time.Until(began.Add(time.Duration(i/20) * time.Millisecond)))
				token := "made-up-" + strconv.Itoa(sent+i)
				flood.Go(func() { check(token, new(node.Result)) })
			}
		})
		flooded = measure(flooded)
		flood.Wait()
		sent += 20_000
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		heaps = append(heaps, float64(memory.HeapAlloc)/1e6)
	}
	median := func(all []time.Duration) float64 { return float64(slices.Sorted(slices.Values(all))[len(all)/2]) }
	b.ReportMetric(median(quiet), "quiet-ns")
	b.ReportMetric(median(flooded)/median(quiet), "flooded/quiet")
	b.ReportMetric(heaps[len(heaps)/4], "early-heap-MB")
	b.ReportMetric(heaps[len(heaps)-1], "last-heap-MB")
}
