package httplimit_test

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

var noContent = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })

// startCounting also returns a check of the kinds of mistake that are above 0.
func startCounting(t *testing.T, text string) (n *node.Node, expectMistakes func(map[string]int)) {
	registry := prometheus.NewRegistry()
	n = startWith(t, text, node.Config{Logger: slog.New(slog.DiscardHandler), Registerer: registry})
	return n, func(want map[string]int) {
		t.Helper()
		families, err := registry.Gather()
		got := map[string]int{}
		for _, family := range families {
			for _, m := range family.GetMetric() {
				if count := int(m.GetCounter().GetValue()); family.GetName() == "gossiplimit_mistakes_total" && count > 0 {
					got[m.GetLabel()[0].GetValue()] = count
				}
			}
		}
		if err != nil || !maps.Equal(got, want) {
			t.Errorf("mistakes are %v, want %v; %v", got, want, err)
		}
	}
}

// expectAll sends one request for each status.
func expectAll(t *testing.T, h http.Handler, r *http.Request, statuses ...int) (last http.Header) {
	t.Helper()
	for _, status := range statuses {
		last = expect(t, h, r, status).Header()
	}
	return last
}

var byUser = httplimit.WithIdentity(func(r *http.Request) httplimit.Identity { return httplimit.Identity{Client: r.Header.Get("User")} })

func TestARoutesLimitStandsBesideTheMiddleware(t *testing.T) {
	n, expectMistakes := startCounting(t, "call_site_limits: true\nlimits: [{name: api, rate: 5/hour}]")
	mux := http.NewServeMux()
	mux.Handle("/export", httplimit.Limit(n, "export", policy.PerHour(2))(noContent))
	mux.Handle("/", noContent)
	teapot := httplimit.WithRefusal(func(w http.ResponseWriter, _ *http.Request, _ *node.Result) { w.WriteHeader(http.StatusTeapot) })
	h := httplimit.Middleware(n, byUser, teapot)(mux)

	got := expectAll(t, h, request("/export", stranger, "User", "ann"), 204)
	if got.Get("RateLimit-Policy") != `"api";q=5;w=3600, "export";q=2;w=3600` || !strings.HasPrefix(got.Get("RateLimit"), `"export";r=1;`) {
		t.Errorf("the headers are %v", got)
	}
	expectAll(t, h, request("/export", stranger, "User", "ann"), 204, 418, 418, 418, 418)
	expectAll(t, h, request("/", stranger, "User", "ann"), 204, 204, 204, 418)
	expectAll(t, h, request("/", stranger, "User", "bob"), 204, 204, 204, 204)
	if got := expectAll(t, h, request("/export", stranger, "User", "bob"), 204); !strings.HasPrefix(got.Get("RateLimit"), `"api";r=0;`) {
		t.Errorf("the headers are %v", got)
	}
	expectMistakes(nil)
}

func TestNoLimitIsChargedTwice(t *testing.T) {
	const text = "limits: [{name: api, rate: 4/hour}, {name: extra, rate: 3/hour, explicit: true}]"
	also := httplimit.WithRequest(func(_ *http.Request, req *node.Request) { req.Also = []string{"extra"} })
	n, expectMistakes := startCounting(t, text)
	api, extra := httplimit.Named(n, "api"), httplimit.Named(n, "extra")
	expectAll(t, httplimit.Middleware(n)(api(noContent)), request("/", "192.0.2.1:1"), 204, 204, 204, 204, 429)
	expectAll(t, httplimit.Middleware(n, also)(extra(noContent)), request("/", "192.0.2.2:1"), 204, 204, 204, 429)
	expectAll(t, extra(api(extra(noContent))), request("/", "192.0.2.3:1"), 204, 204, 204, 429)
	expectMistakes(nil)

	expectAll(t, httplimit.Middleware(n)(httplimit.Limit(n, "api", policy.PerHour(1))(noContent)), request("/", "192.0.2.4:1"), 204, 204)
	expectMistakes(map[string]int{"route_limit_charged": 2})
}

func TestOneClientsTermsBeatARoutesRate(t *testing.T) {
	n, expectMistakes := startCounting(t, "call_site_limits: true\nlimits: [{name: export, rate: 9/hour, explicit: true}]")
	contract := httplimit.WithRequest(func(_ *http.Request, req *node.Request) {
		req.Also, req.Terms = []string{"all"}, map[string]policy.Terms{"all": {Rate: policy.PerHour(9)}, "export": {Rate: policy.PerHour(2)}}
	})
	group, export := httplimit.Limit(n, "group", policy.PerHour(9)), httplimit.Limit(n, "export", policy.PerHour(1))
	expectAll(t, httplimit.Middleware(n, contract)(group(export(noContent))), request("/", stranger), 204, 204, 429)
	expectMistakes(nil)
}

