package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// checkNode is a lone node with no sockets or goroutines, so it can run on a fake clock.
type checkNode struct {
	*Node
	t testing.TB
}

func checkStart(t testing.TB, text string, args ...any) checkNode {
	t.Helper()
	cfg := Config{Policy: rigParse(t, fmt.Sprintf(text, args...)), Logger: slog.New(slog.DiscardHandler)}
	n := checkNode{newNode(cfg.withDefaults()), t}
	own, err := n.ownPolicy()
	if err == nil {
		err = n.newReplica(own)
	}
	if err != nil {
		t.Fatal(err)
	}
	n.setReady()
	return n
}

func (n checkNode) use(text string) {
	n.t.Helper()
	if _, err := n.SetPolicy(rigParse(n.t, text), ""); err != nil {
		n.t.Fatal(err)
	}
}

func (n checkNode) stop() {
	n.closed.Store(true)
	close(n.closing)
}

func (n checkNode) check(req Request) *Result {
	n.t.Helper()
	res, err := n.Check(n.t.Context(), req)
	if err != nil {
		n.t.Fatal(err)
	}
	return res
}

// admits returns how many of some requests pass, and finishes none.
func (n checkNode) admits(requests int, req Request) (admitted int) {
	n.t.Helper()
	for range requests {
		if n.check(req).Allowed {
			admitted++
		}
	}
	return admitted
}

func (n checkNode) wantUsed(limit, key string, want int64) {
	n.t.Helper()
	if used := n.rules().Find(limit).Used(n.t.Context(), n.now(), &Request{Key: key}); used != want {
		n.t.Errorf("%d of %s is used, want %d", used, limit, want)
	}
}

// counted is how often the policy's first limit has decided for a reason.
func (n checkNode) counted(r Reason) uint64 {
	return n.rules().Limits()[0].Counts().Load(r)
}

// checkAlgorithms runs a test on a fake clock for each algorithm of rate.
func checkAlgorithms(t *testing.T, test func(t *testing.T, algorithm string)) {
	for _, algorithm := range []string{"sliding-window", "sliding-log", "fixed-window", "token-bucket", "leaky-bucket"} {
		t.Run(algorithm, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, algorithm) }) })
	}
}

func TestCheckEdgeAmounts(t *testing.T) {
	checkAlgorithms(t, func(t *testing.T, algorithm string) {
		n := checkStart(t, `
limits:
  - {name: none, algorithm: %[1]s, rate: 0/min}
  - {name: one, algorithm: %[1]s, rate: 1/min, plans: {barred: 0/min}}
  - {name: big, algorithm: %[1]s, rate: 100000000/day}
  - {name: huge, algorithm: %[1]s, rate: %[2]d/day}`, algorithm, int64(math.MaxInt64-1))
		for _, req := range []Request{{Limits: []string{"none"}}, {Limits: []string{"one"}, Plan: "barred"}} {
			if d := n.check(req).Decision; d.Allowed || d.Reason != ReasonLimited || d.RetryAfter != 0 || d.Limit != 0 {
				t.Errorf("limit 0: %+v", d)
			}
		}
		if d := n.check(Request{Limits: []string{"one"}, Key: "a", Cost: 2}).Decision; d.Reason != ReasonTooCostly || d.RetryAfter != 0 {
			t.Errorf("a cost above the limit: %+v", d)
		}
		if d, err := n.Allow(t.Context(), "one", "a"); err != nil || !d.Allowed || d.Remaining != 0 {
			t.Errorf("limit 1: %+v, %v", d, err)
		}
		d, _ := n.Allow(t.Context(), "one", "a")
		if time.Sleep(d.RetryAfter); d.Allowed || !n.check(Request{Limits: []string{"one"}, Key: "a"}).Allowed {
			t.Errorf("the second request should pass after RetryAfter, and not before: %+v", d)
		}
		for _, limit := range []string{"big", "huge"} {
			first, second := n.check(Request{Limits: []string{limit}}), n.check(Request{Limits: []string{limit}, Cost: math.MaxInt64})
			if !first.Allowed || first.Remaining < 1000 || second.Reason != ReasonTooCostly {
				t.Errorf("%s: %+v, then %+v", limit, first.Decision, second.Decision)
			}
		}
	})
}

