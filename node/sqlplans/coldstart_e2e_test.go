//go:build e2e

package sqlplans_test

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sqlplans"
)

// 1,000 paying clients behind one address meet three cold nodes, at 100 new clients a second.
// Each sends three requests at once to one node. The address's own limit would refuse the eleventh.
func TestColdStartRefusesNoPayingClient(t *testing.T) {
	const clients, perSecond, requests, cost = 1000, 100, 3, 700
	// One connection, as the other tests have, would be busy for most of the time.
	const dsn = "GOSSIPLIMIT_TEST_PGBOUNCER"
	t.Setenv(dsn, strings.Replace(os.Getenv(dsn), "/postgres?", "/wide?", 1))
	db, table := openPooled(t), "keys_"+strings.ToLower(rand.Text())
	exec(t, db, fmt.Sprintf(`CREATE TABLE %[1]s AS SELECT encode(sha256(convert_to('tok-' || i, 'UTF8')), 'hex') AS digest, 'client-' || i AS client
		FROM generate_series(0, %[2]d) i; CREATE INDEX ON %[1]s (digest)`, table, clients-1))
	t.Cleanup(func() { exec(t, db, "DROP TABLE "+table) })
	query := "SELECT client, 'pro' FROM " + table + ", pg_sleep(0.005) WHERE digest = $1"
	limits, err := policy.Parse([]byte(`limits:
  - {name: api, rate: 10/min, plans: {pro: 600/min}}
  - {name: spend, rate: 100000/month, algorithm: fixed-window, cost: 100}`))
	if err != nil {
		t.Fatal(err)
	}
	var nodes []*node.Node
	var seeds []string
	for range 3 {
		n, err := node.Start(t.Context(), node.Config{
			Policy: limits, Plans: sqlplans.New(openPooled(t), query), StateDir: t.TempDir(),
			GossipBind: "127.0.0.1:0", GossipJoin: seeds, Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = n.Close() })
		nodes, seeds = append(nodes, n), []string{n.GossipAddr()}
	}
	for _, n := range nodes {
		eventually(t, "three members", func() bool { return n.Ready() && n.Members() == 3 })
	}

	office := netip.MustParseAddr("203.0.113.7")
	took := make([]time.Duration, clients*requests)
	var refused atomic.Int64
	var all sync.WaitGroup
	began := time.Now()
	for i := range clients {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / perSecond)))
		n := nodes[i%len(nodes)]
		for j := range requests {
			all.Go(func() {
				sent := time.Now()
				res, err := n.Check(t.Context(), node.Request{Token: fmt.Sprint("tok-", i), Addr: office})
				took[i*requests+j] = time.Since(sent)
				if err != nil || !res.Allowed {
					refused.Add(1)
				}
				res.Finish(node.Cost{Limit: "spend", Units: cost})
			})
		}
	}
	all.Wait()
	slices.Sort(took)
	t.Logf("%d of %d refused; a check took %v at the median, and at most %v", refused.Load(), len(took), took[len(took)/2], took[len(took)-1])
	if refused.Load() > 0 {
		t.FailNow()
	}

	used := func(n *node.Node, req node.Request) int64 {
		req.Limits, req.Cost = []string{"spend"}, node.NoCost
		dec, err := n.Peek(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		return dec.Limit - dec.Remaining
	}
	for _, n := range nodes {
		for i := range clients {
			req := node.Request{Client: fmt.Sprint("client-", i)}
			eventually(t, "the whole spend of "+req.Client, func() bool { return used(n, req) == cost*requests })
		}
		if got := used(n, node.Request{Addr: office}); got != 0 {
			t.Errorf("the address has been charged %d", got)
		}
	}
}
