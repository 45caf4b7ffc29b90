package node_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// pair is two nodes on a clock that the test moves.
type pair struct {
	*nodetest.Cluster
	t *testing.T
}

func newPair(t *testing.T, text string) pair {
	return pair{nodetest.New(t, nodetest.Config{Nodes: 2, Policy: text}), t}
}

func (p pair) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p pair) check(number int, req node.Request) *node.Result {
	p.t.Helper()
	res, err := p.Node(number).Check(p.t.Context(), req)
	p.must(err)
	return res
}

// wantUsed lets the counts spread, and is of both nodes.
func (p pair) wantUsed(key string, want int64) {
	p.t.Helper()
	p.Advance(time.Second)
	for number := range 2 {
		usage, err := p.Node(number).Usage(p.t.Context(), "api", node.Subject{Key: key})
		p.must(err)
		if usage[0].Used != want {
			p.t.Errorf("on node %d, %s has used %d, want %d", number, key, usage[0].Used, want)
		}
	}
}

func TestSettlementReachesPeers(t *testing.T) {
	p := newPair(t, "limits: [{name: api, rate: 100/hour}]")
	for key, units := range map[string]int64{"down": 5, "up": 130} {
		res := p.check(0, node.Request{Key: key, Cost: 20})
		p.wantUsed(key, 20)
		res.Finish(node.Cost{Units: units})
		p.wantUsed(key, units)
	}
}

func TestResetCoversWhatPeersHaveNotSent(t *testing.T) {
	p := newPair(t, "limits: [{name: api, rate: 1000000/hour}]")
	p.check(1, node.Request{Key: "alice", Cost: 7})
	p.check(1, node.Request{Key: "bob", Cost: 2})
	if _, err := p.Node(0).Reset(t.Context(), "", node.Subject{Key: "alice"}); err != nil {
		t.Fatal(err)
	}
	p.wantUsed("bob", 2)
	p.wantUsed("alice", 0)
	p.check(1, node.Request{Key: "alice"})
	p.wantUsed("alice", 1)
}

func TestOverrideReachesEveryMemberAndKeepsUsage(t *testing.T) {
	p := newPair(t, "clients: {tokens: {tok-1: {client: acme}, tok-2: {client: acme}}}\nlimits: [{name: api, rate: 20/hour}]")
	acme := node.Request{Token: "tok-2"}
	p.check(1, acme)
	o, err := p.Node(0).SetOverride(t.Context(), node.Subject{Token: "tok-1"}, node.Override{Limit: "api", Rate: policy.PerHour(500)}, time.Hour)
	p.must(err)
	p.Advance(time.Second)
	if res, all := p.check(1, acme), p.Node(1).Overrides(); res.Remaining != 498 || len(all) != 1 || all[0] != o || o.Subject != "client acme" {
		t.Errorf("got %+v and %+v", res.Decision, all)
	}
	p.must(p.Node(1).RemoveOverride(o.ID))
	p.Advance(time.Second)
	if res := p.check(0, acme); res.Limit != 20 {
		t.Errorf("once it is removed: %+v", res.Decision)
	}
}

func TestStatusShowsMembersAndTheirPolicies(t *testing.T) {
	p := newPair(t, "limits: [{name: api, rate: 2/hour}]")
	for range 3 {
		p.check(0, node.Request{Key: "alice"})
	}
	st := p.Node(0).Status()
	if len(st.Members) != 2 || !st.Members[0].Self || len(st.Problems) != 0 || !st.Ready {
		t.Fatalf("got %+v", st)
	}
	if m := st.Members[1]; m.Addr != p.Node(1).GossipAddr() || m.PolicyVersion != st.Policy.Version {
		t.Errorf("the peer is %+v", m)
	}
	if got := fmt.Sprint(st.Limits); got != "[{api map[allowed:2 limited:1]}]" {
		t.Errorf("decisions are %s", got)
	}
	info, err := p.Node(1).SetPolicy(&policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerHour(3)}}}, "")
	p.must(err)
	p.Advance(3 * time.Second)
	if got := p.Node(0).Status().Members[1].PolicyVersion; got != info.Version {
		t.Errorf("the peer's version is %s, want %s", got, info.Version)
	}
}