func TestCheckAcrossAWindowsEdge(t *testing.T) {
	for algorithm, want := range map[string]int{"sliding-window": 10, "sliding-log": 10, "token-bucket": 10, "fixed-window": 20} {
		synctest.Test(t, func(t *testing.T) {
			n := checkStart(t, "limits: [{name: api, rate: 10/min, algorithm: %s}]", algorithm)
			time.Sleep(59 * time.Second)
			got := n.admits(10, Request{})
			time.Sleep(2 * time.Second)
			if got += n.admits(10, Request{}); got != want {
				t.Errorf("%s admitted %d, want %d", algorithm, got, want)
			}
		})
	}
}

func TestCheckCountsByClient(t *testing.T) {
	at := netip.MustParseAddr
	a, b, digest := at("203.0.113.1"), at("203.0.113.2"), policy.DigestToken("t1")
	tenant := func(value string) map[string][]string { return map[string][]string{"X-Tenant": {value}} }
	for i, tc := range []struct {
		by            string
		first, second Request
		shared        bool
	}{
		{"client", Request{Token: "t1", Addr: a}, Request{Token: "t2", Addr: b}, true},
		{"client", Request{Token: "t1", Addr: a}, Request{Token: "solo", Addr: a}, false},
		{"client", Request{Token: "made", Addr: a}, Request{Token: "up", Addr: a}, true},
		{"client", Request{Token: "made", Addr: a}, Request{Token: "made", Addr: b}, false},
		{"client", Request{TokenDigest: &digest}, Request{Key: "acme"}, true},
		{"client", Request{Client: "acme"}, Request{Token: "t1"}, true},
		{"token", Request{Token: "t1"}, Request{Token: "t2"}, false},
		{"token", Request{Token: "made", Addr: a}, Request{Key: "made", Addr: b}, true},
		{"token", Request{Addr: a}, Request{Addr: b}, false},
		{"token", Request{Addr: a}, Request{Token: a.String()}, false},
		{"ip", Request{Token: "t1", Addr: a}, Request{Token: "solo", Addr: at("::ffff:203.0.113.1")}, true},
		{"ip", Request{Addr: a}, Request{Key: "203.0.113.1:443"}, true},
		{"ip", Request{Addr: at("2001:db8::1")}, Request{Addr: at("2001:db8::ffff:0:0:2")}, true},
		{"ip", Request{Addr: at("2001:db8::1")}, Request{Addr: at("2001:db8:0:1::1")}, false},
		{"header:x-tenant", Request{Header: tenant("x"), Addr: a}, Request{Header: tenant("x"), Addr: b}, true},
		{"header:x-tenant", Request{Header: tenant("x"), Addr: a}, Request{Header: tenant("y"), Addr: a}, false},
		{"header:x-tenant", Request{Addr: a}, Request{Addr: b}, false},
		{"global", Request{Key: "x", Addr: a}, Request{Token: "t1", Addr: b}, true},
	} {
		n := checkStart(t, `
clients: {tokens: {t1: {client: acme}, t2: {client: acme}, solo: pro}}
limits: [{name: api, by: "%s", rate: 1/hour}]`, tc.by)
		if first, second := n.check(tc.first), n.check(tc.second); !first.Allowed || second.Allowed == tc.shared {
			t.Errorf("case %d, by %s: %v and then %v, want one counter to be %v", i, tc.by, first.Reason, second.Reason, tc.shared)
		}
	}
}