func TestARouteSharesTheTrueCost(t *testing.T) {
	n := start(t, "limits: [{name: api, rate: 9/hour}, {name: words, rate: 100/hour, explicit: true}]")
	h := httplimit.Middleware(n)(httplimit.Named(n, "words")(
		http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			httplimit.SetCost(r.Context(), node.Cost{Limit: "words", Units: 50})
		})))
	expectAll(t, h, request("/", stranger), 200, 200, 429)
}

func TestAPreflightPassesARoutesLimit(t *testing.T) {
	n := start(t, "call_site_limits: true")
	h := httplimit.Middleware(n, httplimit.WithCORS("*"))(httplimit.Limit(n, "one", policy.PerHour(1))(noContent))
	preflight := request("/", stranger, "Origin", "https://a.example", "Access-Control-Request-Method", "PUT")
	preflight.Method = http.MethodOptions
	expectAll(t, h, preflight, 204, 204)
	got := expectAll(t, h, request("/", stranger, "Origin", "https://a.example"), 204, 429)
	if got.Get("Access-Control-Allow-Origin") != "*" || len(got["Access-Control-Expose-Headers"]) != 1 {
		t.Errorf("the headers are %v", got)
	}
}

func TestTheApplicationGivesAttributesAndTerms(t *testing.T) {
	n := start(t, `limits: [{name: models, by: [client, "attr:model"], rate: 1/hour}]`)
	h := limited(n, byUser, httplimit.WithRequest(func(r *http.Request, req *node.Request) {
		req.Attrs = map[string]string{"model": r.Header.Get("Model")}
		if req.Client == "ann" {
			req.Terms = map[string]policy.Terms{"models": {Rate: policy.PerHour(2)}}
		}
	}))
	expectAll(t, h, request("/", stranger, "User", "ann", "Model", "large"), 204, 204, 429)
	expectAll(t, h, request("/", stranger, "User", "ann", "Model", "small"), 204, 204, 429)
	expectAll(t, h, request("/", stranger, "User", "bob", "Model", "large"), 204, 429)
}

func TestTheApplicationsMistakesLeaveTheLimitsOn(t *testing.T) {
	for kind, amend := range map[string]func(*http.Request, *node.Request){
		"unusable_limit": func(_ *http.Request, req *node.Request) { req.Also, req.Cost = []string{"misspelt"}, -1 },
		"unusable_terms": func(_ *http.Request, req *node.Request) { req.Terms = map[string]policy.Terms{"api": {Concurrency: 9}} },
	} {
		n, expectMistakes := startCounting(t, "limits: [{name: api, rate: 1/hour}]")
		expectAll(t, limited(n, httplimit.WithRequest(amend)), request("/", stranger), 204, 429)
		expectMistakes(map[string]int{kind: 2})
	}
	n, expectMistakes := startCounting(t, "limits: [{name: api, rate: 2/hour}]")
	expectAll(t, httplimit.Middleware(n)(httplimit.Limit(n, "unlisted", policy.PerHour(1))(noContent)), request("/", stranger), 204, 204, 429)
	expectMistakes(map[string]int{"unusable_limit": 2})
}

func TestEveryDimensionReachesTheCheck(t *testing.T) {
	for by, other := range map[string]*http.Request{
		`"query:u"`:           request("http://a.example/orgs/1?u=2", stranger, "Cookie", "s=1"),
		`"cookie:s"`:          request("http://a.example/orgs/1?u=1", stranger, "Cookie", "s=2"),
		`"param:org"`:         request("http://a.example/orgs/2?u=1", stranger, "Cookie", "s=1"),
		`host`:                request("http://b.example/orgs/1?u=1", stranger, "Cookie", "s=1"),
		`[ip, "header:Host"]`: request("http://b.example/orgs/1?u=1", stranger, "Cookie", "s=1"),
	} {
		h := limited(start(t, `limits: [{name: api, rate: 1/hour, match: {path: "/orgs/{org}"}, by: `+by+`}]`))
		expectAll(t, h, request("http://a.example/orgs/1?u=1", stranger, "Cookie", "s=1"), 204)
		expectAll(t, h, request("http://A.example:80/orgs/%31?x&u=%31", stranger, "Cookie", "t=0; s=1"), 429)
		expectAll(t, h, request("http://a.example/orgs/1#%2F2?u=1#2", stranger, "Cookie", "s=1"), 429)
		expectAll(t, h, other, 204)
	}
}

