package sim_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

func (s story) usage(number int, limit string, of node.Subject) node.Usage {
	s.t.Helper()
	all, err := s.UsageOf(number, limit, of)
	s.must(err)
	return all[0]
}

func (s story) wantUsed(limit string, of node.Subject, want int64) {
	s.t.Helper()
	s.Run(time.Second)
	for number := range s.Nodes() {
		if got := s.usage(number, limit, of).Used; got != want {
			s.t.Errorf("node %d has %d of %s used, want %d", number, got, limit, want)
		}
	}
}

func TestTrueCostsAndResetsReachEveryNode(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: parsed(t, "limits: [{name: units, rate: 1000/hour}, {name: slots, concurrency: 9}]")})
	alice := node.Subject{Key: "alice"}
	out := s.check(0, node.Request{Key: "alice", Cost: 50})
	s.wantUsed("slots", alice, 1)
	out.FinishWith(node.Cost{Units: 99}, node.Cost{Limit: "units", Units: 10})
	out.FinishWith(node.Cost{Units: 500})
	s.check(1, node.Request{Key: "alice", Cost: node.NoCost}).FinishWith(node.Cost{Units: 30})
	s.wantUsed("units", alice, 40)
	s.wantUsed("slots", alice, 0)

	s.check(2, node.Request{Key: "alice"})
	s.Run(time.Second)
	s.must(s.ResetUsage(0, "", alice))
	s.wantUsed("units", alice, 0)
	s.wantUsed("slots", alice, 1)
	if s.ResetUsage(0, "nope", alice) == nil || s.ResetUsage(0, "", node.Subject{}) == nil {
		t.Error("a reset of nothing gave no error")
	}
}

func TestOverridesSpreadAndEnd(t *testing.T) {
	s := newStory(t, sim.Config{Nodes: 3, Policy: perMinute(10)})
	acme := node.Subject{Client: "acme"}
	set := func(of node.Subject, o node.Override, lasts time.Duration) string {
		id, err := s.SetOverride(0, of, o, lasts)
		s.must(err)
		s.Run(time.Second)
		return id
	}
	id := set(acme, node.Override{Limit: "api", Rate: policy.PerMinute(500)}, time.Hour)
	set(node.Subject{Addr: netip.MustParseAddr("192.0.2.1")}, node.Override{Block: true}, 20*time.Second)
	late := s.start(nil)
	s.set(1, 20)
	blocked := node.Request{Client: "other", Addr: netip.MustParseAddr("192.0.2.1")}
	if raised, out := s.check(late, node.Request{Client: "acme"}), s.check(2, blocked); raised.Limit != 500 || out.Reason != node.ReasonBlocked {
		t.Errorf("got %+v and %+v", raised.Decision, out.Decision)
	}
	s.Run(20 * time.Second)
	if all, out := s.Overrides(2), s.check(2, blocked); len(all) != 1 || all[0].ID != id || all[0].Subject != "client acme" || !out.Allowed {
		t.Errorf("after the block: %+v and %+v", all, out.Decision)
	}
	s.must(s.RemoveOverride(late, id))
	s.Run(time.Second)
	if err, u := s.RemoveOverride(0, id), s.usage(0, "api", acme); !errors.Is(err, node.ErrNoOverride) || u.Limit != 20 || u.Used != 1 {
		t.Errorf("after its removal: %v and %+v", err, u)
	}
	for lasts, o := range map[time.Duration]node.Override{0: {Block: true}, time.Hour: {Limit: "api", Concurrency: 1}} {
		if _, err := s.SetOverride(0, acme, o, lasts); err == nil {
			t.Errorf("%+v for %v was taken", o, lasts)
		}
	}
}

func TestOnlookersAndColdCachesLeaveAProClientItsRate(t *testing.T) {
	plan, down := "pro", false
	source := policy.SourceFunc(func(context.Context, policy.TokenDigest) (policy.Account, bool, error) {
		if down {
			return policy.Account{}, false, errors.New("down")
		}
		return policy.Account{Plan: plan}, plan != "", nil
	})
	s := newStory(t, sim.Config{
		Nodes:  3,
		Policy: parsed(t, "limits: [{name: api, by: token, rate: 10/s, algorithm: token-bucket, plans: {pro: 100/s}}]"),
	}.WithPlans(&sim.Plans{Source: source, Delay: 3 * time.Millisecond, TTL: 5 * time.Second}))
	req := node.Request{Token: "t"}
	send := func(requests int, meanwhile func()) (last sim.Outcome) {
		for i := range requests {
			last = s.check(0, req)
			s.Run(15 * time.Millisecond)
			if i%25 == 24 {
				meanwhile()
			}
		}
		return last
	}
	send(25, func() {})
	down = true
	send(150, func() {
		s.usage(1, "api", node.Subject{Token: "t"})
		s.check(2, req)
	})
	if _, found := s.problem(2, "plan_source_failing"); !found {
		t.Errorf("got %+v", s.Problems(2))
	}
	s.Run(300 * time.Millisecond)
	for number := range 3 {
		if u := s.usage(number, "api", node.Subject{Token: "t", Plan: "pro"}); u.Remaining < 99 {
			t.Errorf("node %d has %d left", number, u.Remaining)
		}
	}

	// A token that the source has denied is no longer given the benefit of the doubt.
	plan, down = "", false
	if last := send(400, func() {}); last.Limit != 10 || last.Remaining > 10 {
		t.Errorf("after its account is gone: %+v", last.Decision)
	}
}