func TestCheckTerms(t *testing.T) {
	const text = `
clients: {default_plan: free, tokens: {pro: pro, vip: {client: vip, plan: pro}, probe: {client: probe}}}
exempt: {paths: [/healthz], addresses: [10.0.0.0/8]}
limits:
  - name: api
    rate: 1/hour
    plans: {free: 4/hour, pro: 10/hour, bulk: {rate: 10/hour, cost: 2}, staff: unlimited}
    overrides: {vip: 15/hour, 203.0.113.9: 0/hour}
    exempt: {clients: [probe]}
    costs: [{match: {path: /export}, cost: 3}, {match: {path: /ping}, cost: 0}]`
	for _, tc := range []struct {
		req  Request
		want int
	}{
		{Request{}, 4}, {Request{Plan: "other"}, 1}, {Request{Token: "pro"}, 10}, {Request{Token: "pro", Plan: "free"}, 4},
		{Request{Plan: "bulk"}, 5}, {Request{Plan: "staff"}, 20}, {Request{Token: "vip"}, 15},
		{Request{Addr: netip.MustParseAddr("203.0.113.9")}, 0}, {Request{Addr: netip.MustParseAddr("10.1.2.3")}, 20},
		{Request{Path: "/healthz"}, 20}, {Request{Path: "/x/../healthz"}, 4}, {Request{Token: "probe"}, 20},
		{Request{Token: "pro", Path: "/export"}, 3}, {Request{Token: "pro", Path: "//%65xport"}, 3}, {Request{Path: "/ping"}, 20},
		{Request{Token: "pro", Path: "/export", Cost: 5}, 2}, {Request{Cost: NoCost}, 20},
	} {
		if got := checkStart(t, text).admits(20, tc.req); got != tc.want {
			t.Errorf("%+v: %d of 20 passed, want %d", tc.req, got, tc.want)
		}
	}
}

func TestCheckChargesAllOrNone(t *testing.T) {
	n := checkStart(t, `
limits:
  - {name: trial, rate: 1/hour, shadow: true}
  - {name: wide, rate: 10/hour}
  - {name: slots, concurrency: 5}
  - {name: narrow, rate: 2/hour}`)
	if got := n.admits(4, Request{Key: "a"}); got != 2 || n.counted(api.Shadowed) != 3 {
		t.Errorf("%d passed and %d were shadowed, want 2 and 3", got, n.counted(api.Shadowed))
	}
	res := n.check(Request{Key: "a"})
	var got []string
	for _, d := range res.Limits {
		got = append(got, fmt.Sprint(d.Name, " ", d.Reason, " ", d.Remaining))
	}
	if want := []string{"wide allowed 8", "slots allowed 3", "narrow limited 0"}; res.Name != "narrow" || !slices.Equal(got, want) {
		t.Errorf("refused by %s with %q, want %q", res.Name, got, want)
	}
	res.Finish(Cost{Units: 5})
	n.wantUsed("wide", "a", 2)
	n.wantUsed("slots", "a", 2)
}

func TestCheckAllChargesACounterOnce(t *testing.T) {
	n := checkStart(t, "limits: [{name: site, by: global, rate: 100/hour}, {name: api, rate: 5/hour}]")
	res, _, err := n.CheckAll(t.Context(), Request{Key: "a"}, Request{Key: "b", Cost: 4})
	if err != nil || !res.Allowed || len(res.Limits) != 3 {
		t.Fatal(res, err)
	}
	n.wantUsed("site", "", 4)
	res.Finish(Cost{Limit: "site", Units: 6})
	res, each, err := n.CheckAll(t.Context(), Request{Key: "a"}, Request{Key: "b", Cost: 4})
	if err != nil || res.Allowed || !each[0].Allowed || each[1].Allowed {
		t.Errorf("%+v, %+v, %v", res, each, err)
	}
	n.wantUsed("site", "", 6)
	n.wantUsed("api", "a", 1)
}

