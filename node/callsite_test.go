package node_test

import (
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestACallSiteRateHoldsOverItsWindow(t *testing.T) {
	c := nodetest.New(t, nodetest.Config{Policy: "call_site_limits: true"})
	send := func(key string, terms policy.Terms, requests int, gap time.Duration) (passed int) {
		for range requests {
			res, err := c.Node(0).Check(t.Context(), node.Request{Key: key, Limits: []string{"search"}, Terms: map[string]policy.Terms{"search": terms}})
			if err != nil {
				t.Fatal(err)
			}
			if res.Allowed {
				passed++
			}
			c.Advance(gap)
		}
		return passed
	}
	if passed := send("ann", policy.Terms{Rate: policy.Per(10, 4*time.Second)}, 100, 39*time.Millisecond); passed != 10 {
		t.Errorf("%d passed in 4 s, want 10", passed)
	}
	// Earlier releases counted such a rate in a bucket.
	send("bob", policy.Terms{Rate: policy.PerHour(10), Burst: 10}, 7, 0)
	if passed := send("bob", policy.Terms{Rate: policy.PerHour(10)}, 10, 0); passed != 3 {
		t.Errorf("%d passed after 7 in a bucket, want 3", passed)
	}
}
