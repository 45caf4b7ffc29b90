package compiled

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

func meets(r Route, limit int) bool {
	return slices.ContainsFunc(r.Hits, func(h Hit) bool { return h.Limit == limit })
}

func TestSpellingsMeetTheLimit(t *testing.T) {
	for pattern, paths := range map[string]struct{ in, out string }{
		"/login": {
			`/login /login/ //login /login// /./login /a/../login /../login /%6cogin /a/%2e%2e/login /a%2f..%2flogin /%2flogin /login?x=1 /login;x /a/..;/login /a\..\login /%zz/../login /login/. /login#x login /LOGIN /Login/ /%4cogin /login/x/../../LOGIN`,
			"/ /login/x /loginx /login.json /%256cogin /x?/../login",
		},
		"/a/{id}":          {"/a/1 /a/1/ /a/x%2Fy /a/%2e%2e /a//1", "/a /a/ /a/1/2"},
		"/api/":            {"/api/ /api/a/b /api/../x /x/../api/. /api%2fx /api /API/x", "/apix /apix/"},
		"/café":            {"/caf%C3%A9 /café /CAF%C3%89 /cafÉ", "/cafe"},
		"/items/{$}":       {"/items/ /items /Items", "/items/1"},
		"/getUser":         {"/getUser /getuser /GETUSER/ /getUſer", "/getUsers"},
		"/login.{format}":  {"/login /login.json /login.xml/ /LOGIN.JSON /login%2ejson /login.json?a.b", "/loginjson /login.json/x /login/.json /x.login"},
		"/v1.0.{format}":   {"/v1.0 /v1.0.json", "/v1 /v1.json"},
		"/a/{id}.{format}": {"/a/1 /a/1.json", "/a.json"},
		"/{$}":             {"/ // /a/..", "/a"},
	} {
		c := mustCompile(t, fmt.Sprintf("limits: [{name: a, rate: 1/s, match: {path: %q}}]", pattern))
		for want, list := range map[int]string{1: paths.in, 0: paths.out} {
			for path := range strings.FieldsSeq(list) {
				if got := len(c.Match(nil, "GET", "", path).Hits); got != want {
					t.Errorf("%s meets %s %d times, want %d", path, pattern, got, want)
				}
			}
		}
	}
}

func TestSpellingsGainNothing(t *testing.T) {
	c := full(t)
	for want, list := range map[bool]string{
		true:  "/healthz /healthz?x=/.. /static/ /static/A.png /static/a%20b.png /static/.well-known/x",
		false: `/HEALTHZ /Static/a /static /healthz/ //healthz /%68ealthz /x/../healthz /static/../x /static/%2e%2e/x /static/..%2fx /static/..;/x /static/%252e%252e/x /static/..\x /static%2fx /static/..%20/x`,
	} {
		for path := range strings.FieldsSeq(list) {
			if r := c.Match(nil, "GET", "", path); r.Exempt != want || (len(r.Hits) == 0) != want {
				t.Errorf("%s: got %+v, want exempt %v", path, r, want)
			}
		}
	}
	const monthly = 2
	for path, want := range map[string]bool{"/usage": false, "/usage/": true, "/x/../usage": true} {
		if r := c.Match(nil, "GET", "", path); meets(r, monthly) != want || !meets(r, monthly+1) {
			t.Errorf("%s: got %+v", path, r)
		}
	}
}

func TestCostPriorityAndReservations(t *testing.T) {
	c := full(t)
	inflight, _ := c.LimitNamed("inflight")
	for _, tc := range []struct {
		method, path, plan string
		cost               int64
		priority           policy.Priority
		paySlot            bool
	}{
		{"GET", "/x", "pro", 2, 0, false},
		{"GET", "/x", "free", 2, policy.PriorityLow, false},
		{"GET", "/ping", "", 0, 0, false},
		{"GET", "/PING", "", 2, 0, false},
		{"POST", "/Export", "", 20, policy.PriorityLow, false},
		{"GET", "/Checkout", "", 2, 0, false},
		{"GET", "/Pay", "", 2, 0, false},
		{"GET", "/x/../ping", "", 2, 0, false},
		{"GET", "/export", "", 5, policy.PriorityLow, false},
		{"POST", "/export", "pro", 20, policy.PriorityNormal, false},
		{"POST", "/export/", "", 20, policy.PriorityLow, false},
		{"GET", "/checkout", "free", 2, policy.PriorityCritical, false},
		{"GET", "/x/../checkout", "free", 2, policy.PriorityLow, false},
		{"GET", "/pay", "", 2, 0, true},
		{"GET", "//pay", "", 2, 0, false},
	} {
		r := c.Match(nil, tc.method, "", tc.path)
		last := r.Hits[len(r.Hits)-1]
		cost, priority := r.Hits[0].Cost(2), c.Priority(r, tc.plan)
		if cost != tc.cost || priority != tc.priority || inflight.Entitled(1, last, tc.plan) != tc.paySlot || inflight.Entitled(0, last, tc.plan) != (tc.plan == "pro") {
			t.Errorf("%+v: got cost %d, priority %q, %+v", tc, cost, priority, last)
		}
	}
}