func TestAHiddenLimitShowsOnlyInRetryAfter(t *testing.T) {
	const hidden = "{name: secret, rate: 1/hour, hidden: true}"
	for limits, shown := range map[string]string{hidden: "", hidden + ", {name: api, rate: 9/min}": "9"} {
		h := limited(start(t, "limits: ["+limits+"]"))
		for _, status := range []int{204, 429} {
			w := expect(t, h, request("/", stranger), status)
			all := w.Body.String() + w.Header().Get("RateLimit") + w.Header().Get("RateLimit-Policy")
			waits := len(w.Header().Get("Retry-After")) == len("3600")
			if strings.Contains(all, "secret") || w.Header().Get("X-RateLimit-Limit") != shown || waits != (status == 429) {
				t.Errorf("%s: got %v %s", limits, w.Header(), w.Body)
			}
		}
	}
}

func TestSetHeadersWritesWhatTheMiddlewareDoes(t *testing.T) {
	const text = "limits: [{name: api, rate: 1/day, algorithm: token-bucket}]"
	h, n := limited(start(t, text)), start(t, text)
	for _, status := range []int{204, 429} {
		want, got := expect(t, h, request("/", stranger), status).Header(), http.Header{}
		res, err := n.Check(t.Context(), node.Request{Key: "ann"})
		if err != nil {
			t.Fatal(err)
		}
		httplimit.SetHeaders(got, res)
		for _, name := range []string{"RateLimit-Policy", "X-RateLimit-Limit", "X-RateLimit-Remaining"} {
			if got.Get(name) == "" || got.Get(name) != want.Get(name) {
				t.Errorf("%s is %q, want %q", name, got.Get(name), want.Get(name))
			}
		}
		if (got.Get("Retry-After") != "") != (status == 429) {
			t.Errorf("status %d has %v", status, got)
		}
	}
}

func TestARoutesRateIsOnlyTheLimitsDefault(t *testing.T) {
	const listed = `limits: [{name: export, rate: 9/hour, explicit: true, overrides: {big: 4/hour},
  plans: {pro: 3/hour, heavy: {cost: 2}, staff: unlimited}}]`
	contracts := policy.ContractFunc(func(_ context.Context, token policy.TokenDigest) (policy.Contract, bool, error) {
		terms := policy.Terms{Rate: policy.PerHour(5)}
		if token == policy.DigestToken("unfit") {
			terms = policy.Terms{Concurrency: 1}
		}
		return policy.Contract{Terms: map[string]policy.Terms{"export": terms}}, true, nil
	})
	identify := httplimit.WithIdentity(func(r *http.Request) httplimit.Identity {
		return httplimit.Identity{Client: r.Header.Get("User"), Plan: r.Header.Get("Plan")}
	})
	for _, c := range []struct{ policy, header, value, want string }{
		{listed, "User", "ann", `"export";q=2;w=3600`},
		{listed, "Plan", "pro", `"export";q=3;w=3600`},
		{listed, "Plan", "heavy", `"export";q=2;w=3600`},
		{listed, "Plan", "staff", ""},
		{listed, "User", "big", `"export";q=4;w=3600`},
		{listed, "Authorization", "Bearer fit", `"export";q=5;w=3600`},
		{listed, "Authorization", "Bearer unfit", `"export";q=2;w=3600`},
		{"call_site_limits: true", "Authorization", "Bearer fit", `"export";q=5;w=3600`},
		{"call_site_limits: true", "Authorization", "Bearer unfit", `"export";q=2;w=3600`},
	} {
		n := startWith(t, c.policy, node.Config{Logger: slog.New(slog.DiscardHandler), Plans: contracts, PlanWait: 10 * time.Second})
		h := httplimit.Limit(n, "export", policy.PerHour(2), identify)(noContent)
		if got := expectAll(t, h, request("/", stranger, c.header, c.value), 204).Get("RateLimit-Policy"); got != c.want {
			t.Errorf("%s %s under %.16s: got %s, want %s", c.header, c.value, c.policy, got, c.want)
		}
	}
}

func TestADefaultRateThatCannotApplyIsCounted(t *testing.T) {
	n, expectMistakes := startCounting(t, "limits: [{name: jobs, concurrency: 3, explicit: true}]")
	if got := expectAll(t, httplimit.Limit(n, "jobs", policy.PerHour(1))(noContent), request("/", stranger), 204, 204); got.Get("X-RateLimit-Limit") != "3" {
		t.Errorf("the headers are %v", got)
	}
	expectMistakes(map[string]int{"unusable_terms": 2})

	n, expectMistakes = startCounting(t, "limits: [{name: api, rate: 9/hour, explicit: true}]")
	misspelt := httplimit.WithRequest(func(_ *http.Request, req *node.Request) {
		req.DefaultRates = map[string]policy.Rate{"apii": policy.PerHour(2)}
	})
	expectAll(t, httplimit.Limit(n, "api", policy.PerHour(1), misspelt)(noContent), request("/", stranger), 204, 429)
	expectMistakes(map[string]int{"unknown_terms_limit": 2})
}
