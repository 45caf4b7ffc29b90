package node_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const lookupPolicy = `
limits:
  - {name: api, rate: 10/min, plans: {pro: 1000/min}}
  - {name: spend, rate: 100000/month, algorithm: fixed-window, cost: 10}
  - {name: model, by: [client, "attr:model"], rate: 100000/hour, cost: 10}`

// startLookups starts a node whose source takes some time to say that "tok-N" is the pro
// client "N". It fails for the token "broken".
func startLookups(t *testing.T, takes time.Duration) *node.Node {
	clients := map[policy.TokenDigest]string{policy.DigestToken("Basic dTpw"): "basic"}
	for i := range 100 {
		clients[policy.DigestToken(fmt.Sprint("tok-", i))] = fmt.Sprint(i)
	}
	source := policy.SourceFunc(func(_ context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
		time.Sleep(takes)
		switch token {
		case policy.DigestToken("broken"):
			return policy.Account{}, false, errors.New("invalid input syntax for type json")
		case policy.DigestToken("faulty"):
			return policy.Account{Client: "faulty", Plan: "pro"}, true, fmt.Errorf("%w: its terms", policy.ErrBadAccount)
		}
		client, found := clients[token]
		return policy.Account{Client: client, Plan: "pro"}, found, nil
	})
	cfg := node.Config{Plans: source, Logger: slog.New(slog.DiscardHandler)}
	return nodetest.New(t, nodetest.Config{Synctest: true, Policy: lookupPolicy, Node: cfg}).Node(0)
}

func checkToken(t *testing.T, n *node.Node, token string) *node.Result {
	res, err := n.Check(t.Context(), node.Request{Token: token, Addr: office, Attrs: map[string]string{"model": "large"}})
	if err != nil {
		t.Error(err)
	}
	return res
}

func hasProblemKind(n *node.Node, kind string) bool {
	return slices.ContainsFunc(n.Status().Problems, func(p node.Problem) bool { return string(p.Kind) == kind })
}

func TestFirstRequestsWaitForTheirPlans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startLookups(t, 3*time.Millisecond)
		wantPro := func(token string) {
			if res := checkToken(t, n, token); !res.Allowed || res.Limits[0].Limit != 1000 {
				t.Errorf("%s: %+v", token, res.Decision)
			}
		}
		var all sync.WaitGroup
		for i := range 100 {
			all.Go(func() { wantPro(fmt.Sprint("tok-", i)) })
		}
		all.Wait()
		wantPro("basic  dTpw")
		wantPro("faulty")
		if problems := n.Status().Problems; len(problems) > 0 {
			t.Errorf("problems: %+v", problems)
		}
	})
}

func TestOneCustomersErrorCostsNoOtherItsPlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startLookups(t, 3*time.Millisecond)
		checkToken(t, n, "broken")
		if res := checkToken(t, n, "tok-1"); res.Limits[0].Limit != 1000 {
			t.Errorf("got %+v", res.Limits[0])
		}
	})
}

func TestARequestWithoutItsLookupShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startLookups(t, time.Second)
		for range 12 {
			checkToken(t, n, "tok-1")
		}
		if !hasProblemKind(n, "plan_lookups_missed") {
			t.Errorf("problems: %+v", n.Status().Problems)
		}
		time.Sleep(time.Second)
		report, err := n.Why(t.Context(), "", node.Subject{Token: "tok-1"}, time.Hour)
		if err != nil || len(report.Refusals) != 1 || report.Refusals[0].Count != 2 || report.Refusals[0].From != "no plan lookup" {
			t.Errorf("by token: %+v, %v", report, err)
		}
		if report, err = n.Why(t.Context(), "", node.Subject{Client: "1"}, time.Hour); err != nil || report.NoLookup != 2 {
			t.Errorf("by name: %+v, %v", report, err)
		}
		time.Sleep(5 * time.Minute)
		if hasProblemKind(n, "plan_lookups_missed") {
			t.Error("the problem outlasts its cause")
		}
	})
}

func TestATrueCostGoesToTheAccountKnownByTheFinish(t *testing.T) {
	finishes := map[string]func(*node.Node, *node.Result, ...node.Cost) error{
		"result": func(_ *node.Node, res *node.Result, costs ...node.Cost) error { res.Finish(costs...); return nil },
		"receipt": func(n *node.Node, res *node.Result, costs ...node.Cost) error {
			return n.FinishReceipt(context.Background(), res.Receipt(), 0, costs...)
		},
	}
	for name, finish := range finishes {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := startLookups(t, time.Second)
				paying, madeUp := checkToken(t, n, "tok-1"), checkToken(t, n, "made-up")
				time.Sleep(2 * time.Second)
				err := errors.Join(
					finish(n, paying, node.Cost{Limit: "spend", Units: 7000}, node.Cost{Limit: "model", Units: 7000}),
					finish(n, madeUp, node.Cost{Limit: "spend", Units: 300}, node.Cost{Limit: "model", Units: 300}))
				if err != nil {
					t.Fatal(err)
				}
				for token, used := range map[string]int64{"tok-1": 7000, "made-up": 300} {
					for _, dec := range checkToken(t, n, token).Limits[1:] {
						if got := dec.Limit - dec.Remaining - 10; got != used {
							t.Errorf("%s has used %d of %s, want %d", token, got, dec.Name, used)
						}
					}
				}
			})
		})
	}
}
