package compiled

import (
	"bytes"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func mustCompile(t testing.TB, text string) *Policy {
	t.Helper()
	p, err := policy.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	c, err := Compile(p)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", "..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func full(t testing.TB) *Policy { return mustCompile(t, readFile(t, "testdata/policies/full.yaml")) }

func checkRoundTrip(t *testing.T, c *Policy) {
	t.Helper()
	again := mustCompile(t, string(c.Marshal()))
	if !bytes.Equal(again.Marshal(), c.Marshal()) || !reflect.DeepEqual(again.source, c.source) {
		t.Fatalf("%s\nbecame\n%s", c.Marshal(), again.Marshal())
	}
	for i, l := range c.Limits {
		for _, tier := range l.Tiers {
			if err := tier.Rule.Validate(); err != nil && !tier.Unlimited {
				t.Fatal(err)
			}
		}
		if !reflect.DeepEqual(l.Tiers, again.Limits[i].Tiers) {
			t.Fatalf("tiers %v became %v", l.Tiers, again.Limits[i].Tiers)
		}
	}
}

const oneLimit = "limits:\n  - name: a\n    rate: 1/s\n"

func TestAnchors(t *testing.T) {
	c := mustCompile(t, "limits:\n- &a {name: a, rate: 1/s, plans: &p {pro: 7/s}}\n- {<<: *a, name: b}\n- {name: c, rate: 2/s, plans: *p}\n")
	for _, l := range c.Limits {
		if got := l.Tiers[l.PlanTier("pro")].Rule.Amount; got != 7 {
			t.Errorf("%s gives pro %d", l.Name, got)
		}
	}
}

func TestRules(t *testing.T) {
	leaky := func(amount, burst int64) bucket.Rule {
		return bucket.Rule{Algorithm: bucket.LeakyBucket, Amount: amount, Window: time.Second, Burst: burst}
	}
	const paced = "algorithm: leaky-bucket, rate: 10/s"
	for keys, want := range map[string]bucket.Rule{
		"rate: 0/min":                            {Window: time.Minute},
		"rate: 5/month":                          {Amount: 5, Window: bucket.Month},
		"rate: 5/month, algorithm: fixed-window": {Algorithm: bucket.FixedWindow, Amount: 5, Window: bucket.Month, CalendarMonth: true},
		"rate: 5/30d, algorithm: fixed-window":   {Algorithm: bucket.FixedWindow, Amount: 5, Window: bucket.Month},
		"concurrency: 0":                         {Algorithm: bucket.Concurrency, Window: 6 * time.Second},
		"concurrency: 8, plans: {pro: 16}":       {Algorithm: bucket.Concurrency, Amount: 16, Window: 6 * time.Second},
		"rate: unlimited, plans: {pro: 0/hour}":  {Window: time.Hour},
		paced:                                    leaky(10, 11),
		paced + ", queue: 0":                     leaky(10, 1),
		paced + ", queue: 50":                    leaky(10, 51),
		paced + ", queue: 50, max_delay: 2s":     leaky(10, 21),
		paced + ", burst: 4, plans: {pro: 20/s}": leaky(20, 4),
		paced + ", plans: {pro: 30/s}":           leaky(30, 31),
		paced + ", plans: {pro: 9223372036854775807/s}, max_delay: 1h": leaky(math.MaxInt64, math.MaxInt64),
	} {
		c := mustCompile(t, "limits: [{name: a, "+keys+"}]")
		if got := c.Limits[0].Tiers[c.Limits[0].PlanTier("pro")]; got.Rule != want || got.Unlimited || got.Cost != 1 {
			t.Errorf("%s: got %+v, want %+v", keys, got, want)
		}
		checkRoundTrip(t, c)
	}
}

func TestLookups(t *testing.T) {
	c := full(t)
	for token, want := range map[string]policy.Account{"tok-solo": {Plan: "pro"}, "tok-acme-1": {Client: "acme", Plan: "pro"}, "tok-monitor": {Client: "monitor", Plan: "free"}, "x": {}} {
		if got, ok := c.Account(policy.DigestToken(token)); got != want || ok != (want != policy.Account{}) {
			t.Errorf("%s: got %v, %v", token, got, ok)
		}
	}
	api, _ := c.LimitNamed("api")
	tier := func(i int, _ bool) Tier { return api.Tiers[i] }
	addr := netip.MustParseAddr
	monthly, _ := c.LimitNamed("monthly")
	for what, ok := range map[string]bool{
		"plan":             api.Tiers[api.PlanTier("pro")].Priority == policy.PriorityHigh && api.PlanTier("free") == 0,
		"name override":    tier(api.KeyOverride("acme")).Rule.Amount == 5000,
		"token override":   tier(api.TokenOverride(policy.DigestToken("tok-solo"))).Unlimited,
		"address override": tier(api.AddressOverride(addr("2001:db8::99"))).Rule.Amount == 0,
		"other /64":        tier(api.AddressOverride(addr("2001:db8:0:1::1"))).Rule.Amount == 60,
		"zone":             monthly.Tiers[0].Rule.Location.String() == "Europe/Berlin" && monthly.Shadow && monthly.By == policy.ByClient,
		"proxy":            c.Trusts(addr("::ffff:10.1.2.3")) && !c.Trusts(addr("11.0.0.0")) && !c.Trusts(netip.Addr{}),
		"exempt address":   c.Exemptions.Address(addr("192.0.2.255")) && !c.Exemptions.Address(addr("192.0.1.255")),
		"exempt client":    c.Exemptions.Client("monitor") && !c.Exemptions.Client("") && !api.Exemptions.Client("monitor"),
		"priority":         c.TopPriority != 0 && mustCompile(t, oneLimit).TopPriority == 0,
	} {
		if !ok {
			t.Errorf("wrong %s", what)
		}
	}
}

func TestNamesPlan(t *testing.T) {
	c := mustCompile(t, `
clients: {default_plan: usual, tokens: {t: assigned}}
priorities: [{plan: ranked, priority: low}]
limits: [{name: a, concurrency: 2, plans: {tiered: 3}, reserved: [{plan: kept, slots: 1}]}]`)
	for plan, want := range map[string]bool{"": true, "usual": true, "ranked": true, "tiered": true, "kept": true, "assigned": false} {
		if got := c.NamesPlan(plan); got != want {
			t.Errorf("%q: got %v", plan, got)
		}
	}
}

func TestNoPlainTokenIsKept(t *testing.T) {
	c := mustCompile(t, `
clients: {tokens: {SECRET1: pro}}
exempt: {clients: [SECRET1]}
limits:
  - {name: a, rate: 1/s, overrides: {SECRET1: 2/s}}
  - {name: b, rate: 1/s, by: token, overrides: {SECRET2: 2/s}, exempt: {clients: SECRET3}}
  - {name: c, rate: 1/s, by: "header:x-api-key", overrides: {SECRET4: 2/s}}
  - {name: d, rate: 1/s, by: ["cookie:session", ip], overrides: {SECRET5: 2/s}}
  - {name: e, rate: 1/s, by: "query:key", overrides: {SECRET6: 2/s}}
  - {name: f, rate: 1/s, by: [token, "attr:model"], overrides: {SECRET7: 2/s}, exempt: {clients: SECRET8}}
`)
	kept := fmt.Sprintf("%s %+v %+v %q", c.Marshal(), *c, *c.source, c.Warnings())
	for i, key := range []string{"SECRET1", "SECRET2", "SECRET4", "SECRET5", "SECRET6", "SECRET7"} {
		kept += fmt.Sprintf("%+v", *c.Limits[i])
		if _, ok := c.Limits[i].KeyOverride(key); !ok {
			t.Errorf("%s has no override", key)
		}
		if _, ok := c.Limits[i].KeyOverride("sha256:" + policy.DigestToken(key).Hex()); ok {
			t.Errorf("the digest of %s passes for the token", key)
		}
	}
	if strings.Contains(kept, "SECRET") {
		t.Errorf("a token is in %s", kept)
	}
	if !c.Exemptions.Token(policy.DigestToken("SECRET1")) || !c.Limits[1].Exemptions.Token(policy.DigestToken("SECRET3")) {
		t.Error("a token lost its exemption")
	}
	checkRoundTrip(t, c)
}

func TestCompiledIsACopy(t *testing.T) {
	methods, reserved := []string{"POST"}, []policy.Reservation{{Plan: "pro", Slots: 1}}
	c, err := Compile(&policy.Policy{Limits: []policy.Limit{{
		Name: "a", Concurrency: 2, Match: policy.Match{Methods: methods}, Reserved: reserved, Plans: map[string]policy.Terms{"pro": {Rate: policy.Unlimited()}},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	methods[0], reserved[0].Slots, c.Marshal()[0] = "PUT", 2, '!'
	if len(c.Match(nil, "POST", "", "/").Hits) != 1 || c.Limits[0].Reserved[0].Slots != 1 {
		t.Error("a change to the Policy reached the Compiled")
	}
	checkRoundTrip(t, c)
}

func TestWarnings(t *testing.T) {
	if got := full(t).Warnings(); len(got) > 0 {
		t.Errorf("a sound policy gives %q", got)
	}
	if got := tenants(t).Warnings(); len(got) != 1 || !strings.Contains(got[0], "query:user") {
		t.Errorf("a policy with one fault gives %q", got)
	}
	const byIP = "limits: [{name: a, by: ip, rate: 5/min"
	for _, text := range []string{
		"limits: [{name: a, rate: 1/s, plans: {pro: 9/s}, exempt: {clients: monitor}}]", // with a plan source
		byIP + "}, {name: b, by: token, rate: 1/s}, {name: c, by: 'header:x-id', rate: 1/s}]",
		byIP + ", match: {path: /a}}, {name: b, by: token, rate: 1/s, match: {path: /a}}]",
		byIP + "}, {name: b, by: global, rate: 200/s, algorithm: leaky-bucket, match: {path: /}}]",
	} {
		if got := mustCompile(t, text).Warnings(); len(got) > 0 {
			t.Errorf("%s gives %q", text, got)
		}
	}
	for text, want := range map[string]string{
		"limits: [{name: a, by: token, rate: 1/s}]":                                              "unverified token",
		"limits: [{name: a, by: 'header:x-id', rate: 1/s}]":                                      "the caller chooses",
		byIP + ", match: {path: /a}}, {name: b, by: token, rate: 1/s}]":                          "unverified token",
		byIP + "}, {name: b, by: 'query:user', rate: 5/h, count_status: 401}]":                   "still try one account",
		byIP + "}, {name: b, by: global, rate: 200/s, algorithm: leaky-bucket}]":                 "every inbound request",
		"limits: [{name: a, by: global, rate: 500/s, strict: yes}]":                              "busy global",
		"limits: [{name: a, by: 'cookie:id', rate: 1/s}]":                                        "the caller chooses",
		"limits: [{name: a, by: global, rate: 1/s, ban: 1m}]":                                    "shuts out everyone",
		"limits: [{name: ' a', by: ip, rate: 1/s}]":                                              "part of the name",
		byIP + ", exempt: {addresses: '::/0'}}]":                                                 "every address",
		byIP + "}]\nclients: {address_header: Forwarded}":                                        "no effect without trusted_proxies",
		"limits: [{name: a, by: ip, concurrency: 1, reserved: [{match: {path: /a}, slots: 1}]}]": "leaves none",
		byIP + ", ban: 10s}]":                                                  "lets more through",
		byIP + ", reset_status: 204}]":                                         "account of its own",
		byIP + ", notify_at: 80%}]":                                            "may fire often",
		byIP + ", explicit: true, exempt: {paths: /a}}]":                       "no route leads to it",
		byIP + "}]\nclients: {tokens: {t: por}}":                               `no limit names plan "por"`,
		byIP + ", cost: 6}]":                                                   "never be admitted",
		byIP + ", shadow: true}]":                                              "nothing is ever refused",
		byIP + ", priority: low}]":                                             "by: global",
		byIP + ", algorithm: leaky-bucket}]":                                   "nothing can queue",
		byIP + ", match: {method: psot}}]":                                     `did you mean "POST"`,
		byIP + ", exempt: {paths: /}}]":                                        "every path",
		byIP + ", exempt: {clients: x}}]\nclients: {tokens: {t: {client: y}}}": "owns no listed token",
		byIP + "}]\nclients: {trusted_proxies: 0.0.0.0/0}":                     "any caller",
	} {
		if got := mustCompile(t, text).Warnings(); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	for key, warns := range map[string]bool{"acme": true, "t": false} {
		c := mustCompile(t, "limits: [{name: a, by: token, rate: 1/s, overrides: {"+key+": 9/s}}]\nclients: {tokens: {t: {client: acme}}}")
		if got := c.Warnings(); strings.Contains(got[0], "a client's name") != warns {
			t.Errorf("an override of %s gives %q", key, got)
		}
	}
}