func TestMisspeltNamesAreCountedAndWarnedOfOnce(t *testing.T) {
	var log bytes.Buffer
	source := policy.SourceFunc(func(context.Context, policy.TokenDigest) (policy.Account, bool, error) {
		return policy.Account{Plan: "Pro"}, true, nil
	})
	s := newStory(t, sim.Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), Policy: parsed(t, `
clients: {default_plan: free}
priorities: [{plan: gold, match: {path: /pay}, priority: high}]
limits:
  - {name: api, rate: 100/min, plans: {pro: 1000/min}}
  - {name: export, match: {path: /export}, rate: 100/min}
  - {name: slots, concurrency: 99, reserved: [{plan: staff, slots: 1}]}`)}.WithPlans(&sim.Plans{Source: source}))
	for _, plan := range []string{"", "free", "pro", "gold", "staff", "por", "por"} {
		s.check(0, node.Request{Plan: plan}).Finish()
	}
	s.check(0, node.Request{Token: "t"}).Finish()
	for _, limit := range []string{"", "api", "export", "apo", "apo", "slots"} {
		s.check(0, node.Request{}).FinishWith(node.Cost{Limit: limit, Units: 2})
	}
	if got, want := s.Mistakes(0), map[string]uint64{"unknown_plan": 3, "unknown_cost_limit": 3}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, value := range []string{"por", "Pro", "apo", "slots"} {
		if strings.Count(log.String(), "value="+value) != 1 {
			t.Errorf("want one warning of %s in\n%s", value, &log)
		}
	}
}

func TestPeekForetellsACheckAndChargesNothing(t *testing.T) {
	for _, terms := range []string{
		"rate: 5/min", "rate: 5/min, algorithm: sliding-log", "rate: 5/min, algorithm: fixed-window", "rate: 5/min, algorithm: token-bucket",
		"rate: 5/min, algorithm: leaky-bucket, queue: 4", "concurrency: 5", "rate: 0/min", "rate: unlimited", "rate: 2/min, shadow: true",
		"by: global, rate: 10/min, priority: low", "concurrency: 5, reserved: [{plan: pro, slots: 2}]",
	} {
		for _, cost := range []int64{0, 2, 11} {
			s := newStory(t, sim.Config{Policy: parsed(t, fmt.Sprintf("limits: [{name: api, %s}]", terms))})
			req := node.Request{Key: "k", Cost: cost}
			for i := range 12 {
				peeked, err := s.Peek(0, req)
				s.must(err)
				got := s.check(0, req).Decision
				if peeked.Reason != got.Reason || peeked.Remaining != got.Remaining || peeked.RetryAfter > got.RetryAfter {
					t.Fatalf("%s, cost %d, request %d: peeked %+v, got %+v", terms, cost, i, peeked, got)
				}
			}
		}
	}
}

func TestUsageSaysWhetherOneMoreWouldPass(t *testing.T) {
	s := newStory(t, sim.Config{Policy: perMinute(5)})
	for used := range int64(6) {
		if u := s.usage(0, "api", node.Subject{Key: "k"}); u.Used != used || !u.Allowed || u.NextAllowed != (used < 5) {
			t.Errorf("got %+v", u)
		}
		s.check(0, node.Request{Key: "k"})
	}
}

func TestAddressesThatStandForIPv4Clients(t *testing.T) {
	const text = `
exempt: {addresses: [10.0.0.0/8, 198.51.100.7]}
limits: [{name: api, by: ip, rate: 1/hour, overrides: {198.51.100.8: 9/hour}}]`
	from := func(addr string) node.Request { return node.Request{Addr: netip.MustParseAddr(addr)} }
	for _, c := range []struct {
		first, second string
		shared        bool
	}{
		{"64:ff9b::192.0.2.1", "64:ff9b::192.0.2.2", false},
		{"64:ff9b::192.0.2.1", "192.0.2.1", true},
		{"64:ff9b::10.0.0.1", "64:ff9b::10.0.0.1", true},
		{"64:ff9b::10.0.0.1", "64:ff9b::10.0.0.2", false},
		{"64:ff9b:1::192.0.2.1", "64:ff9b:1::192.0.2.2", false},
		{"::ffff:0:192.0.2.1", "::192.0.2.1", true},
		{"2001:0:4136:e378:8000:63bf:3fff:fdd2", "192.0.2.45", true},
		{"2001:0:4136:e378:8000:63bf:3fff:fdd2", "2001:0:4136:e378:8000:63bf:3fff:fdd3", false},
		{"2001:db8::192.0.2.1", "2001:db8::192.0.2.2", true},
	} {
		s := newStory(t, sim.Config{Policy: parsed(t, text)})
		if first, second := s.check(0, from(c.first)), s.check(0, node.Request{Key: c.second}); !first.Allowed || second.Allowed == c.shared {
			t.Errorf("%s and %s: %v and %v", c.first, c.second, first.Reason, second.Reason)
		}
	}
	s := newStory(t, sim.Config{Policy: parsed(t, text)})
	exempt, raised := s.check(0, from("64:ff9b::198.51.100.7")), s.check(0, from("64:ff9b::198.51.100.8"))
	shown := s.usage(0, "api", node.Subject{Addr: netip.MustParseAddr("64:ff9b::198.51.100.8")}).Subject
	if exempt.Reason != node.ReasonExempt || raised.Limit != 9 || shown != "address 198.51.100.8" {
		t.Errorf("got %+v and %+v, shown as %s", exempt.Decision, raised.Decision, shown)
	}
}