func TestCheckErrors(t *testing.T) {
	n := checkStart(t, "limits: [{name: api, rate: 1/hour}, {name: slots, concurrency: 1}]")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	fails := func(ctx context.Context, limit string, want error) {
		t.Helper()
		_, err := n.Allow(ctx, limit, "a")
		for _, err := range []error{err, n.Wait(ctx, limit, "a")} {
			if !errors.Is(err, want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	}
	fails(t.Context(), "secret", ErrUnknownLimit)
	fails(t.Context(), "slots", ErrNeedsCheck)
	fails(ended, "api", context.Canceled)
	if _, err := n.Check(t.Context(), Request{Key: "a", Cost: -1}); err == nil {
		t.Error("a negative cost was taken")
	}
	n.stop()
	fails(t.Context(), "api", ErrClosed)
	n.wantUsed("api", "a", 0)
}

func TestAllowAllocatesNothing(t *testing.T) {
	for _, terms := range []string{
		"rate: 1000000/hour", "rate: 1000000/hour, by: token", "rate: 1/hour, by: ip", "rate: 1/hour, ban: 1h",
		"rate: 1000000/hour, by: global, priority: low",
	} {
		synctest.Test(t, func(t *testing.T) {
			n, ctx := checkStart(t, "limits: [{name: api, %s}]", terms), t.Context()
			// The mean is rounded down, which leaves out the few times that a key's counts grow.
			if allocs := testing.AllocsPerRun(1000, func() { _, _ = n.Allow(ctx, "api", "alice") }); allocs != 0 {
				t.Errorf("%s: %v allocations", terms, allocs)
			}
		})
	}
}

func TestCheckIntoAllocatesNothing(t *testing.T) {
	n := checkStart(t, "limits: [{name: api, by: token, rate: 1000000/hour}, {name: ip, by: ip, rate: 1000000/hour}, {name: slots, concurrency: 9}]")
	ctx, req := t.Context(), Request{Path: "/", Token: "secret", Addr: netip.MustParseAddr("192.0.2.1")}
	var res Result
	allocs := testing.AllocsPerRun(1000, func() {
		if err := n.CheckInto(ctx, req, &res); err != nil || len(res.Limits) != 3 {
			t.Fatal(res.Limits, err)
		}
		res.Finish()
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestCheckAsksThePlanSource(t *testing.T) {
	source := policy.SourceFunc(func(_ context.Context, token policy.TokenDigest) (policy.Account, bool, error) {
		return policy.Account{Client: "acme", Plan: "pro"}, token == policy.DigestToken("known"), nil
	})
	r := startRig(t, Config{Plans: source, Policy: rigParse(t, "limits: [{name: api, rate: 1/hour, plans: {pro: 50/hour}}]")})
	n := checkNode{r.Node, t}
	awaitEqual(t, "the known token's limit", 50, func() int64 { return n.check(Request{Token: "known"}).Limit })
	n.wantUsed("api", "acme", 1)
	if got := n.check(Request{Token: "unknown"}).Limit; got != 1 {
		t.Errorf("an unknown token has a limit of %d", got)
	}
}

func TestCheckSettlesTheTrueCost(t *testing.T) {
	for _, algorithm := range []string{"sliding-window", "sliding-log", "fixed-window", "token-bucket"} {
		synctest.Test(t, func(t *testing.T) {
			n := checkStart(t, "limits: [{name: units, rate: 100/min, algorithm: %s}, {name: slots, concurrency: 1}]", algorithm)
			res := n.check(Request{Key: "a", Cost: 50})
			res.Finish(Cost{Units: 10})
			res.Finish(Cost{Units: 99})
			n.wantUsed("units", "a", 10)
			n.check(Request{Key: "a", Cost: NoCost}).Finish(Cost{Limit: "units", Units: 140})
			n.wantUsed("units", "a", 150)
			n.wantUsed("slots", "a", 0)
			d := n.check(Request{Key: "a"}).Decision
			if time.Sleep(d.RetryAfter); d.RetryAfter < 30*time.Second || !n.check(Request{Key: "a"}).Allowed {
				t.Errorf("%s: debt should delay the next request by as long as it says: %+v", algorithm, d)
			}
		})
	}
}

// BenchmarkSlotAgainstAllow reports the cost of taking and freeing a slot as a
// multiple of Allow. The two take turns, so that both see the same machine.
func BenchmarkSlotAgainstAllow(b *testing.B) {
	n := checkStart(b, "limits: [{name: api, rate: 1000000000000/min}, {name: slots, concurrency: 8}]")
	ctx, req := b.Context(), Request{Limits: []string{"slots"}, Key: "alice"}
	const batch = 1000
	var ratios []float64
	for b.Loop() {
		start := time.Now()
		for range batch {
			if d, err := n.Allow(ctx, "api", "alice"); err != nil || !d.Allowed {
				b.Fatal(d, err)
			}
		}
		allow := time.Since(start)
		for range batch {
			res, err := n.Check(ctx, req)
			if err != nil || !res.Allowed {
				b.Fatal(res, err)
			}
			res.Finish()
		}
		ratios = append(ratios, float64(time.Since(start)-allow)/float64(allow))
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "slot/allow")
}
