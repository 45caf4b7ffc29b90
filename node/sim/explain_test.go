package sim_test

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

func TestExplain(t *testing.T) {
	c, err := sim.New(sim.Config{Policy: &policy.Policy{Limits: []policy.Limit{
		{Name: "all", By: policy.ByGlobal, Rate: policy.PerHour(9), Exempt: policy.Exempt{Clients: []string{"ann"}}},
		{Name: "api", By: policy.ByClient, Rate: policy.PerHour(1), Plans: map[string]policy.Terms{"pro": {Rate: policy.PerHour(5)}}},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	addr := netip.MustParseAddr("192.0.2.1")
	counters := map[[16]byte]bool{}
	for name, tc := range map[string]struct {
		req  node.Request
		want []sim.Explanation
	}{
		"a stranger": {node.Request{Addr: addr, Token: "made-up"}, []sim.Explanation{
			{As: policy.ByGlobal, Cost: 1}, {Limit: 1, As: policy.ByIP, Addr: addr, Cost: 1},
		}},
		"a client with a plan": {node.Request{Client: "ann", Plan: "pro", Cost: 3}, []sim.Explanation{
			{As: policy.ByGlobal, Cost: 3, Exempt: true}, {Limit: 1, As: policy.ByClient, Client: "ann", Tier: 1, Cost: 3},
		}},
		"a named limit": {node.Request{Limits: []string{"api"}, Key: "secret"}, []sim.Explanation{
			{Limit: 1, As: policy.ByClient, Cost: 1},
		}},
	} {
		got, err := c.Explain(nil, tc.req)
		for i := range got {
			counters[got[i].Counter] = true
			if i < len(tc.want) {
				tc.want[i].Counter = got[i].Counter
			}
		}
		if err != nil || !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, tc.want)
		}
		if used, err := c.Usage(0, "api", tc.req); used != 0 || err != nil {
			t.Errorf("%s: %d used after an explanation, error %v", name, used, err)
		}
	}
	if len(counters) != 4 {
		t.Errorf("%d counters, want one for everyone and one for each request", len(counters))
	}
	if _, err := c.Explain(nil, node.Request{Limits: []string{"other"}}); !errors.Is(err, node.ErrUnknownLimit) {
		t.Errorf("an unknown limit gave %v", err)
	}
}
