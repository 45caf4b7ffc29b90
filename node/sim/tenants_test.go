package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// tenancy is a cluster whose requests come one at a time, each to the next node.
type tenancy struct {
	*Cluster
	t    *testing.T
	next int
}

func startTenancy(t *testing.T, cfg Config, text string) *tenancy {
	t.Helper()
	var err error
	if cfg.Policy, err = policy.Parse([]byte(text)); err != nil {
		t.Fatal(err)
	}
	c, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return &tenancy{Cluster: c, t: t}
}

func (c *tenancy) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *tenancy) ask(req node.Request) (out Outcome) {
	c.t.Helper()
	c.next++
	for !c.Running(c.next % c.Nodes()) {
		c.next++
	}
	ended := false
	c.must(c.Check(c.next%c.Nodes(), req, func(o Outcome) { out, ended = o, true }))
	for c.Run(5 * ms); !ended; {
		c.Run(ms)
	}
	return out
}

// expectAdmitted sends requests until one is refused, and returns the refusal.
func (c *tenancy) expectAdmitted(what string, want int, req node.Request) (out Outcome) {
	c.t.Helper()
	got := 0
	for out = c.ask(req); out.Allowed && got <= want; out = c.ask(req) {
		got++
	}
	if got != want {
		c.t.Errorf("%s: admitted %d, want %d; then %+v", what, got, want, out.Decision)
	}
	return out
}

func (c *tenancy) mistakes(kind string) (n uint64) {
	for i := range c.Nodes() {
		n += c.Mistakes(i)[kind]
	}
	return n
}

func hourly(limit string, n int64) map[string]policy.Terms {
	return map[string]policy.Terms{limit: {Rate: policy.PerHour(n)}}
}

func TestEachTenantGetsItsOwnRate(t *testing.T) {
	tenants := sized(300, 100_000)
	c := startTenancy(t, Config{Nodes: 20, Network: realZones.network}, "limits: [{name: api, rate: 1/hour}]")
	// Each takes all but one unit of its rate, then the last, and then finds none.
	for round, allowed := range []bool{true, true, false} {
		right := 0
		for i := range tenants {
			amount, cost := int64(100+i), int64(1)
			if round == 0 {
				cost = amount - 1
			}
			req := node.Request{Client: fmt.Sprint("tenant", i), Terms: hourly("api", amount), Cost: cost}
			c.must(c.Check((i+7*round)%20, req, func(o Outcome) {
				if o.Allowed == allowed && o.Limit == amount && o.Remaining == int64(max(0, 1-round)) {
					right++
				}
			}))
			c.Run(20 * time.Microsecond)
		}
		if c.Run(time.Second); right != tenants {
			t.Errorf("round %d: %d of %d tenants got the right answer", round, right, tenants)
		}
	}
}

func TestTermsFollowTheOrderOfPrecedence(t *testing.T) {
	plans := policy.ContractFunc(func(_ context.Context, token policy.TokenDigest) (policy.Contract, bool, error) {
		contract := policy.Contract{Account: policy.Account{Client: "acme"}, Terms: hourly("api", 7)}
		if token == policy.DigestToken("wrong") {
			contract.Terms = map[string]policy.Terms{"api": {Concurrency: 3}, "apii": {Burst: 1}}
		}
		return contract, true, nil
	})
	c := startTenancy(t, Config{Nodes: 3}.WithPlans(&Plans{Source: plans}), "limits: [{name: api, rate: 2/hour, plans: {pro: 3/hour}, overrides: {acme: 5/hour}}]")
	c.expectAdmitted("the limit", 2, node.Request{Client: "other"})
	c.expectAdmitted("the plan", 1, node.Request{Client: "other", Plan: "pro"})
	req := node.Request{Client: "acme", Plan: "pro"}
	c.expectAdmitted("the policy's override", 5, req)
	req.Token = "wrong"
	c.expectAdmitted("unfit terms from the plan source", 0, req)
	if c.mistakes("bad_terms") != 1 || c.mistakes("unknown_terms_limit") != 1 {
		t.Errorf("a wrong contract was not counted: %v", c.Mistakes(c.next%3))
	}
	req.Token = "right"
	c.expectAdmitted("the plan source", 7-5, req)
	req.Terms = hourly("api", 10)
	c.expectAdmitted("the request", 10-7, req)
	_, err := c.SetOverride(0, node.Subject{Client: "acme"}, node.Override{Limit: "api", Rate: policy.PerHour(14)}, time.Minute)
	c.must(err)
	c.Run(time.Second)
	c.expectAdmitted("the operator", 14-10, req)
	c.Run(time.Minute)
	if out := c.ask(req); out.Allowed || out.Limit != 10 {
		t.Errorf("after the override: %+v", out.Decision)
	}
	req.Terms = map[string]policy.Terms{"api": {Concurrency: 1}}
	if err := c.Check(0, req, nil); !errors.Is(err, node.ErrBadTerms) {
		t.Errorf("slots for a rate: %v", err)
	}
}

