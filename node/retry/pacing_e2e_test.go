//go:build e2e

package retry_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/retry"
)

func startPacers(t *testing.T, size int) (nodes []*node.Node) {
	p, err := policy.Parse([]byte("limits: [{name: partner, by: global, rate: 200/s, algorithm: leaky-bucket}]"))
	if err != nil {
		t.Fatal(err)
	}
	cfg := node.Config{
		Policy: p, GossipBind: "127.0.0.1:0", ClusterName: t.Name(), MaxHold: 50 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}
	for range size {
		n, err := node.Start(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = n.Close() })
		nodes, cfg.GossipJoin = append(nodes, n), append(cfg.GossipJoin, n.GossipAddr())
	}
	deadline := time.Now().Add(time.Minute)
	for _, n := range nodes {
		for ; n.Members() < size || !n.Ready(); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the cluster did not form")
			}
		}
	}
	return nodes
}

func TestTwentyInstancesShareAQuota(t *testing.T) {
	const perSecond, workers, span = 200, 4, 10 * time.Second
	nodes := startPacers(t, 20)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	// The upstream tolerates a quarter of a second's worth at once.
	quota, end := rate.NewLimiter(perSecond, perSecond/4), time.Now().Add(span)
	var served, refused atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case time.Now().After(end):
			cancel()
		case quota.Allow():
			served.Add(1)
		default:
			refused.Add(1)
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()

	var wg sync.WaitGroup
	for _, n := range nodes {
		base := &http.Transport{MaxIdleConnsPerHost: workers}
		defer base.CloseIdleConnections()
		rt := transport(t, retry.Config{Base: base, Pacer: n, Limit: "partner"})
		for range workers {
			wg.Go(func() {
				for ctx.Err() == nil {
					if r := get(ctx, rt, server.URL); r.err != nil && ctx.Err() == nil {
						t.Error(r.err)
						cancel()
					}
				}
			})
		}
	}
	wg.Wait()

	used, lost := float64(served.Load())/(perSecond*span.Seconds()), float64(refused.Load())/float64(served.Load()+refused.Load())
	t.Logf("%.1f%% of the quota used, %.2f%% of attempts refused", 100*used, 100*lost)
	if used < 0.95 || lost >= 0.01 {
		t.Error("want at least 95% used and under 1% refused")
	}
}
