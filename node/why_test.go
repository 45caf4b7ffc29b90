package node_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/why"
)

const whyPolicy = `
clients:
  tokens:
    tok-one: {client: acme, plan: pro}
    tok-two: {client: acme, plan: pro}
    tok-other: {client: other}
limits:
  - {name: api, rate: 1/hour, plans: {pro: 2/hour}, overrides: {vip: 3/hour}}
  - {name: keys, by: token, rate: 1/hour}
  - {name: users, by: [client, "attr:user"], rate: 1/hour}
  - {name: teams, by: ["attr:org", "attr:user"], rate: 1/hour}
  - {name: addresses, by: ip, rate: 1/hour}
  - {name: login, by: "query:user", rate: 1/hour, ban: {for: 10m}}
  - {name: trial, rate: 1/hour, shadow: true}
  - {name: pool, by: global, rate: 1/hour}
`

var office = netip.MustParseAddr("203.0.113.7")

// sendTo sends a request under one limit some times, and returns how many passed.
func sendTo(t *testing.T, n *node.Node, limit string, req node.Request, times int) (passed int) {
	t.Helper()
	req.Limits = []string{limit}
	for range times {
		res, err := n.Check(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		res.Finish()
		if res.Allowed {
			passed++
		}
	}
	return passed
}

func askWhy(t *testing.T, n *node.Node, of node.Subject, since time.Duration) why.Report {
	t.Helper()
	report, err := n.Why(t.Context(), "", of, since)
	text, _ := json.Marshal(report)
	if err != nil || len(report.Unanswered) > 0 || strings.Contains(string(text), "tok-") {
		t.Fatalf("got %s, %v", text, err)
	}
	return report
}

func wantRefusals(t *testing.T, report why.Report, want ...string) {
	t.Helper()
	var got []string
	for _, c := range report.Refusals {
		subject, _, _ := strings.Cut(c.Subject, " #")
		got = append(got, fmt.Sprintf("%s %s, %s: %d %s on %d, shadow %v, %v from %s",
			c.Minute.Format("15:04"), c.Limit, subject, c.Count, c.Reason, c.Members, c.Shadow, c.Terms.Rate, c.From))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestWhyAndResetCoverAllOfAClient(t *testing.T) {
	c := nodetest.New(t, nodetest.Config{Policy: whyPolicy, Nodes: 3})
	req := node.Request{Token: "tok-one", Addr: office, Query: "user=ann", Attrs: map[string]string{"user": "ann"}}
	own := []string{"api", "keys", "users", "addresses", "login"}
	for _, limit := range append(own, "trial", "pool") {
		sendTo(t, c.Node(0), limit, req, 3)
	}
	sendTo(t, c.Node(1), "api", req, 4)
	stranger := node.Request{Token: "tok-other", Addr: netip.MustParseAddr("198.51.100.1")}
	sendTo(t, c.Node(1), "keys", stranger, 2)
	c.Advance(time.Minute)
	sendTo(t, c.Node(1), "api", req, 1)

	acme := node.Subject{Client: "acme"}
	last := "00:01 api, client acme: 1 limited on 1, shadow false, 2/hour from plan pro"
	byAddress := "00:00 addresses, address 203.0.113.7: 2 limited on 1, shadow false, 1/hour from limit"
	wantRefusals(t, askWhy(t, c.Node(2), acme, time.Hour),
		byAddress,
		"00:00 api, client acme: 5 limited on 2, shadow false, 2/hour from plan pro",
		"00:00 keys, token: 2 limited on 1, shadow false, 1/hour from limit",
		"00:00 login, query:user: 2 banned on 1, shadow false, 1/hour from limit",
		"00:00 pool, everyone: 2 limited on 1, shadow false, 1/hour from limit",
		"00:00 trial, client acme: 2 limited on 1, shadow true, 1/hour from limit",
		"00:00 users, client acme: 2 limited on 1, shadow false, 1/hour from limit",
		last)
	c.Advance(10 * time.Second)
	wantRefusals(t, askWhy(t, c.Node(2), acme, time.Second), last)
	wantRefusals(t, askWhy(t, c.Node(2), node.Subject{Addr: office}, time.Hour), byAddress)
	for token, want := range map[string]int{"tok-one": 8, "tok-two": 7, "tok-other": 1, "acme-is-no-token": 0} {
		if got := askWhy(t, c.Node(2), node.Subject{Token: token}, time.Hour).Refusals; len(got) != want {
			t.Errorf("%s has %v, want %d lines", token, got, want)
		}
	}

	left, err := c.Node(2).Reset(t.Context(), "", acme)
	if err != nil {
		t.Fatal(err)
	}
	for _, counter := range left.Counters {
		if (counter.Used > 0) != (counter.Limit == "pool") || counter.BannedForSeconds > 0 {
			t.Errorf("after the reset: %+v", counter)
		}
	}
	c.Advance(time.Second)
	for _, limit := range own {
		if sendTo(t, c.Node(0), limit, req, 1) != 1 {
			t.Errorf("%s still refuses", limit)
		}
	}
	if sendTo(t, c.Node(0), "pool", req, 1)+sendTo(t, c.Node(0), "keys", stranger, 1) != 0 {
		t.Error("the reset reached other clients")
	}
}

func TestWhyAndResetFindATenantByItsAttribute(t *testing.T) {
	n := nodetest.New(t, nodetest.Config{Policy: whyPolicy}).Node(0)
	req := node.Request{Attrs: map[string]string{"org": "acme", "user": "ann"}}
	sendTo(t, n, "teams", req, 2)
	wantRefusals(t, askWhy(t, n, node.Subject{Client: "acme"}, time.Hour),
		"00:00 teams, attr:org,attr:user: 1 limited on 1, shadow false, 1/hour from limit")
	if _, err := n.Reset(t.Context(), "teams", node.Subject{Client: "acme"}); err != nil || sendTo(t, n, "teams", req, 1) != 1 {
		t.Errorf("still refused: %v", err)
	}
	if _, err := n.Reset(t.Context(), "teams", node.Subject{Client: "nobody"}); err == nil {
		t.Error("a reset that found no counter succeeded")
	}
}

func TestResetOfOneUserLeavesTheOthers(t *testing.T) {
	n := nodetest.New(t, nodetest.Config{Policy: whyPolicy}).Node(0)
	send := func(user string, times int) int {
		return sendTo(t, n, "users", node.Request{Client: "acme", Attrs: map[string]string{"user": user}}, times)
	}
	send("ann", 2)
	send("bob", 2)
	_, err := n.Reset(t.Context(), "users", node.Subject{Client: "acme", Key: "ann"})
	if ann, bob := send("ann", 1), send("bob", 1); err != nil || ann != 1 || bob != 0 {
		t.Errorf("ann passed %d and bob %d: %v", ann, bob, err)
	}
}

func TestWhyNamesWhereTermsCameFrom(t *testing.T) {
	source := policy.ContractFunc(func(context.Context, policy.TokenDigest) (policy.Contract, bool, error) {
		return policy.Contract{Account: policy.Account{Client: "vip"}, Terms: map[string]policy.Terms{"api": {Rate: policy.PerHour(4)}}}, true, nil
	})
	c := nodetest.New(t, nodetest.Config{Policy: whyPolicy, Nodes: 2, Node: node.Config{Plans: source, PlanWait: 10 * time.Second}})
	n, vip := c.Node(0), node.Subject{Client: "vip"}
	sendTo(t, n, "api", node.Request{Client: "vip"}, 4)
	sendTo(t, n, "api", node.Request{Token: "tok-vip"}, 2)
	sendTo(t, n, "api", node.Request{Client: "vip", Terms: map[string]policy.Terms{"api": {Rate: policy.PerHour(5)}}}, 2)
	c.Advance(time.Second)
	usage, err := c.Node(1).Usage(t.Context(), "api", vip)
	if err != nil || usage[0].LastApplied.Terms.String() != "5/hour sliding-window" || usage[0].LastApplied.Used != 5 {
		t.Errorf("usage on a peer is %+v, %v", usage, err)
	}
	if _, err := n.SetOverride(t.Context(), vip, node.Override{Limit: "api", Rate: policy.PerHour(6), Reason: "launch"}, time.Hour); err != nil {
		t.Fatal(err)
	}
	sendTo(t, n, "api", node.Request{Client: "vip"}, 2)
	report := askWhy(t, n, vip, time.Hour)
	wantRefusals(t, report,
		"00:00 api, client vip: 1 limited on 1, shadow false, 6/hour from operator",
		"00:00 api, client vip: 1 limited on 1, shadow false, 4/hour from plan source",
		"00:00 api, client vip: 1 limited on 1, shadow false, 3/hour from policy override",
		"00:00 api, client vip: 1 limited on 1, shadow false, 5/hour from request")
	if len(report.Overrides) != 1 || report.Overrides[0].Reason != "launch" {
		t.Errorf("overrides: %+v", report.Overrides)
	}
}

func TestOnDecision(t *testing.T) {
	type mark struct{}
	var got []string
	n := nodetest.New(t, nodetest.Config{Policy: whyPolicy, Node: node.Config{OnDecision: func(ctx context.Context, e node.Event) {
		line := fmt.Sprint(e.Reason, " ", e.Shadowed, " ", e.Client, " ", e.Plan, " ", ctx.Value(mark{}))
		for _, r := range e.Refusals() {
			line += fmt.Sprint(", ", r.Limit, " ", r.Subject)
		}
		got = append(got, line)
	}}}).Node(0)
	ctx := context.WithValue(t.Context(), mark{}, "marked")
	req := node.Request{Limits: []string{"api", "trial"}, Token: "tok-one"}
	for range 3 {
		if _, err := n.Check(ctx, req); err != nil {
			t.Fatal(err)
		}
	}
	_, _ = n.Peek(ctx, req)
	if _, err := n.WaitFor(ctx, node.Request{Limits: []string{"api"}, Token: "tok-one", Cost: 9}); !errors.Is(err, node.ErrNeverAdmitted) {
		t.Error(err)
	}
	want := []string{
		"allowed false acme pro marked",
		"allowed true acme pro marked, trial client acme",
		"limited false acme pro marked, api client acme, trial client acme",
		"too_costly false acme pro marked, api client acme",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
