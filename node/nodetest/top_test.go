package nodetest_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func topOf(t *testing.T, n *node.Node, limit string, count int) (rows []string) {
	t.Helper()
	top, err := n.Top(t.Context(), limit, count)
	if err != nil || len(top.Unanswered) > 0 {
		t.Fatalf("got %+v, %v", top, err)
	}
	for _, c := range top.Clients {
		rows = append(rows, fmt.Sprintf("%s: %s %d, %d left", c.Name, c.Subject, c.Used, c.Remaining))
	}
	return rows
}

func sendTo(t *testing.T, n *node.Node, req node.Request) {
	t.Helper()
	if res, err := n.Check(t.Context(), req); err != nil || !res.Allowed {
		t.Fatalf("%+v: got %+v, %v", req, res, err)
	}
}

func TestTopNamesTheHeaviestAmongAFlood(t *testing.T) {
	c := nodetest.New(t, nodetest.Config{Nodes: 3, Policy: `
limits:
  - {name: spend, rate: 100000/month, algorithm: fixed-window, plans: {pro: 500000/month}}
  - {name: site, by: global, rate: 100000000/hour}`})
	sendTo(t, c.Node(0), node.Request{Client: "early", Cost: 900, Plan: "pro"})
	sendTo(t, c.Node(1), node.Request{Client: "spread", Cost: 500})
	sendTo(t, c.Node(0), node.Request{Client: "spread", Cost: 500})
	for i := range 12_000 {
		sendTo(t, c.Node(0), node.Request{Client: fmt.Sprint("light", i), Cost: int64(1 + i%9)})
		if i%3000 == 2999 {
			c.Advance(2 * time.Second)
		}
	}
	_, err := c.Node(0).SetOverride(t.Context(), node.Subject{Client: "late"}, node.Override{Limit: "spend", Rate: policy.PerDay(1000)}, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	sendTo(t, c.Node(0), node.Request{Client: "late", Cost: 800})
	c.Advance(time.Second)

	want := []string{"spend: client spread 1000, 99000 left", "spend: client early 900, 499100 left", "spend: client late 800, 200 left"}
	if got := topOf(t, c.Node(2), "", 3); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if err := c.Node(0).Close(); err != nil {
		t.Fatal(err)
	}
	c.Advance(5 * time.Second)
	want = []string{want[0], "spend: unknown 900, 499100 left"}
	if got := topOf(t, c.Node(2), "spend", 2); !slices.Equal(got, want) {
		t.Errorf("with their node gone: got %q, want %q", got, want)
	}
	for limit, count := range map[string]int{"site": 1, "nope": 1, "spend": 0, "": 1001} {
		if _, err := c.Node(1).Top(t.Context(), limit, count); err == nil {
			t.Errorf("%d of %q gave no error", count, limit)
		}
	}
}

func TestTopListsAClientOnce(t *testing.T) {
	n := nodetest.New(t, nodetest.Config{Policy: `
limits:
  - {name: api, rate: 100/hour, plans: {pro: 500/day}}
  - {name: slots, concurrency: 9, reserved: [{plan: vip, slots: 2}]}`}).Node(0)
	for _, req := range []node.Request{{Client: "a"}, {Client: "a"}, {Client: "a", Plan: "pro"}, {Client: "b"}} {
		sendTo(t, n, req)
	}
	want := []string{"api: client a 3, 497 left", "api: client b 1, 99 left", "slots: client a 3, 6 left", "slots: client b 1, 8 left"}
	if got := topOf(t, n, "", 2); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