func TestAnAnchorHoldsOnEveryNodeAndUnderAnOverride(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3, Start: time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC)},
		"limits: [{name: spend, rate: 1/month, algorithm: fixed-window}]")
	ninth := policy.AnchorOn(time.Date(2027, 1, 9, 0, 0, 0, 0, time.UTC))
	req := node.Request{Client: "acme", Terms: map[string]policy.Terms{"spend": {Rate: policy.PerMonth(3), Anchor: ninth}}}
	for range 3 {
		c.ask(req)
		c.next-- // the others learn the anchor only from the counts
	}
	c.Skip(24 * time.Hour)
	c.Run(10 * time.Second) // a sweep
	c.next++
	c.expectAdmitted("on the first of the month", 0, req)
	c.Skip(8 * 24 * time.Hour)
	c.expectAdmitted("on the ninth", 3, req)
	c.Skip(21 * 24 * time.Hour)
	c.must(c.Restart(2, c.Snapshot(2)))
	_, err := c.SetOverride(0, node.Subject{Client: "acme"}, node.Override{Limit: "spend", Rate: policy.PerMonth(4)}, time.Hour)
	c.must(err)
	c.Run(10 * time.Second)
	c.expectAdmitted("under an override", 1, req)
}

func TestLimitsFromTheCallSite(t *testing.T) {
	c := startTenancy(t, Config{Nodes: 3}, "call_site_limits: true")
	req := node.Request{Limits: []string{"search"}, Key: "ann", Terms: hourly("search", 4)}
	c.expectAdmitted("a rate", 4, req)
	c.expectAdmitted("slots", 2, node.Request{Also: []string{"jobs"}, Key: "ann", Terms: map[string]policy.Terms{"jobs": {Concurrency: 2}}})
	c.Run(time.Second)
	if usage, err := c.UsageOf(1, "search", node.Subject{Key: "ann"}); err != nil || usage[0].Used != 4 || usage[0].Limit != 4 {
		t.Errorf("usage: %+v, %v", usage, err)
	}
	_, err := c.SetOverride(1, node.Subject{Key: "ann"}, node.Override{Limit: "search", Rate: policy.PerHour(6)}, time.Minute)
	c.must(err)
	c.Run(time.Second)
	c.expectAdmitted("an override", 2, req)
	if err := c.Check(0, node.Request{Limits: []string{"search"}}, nil); !errors.Is(err, node.ErrUnknownLimit) {
		t.Errorf("no terms: %v", err)
	}
	if c.ask(node.Request{Terms: hourly("search", 4)}); c.mistakes("unknown_terms_limit") != 1 {
		t.Error("terms that applied to nothing were not counted")
	}
	closed := startTenancy(t, Config{}, "limits: [{name: api, rate: 1/s}]")
	if err := closed.Check(0, req, nil); !errors.Is(err, node.ErrUnknownLimit) {
		t.Errorf("without call_site_limits: %v", err)
	}
}

func TestEachDimensionHasItsOwnCounters(t *testing.T) {
	attr := func(client, model string) node.Request {
		return node.Request{Client: client, Attrs: map[string]string{"model": model}}
	}
	cookie := func(text string) node.Request { return node.Request{Header: map[string][]string{"Cookie": {text}}} }
	for by, r := range map[string]struct{ one, same, other node.Request }{
		`"attr:model"`:                         {attr("a", "large"), attr("b", "large"), attr("a", "small")},
		`[client, "attr:model"]`:               {attr("a", "large"), attr("a", "large"), attr("b", "large")},
		`["attr:model", client]`:               {attr("a", "large"), attr("a", "large"), attr("a", "small")},
		`"query:user"`:                         {node.Request{Query: "user=ann"}, node.Request{Query: "x=1&%75ser=%61nn&user=bob"}, node.Request{Query: "user=bob"}},
		`"cookie:id"`:                          {cookie("id=1"), cookie(`x=2; id="1"`), cookie("id=2")},
		`host`:                                 {node.Request{Host: "a.example"}, node.Request{Host: "A.example.:443"}, node.Request{Host: "b.example"}},
		`"param:id", match: {path: "/u/{id}"}`: {node.Request{Path: "/u/ann"}, node.Request{Path: "/u/%61nn/"}, node.Request{Path: "/u/bob"}},
	} {
		c := startTenancy(t, Config{}, "limits: [{name: api, rate: 2/hour, by: "+by+"}]")
		c.expectAdmitted(by, 2, r.one)
		c.expectAdmitted(by+", spelt otherwise", 0, r.same)
		c.expectAdmitted(by+", another value", 2, r.other)
		if n := c.mistakes("missing_value"); n != 0 {
			t.Errorf("%s: %d values were missed", by, n)
		}
	}
}

