package node_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const paidRate = 1_000_000

// paidPlans knows every token. Once slow, it takes longer than a check waits.
type paidPlans struct {
	lookups atomic.Int64
	slow    atomic.Bool
}

func (s *paidPlans) Lookup(_ context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
	s.lookups.Add(1)
	if s.slow.Load() {
		time.Sleep(3 * time.Millisecond)
	}
	return policy.Account{Client: token.Hex()[:12], Plan: "pro"}, true, nil
}

func (s *paidPlans) config() node.Config {
	return node.Config{Plans: s, Policy: &policy.Policy{Limits: []policy.Limit{
		{Name: "api", Rate: policy.PerHour(1), Plans: map[string]policy.Terms{"pro": {Rate: policy.PerHour(paidRate)}}},
	}}}
}

// unpaid counts those of some tokens that a node gives the default plan.
func unpaid(t *testing.T, n *node.Node, from, to int) (count int) {
	t.Helper()
	for i := from; i < to; i++ {
		dec, err := n.Peek(t.Context(), node.Request{Token: "tok-" + strconv.Itoa(i)})
		if err != nil {
			t.Fatal(err)
		}
		if dec.Limit != paidRate {
			count++
		}
	}
	return count
}

func TestNewNodeCopiesEveryPeersPlans(t *testing.T) {
	const each = 100
	source := new(paidPlans)
	old := source.config()
	old.PlanWait = 10 * time.Second
	c := nodetest.New(t, nodetest.Config{Node: old, Nodes: 3})
	for i := range 3 {
		unpaid(t, c.Node(i), i*each, (i+1)*each) // clients stick to a node
	}
	source.slow.Store(true)
	source.lookups.Store(0)
	fresh, err := c.Add(source.config())
	if err != nil {
		t.Fatal(err)
	}
	if got := unpaid(t, fresh, 0, 3*each); got != 0 || source.lookups.Load() != 0 {
		t.Errorf("%d tokens got the default plan, and %d were looked up", got, source.lookups.Load())
	}
}
