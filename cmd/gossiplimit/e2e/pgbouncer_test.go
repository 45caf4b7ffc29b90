//go:build e2e && unix

package e2e

import (
	"fmt"
	"os"
	"testing"
)

// In transaction mode the nodes share a connection to the server, and so cannot each keep
// prepared statements on it.
func TestPlansThroughPgBouncer(t *testing.T) {
	dsn := os.Getenv("GOSSIPLIMIT_TEST_PGBOUNCER")
	if dsn == "" {
		t.Skip("GOSSIPLIMIT_TEST_PGBOUNCER is not set; .ci/postgres runs a command with it")
	}
	nodes := newCluster(t, "limits: [{name: api, by: token, rate: 1000000/hour, plans: {pro: 7/hour}}]",
		"-plans-dsn-file", writeFile(t, t.TempDir(), "dsn", dsn), "-plans-query", "SELECT 'pro' WHERE length($1) = 64").start(3)
	for i, p := range nodes {
		await(t, "a lookup at "+p.Gossip, true, func() bool {
			limit := get(t, p.Listen, "/", fmt.Sprint("token", i)).header.Get("X-RateLimit-Limit")
			return limit == "7" || p.metric("plan_lookup_failures_total") > 0
		})
		wantBetween(t, "failed lookups", p.metric("plan_lookup_failures_total"), 0, 0)
	}
}