func TestSpellingsOfACookieShareAnAllowance(t *testing.T) {
	cookie := func(lines ...string) node.Request { return node.Request{Header: map[string][]string{"Cookie": lines}} }
	c := startTenancy(t, Config{}, `limits: [{name: api, rate: 2/hour, by: "cookie:id"}]`)
	c.expectAdmitted("plain", 2, cookie("id=abc"))
	for _, text := range []string{
		"id=%61bc", "id=%61%62%63", "id= abc", "id=\tabc ; x=1", "id =abc", `id="abc"`, `id= "%61bc"`, `id=" abc"`, "id=%22abc%22",
		`id="\141bc"`, `id="a\bc"`, "id=abc; id=other", "xid=1;id=abc",
	} {
		c.expectAdmitted(text, 0, cookie("x=1", text))
	}
	for _, text := range []string{"id=ABC", "id=%2561bc", "id=abc%", "id=abc%6", "id=a+bc", `id=abc\`, `id="abc\400"`, "id=é"} {
		c.expectAdmitted(text, 2, cookie(text))
	}
	c.expectAdmitted("an escape beside a broken one", 0, cookie("id=%61bc%"))
	if n := c.mistakes("missing_value"); n != 0 {
		t.Errorf("%d values were missed", n)
	}
	// net/http passes over the first of these, and others take it.
	c.expectAdmitted("an unclear cookie", 2, cookie(`id=1\; id=abc`))
	c.expectAdmitted("another unclear cookie", 0, cookie(`id=2\; id=abc`))
	if n := c.mistakes("missing_value"); n != 4 {
		t.Errorf("%d of 4 unclear values were counted as missing", n)
	}
}

func TestAMissingValueIsLimitedAndCounted(t *testing.T) {
	one, two := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	for by, fromAnotherAddress := range map[string]int{`"attr:model"`: 2, `[client, "attr:model"]`: 0} {
		c := startTenancy(t, Config{}, "limits: [{name: api, rate: 2/hour, by: "+by+"}]")
		c.expectAdmitted(by, 2, node.Request{Client: "acme", Addr: one})
		c.expectAdmitted(by+", from another address", fromAnotherAddress, node.Request{Client: "acme", Addr: two})
		if n := c.mistakes("missing_value"); n != uint64(4+fromAnotherAddress) {
			t.Errorf("%s: %d mistakes", by, n)
		}
	}
}

func TestAnOverrideOfAClientAppliesToEachOfItsTokens(t *testing.T) {
	for _, by := range []string{"token", "[token, ip]"} {
		c := startTenancy(t, Config{}, `
clients: {tokens: {tok-1: {client: acme}, tok-2: {client: acme}, tok-3: {client: other}}}
limits: [{name: api, rate: 1/hour, by: `+by+`}]`)
		set := func(of node.Subject, o node.Override) {
			o.Limit = "api"
			_, err := c.SetOverride(0, of, o, time.Hour)
			c.must(err)
			c.Run(time.Second)
		}
		set(node.Subject{Client: "acme"}, node.Override{Rate: policy.PerHour(3)})
		set(node.Subject{Token: "tok-2"}, node.Override{Rate: policy.PerHour(2)})
		c.expectAdmitted(by+", a listed token", 3, node.Request{Token: "tok-1"})
		c.expectAdmitted(by+", a token that the application names", 3, node.Request{Token: "tok-4", Client: "acme"})
		c.expectAdmitted(by+", a token with its own override", 2, node.Request{Token: "tok-2"})

		set(node.Subject{Client: "acme"}, node.Override{Block: true})
		for _, token := range []string{"tok-1", "tok-2"} {
			if out := c.ask(node.Request{Token: token}); out.Reason != node.ReasonBlocked {
				t.Errorf("by %s, %s: %+v", by, token, out.Decision)
			}
		}
		c.expectAdmitted(by+", another client", 1, node.Request{Token: "tok-3"})
	}
}

func TestAnOverrideOfAListAppliesToEachCombination(t *testing.T) {
	c := startTenancy(t, Config{}, `limits: [{name: api, rate: 1/hour, by: [client, "attr:model"]}]`)
	_, err := c.SetOverride(0, node.Subject{Client: "acme"}, node.Override{Limit: "api", Rate: policy.PerHour(3)}, time.Minute)
	c.must(err)
	for _, model := range []string{"large", "small"} {
		c.expectAdmitted(model, 3, node.Request{Client: "acme", Attrs: map[string]string{"model": model}})
	}
}

func TestExplicitAndHiddenLimits(t *testing.T) {
	c := startTenancy(t, Config{}, "limits: [{name: api, rate: 5/hour}, {name: export, rate: 2/hour, explicit: true, hidden: true}]")
	req := node.Request{Client: "acme", Also: []string{"export", "api", "export"}}
	if out := c.ask(req); out.Name != "api" || out.Remaining != 4 {
		t.Errorf("an admission tells of %+v", out.Decision)
	}
	if out := c.expectAdmitted("named", 1, req); out.Name != "export" || !out.Hidden || out.RetryAfter == 0 {
		t.Errorf("the refusal is %+v", out.Decision)
	}
	c.expectAdmitted("not named", 3, node.Request{Client: "acme"})
}