func TestHosts(t *testing.T) {
	c := mustCompile(t, `limits: [{name: a, rate: 1/s, match: {hosts: [API.example.com, "::1", "*.Tenants.test"]}}]`)
	for host, want := range map[string]bool{"api.example.com": true, "Api.Example.Com.:8443": true, "[::1]:80": true, "example.com": false, "": false,
		"a.tenants.test": true, "A.b.Tenants.test.:80": true, "tenants.test": false, "atenants.test": false, "a.tenants.test.x": false,
		strings.Repeat("a.", 500) + "tenants.test": true} {
		if got := meets(c.Match(nil, "GET", host, "/"), 0); got != want {
			t.Errorf("%q: got %v", host, got)
		}
	}
}

func TestAgainstServeMux(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	p := new(policy.Policy)
	var muxes []*http.ServeMux
	for i := range 60 {
		method, host, path := pick("", "", "GET", "POST", "HEAD"), pick("", "", "h"), ""
		for depth := range rng.IntN(3) {
			path += "/" + pick("a", "a", "b", "c%20d", "e", "f", fmt.Sprintf("{w%d}", depth))
		}
		path += pick("/", "/a", "/{id}", "/{rest...}", "/{$}")
		mux := http.NewServeMux()
		mux.HandleFunc(method+" "+host+path, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
		muxes = append(muxes, mux)
		p.Limits = append(p.Limits, policy.Limit{Name: fmt.Sprint(i), Rate: policy.PerSecond(1), Match: policy.Match{Methods: strings.Fields(method), Hosts: strings.Fields(host), Paths: []string{path}}})
	}
	c, err := Compile(p)
	if err != nil {
		t.Fatal(err)
	}
	p.ExactPaths = true
	exact, err := Compile(p)
	if err != nil {
		t.Fatal(err)
	}
	serves := func(mux *http.ServeMux, req *http.Request) bool {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, req)
		return w.Code == http.StatusNoContent
	}
	served := 0
	for range 400 {
		method, host, path := pick("GET", "HEAD", "POST", "PUT"), pick("h", "h:80", "x"), ""
		for range rng.IntN(4) {
			path += "/" + pick("a", "a", "a", "b", "b", "c%20d", "e", "f", "z", "%61", "a%2Fb", "%2e%2e")
		}
		bare := httptest.NewRequest(method, "http://"+host+path, nil)
		if path == "" || rng.IntN(3) == 0 {
			path += "/"
		}
		req := httptest.NewRequest(method, "http://"+host+path, nil)
		slashed := httptest.NewRequest(method, "http://"+host+strings.TrimSuffix(path, "/")+"/", nil)
		r, exactly := c.Match(nil, method, host, path), exact.Match(nil, method, host, path)
		// A path with more than one reading may meet more than ServeMux serves, never less.
		ambiguous := strings.Contains(path, "%2F") || strings.Contains(path, "%2e")
		for i, mux := range muxes {
			if got, want := meets(exactly, i), serves(mux, req); got != want && (want || !ambiguous) {
				t.Fatalf("%s %s%s against exactly %v: got %v", method, host, path, p.Limits[i].Match, got)
			}
			want := serves(mux, req) || serves(mux, slashed) || path != "/" && serves(mux, bare)
			if got := meets(r, i); got != want && (want || !ambiguous) {
				t.Fatalf("%s %s%s against %v: got %v", method, host, path, p.Limits[i].Match, got)
			}
			if want {
				served++
			}
		}
	}
	if served < 1000 {
		t.Errorf("only %d requests matched, too few to show agreement", served)
	}
}

func TestLookupsDoNotAllocate(t *testing.T) {
	c, addr, token := full(t), netip.MustParseAddr("2001:db8::7"), strings.Repeat("t", 100)
	unrouted := mustCompile(t, oneLimit)
	if n := testing.AllocsPerRun(100, func() {
		var buf [8]Hit
		r := c.Match(buf[:], "POST", "mail.example.com:443", "/export")
		c.Match(buf[:], "GET", "", "/Export/0123456789ABCDEF0123456789ABCDEF0123")
		l := c.Limits[r.Hits[0].Limit]
		unrouted.Match(buf[:], "GET", "", "/")
		c.Priority(r, "pro")
		c.Account(policy.DigestToken(token))
		c.Exemptions.Address(addr)
		l.KeyOverride(token)
		l.AddressOverride(addr)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, routes := range []int{10, 1000} {
		p := &policy.Policy{Limits: []policy.Limit{{Name: "all", Rate: policy.PerSecond(1)}}}
		var paths []string
		for i := range routes {
			p.Limits = append(p.Limits, policy.Limit{Name: fmt.Sprint(i), Rate: policy.PerSecond(1), Match: policy.Match{Paths: []string{fmt.Sprintf("GET /v1/things%d/{id}", i)}}})
			paths = append(paths, fmt.Sprintf("/v1/things%d/42", i))
		}
		c, err := Compile(p)
		if err != nil {
			b.Fatal(err)
		}
		b.Run(fmt.Sprintf("routes=%d", routes), func(b *testing.B) {
			b.ReportAllocs()
			var buf [8]Hit
			for i := 0; b.Loop(); i++ {
				if i == routes {
					i = 0
				}
				if len(c.Match(buf[:], "GET", "example.com", paths[i]).Hits) != 2 {
					b.Fatal("wrong match")
				}
			}
		})
	}
}
