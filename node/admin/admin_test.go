package admin_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/tidwall/gjson"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/admin"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	secret     = "admin-secret"
	policyText = `
clients: {tokens: {tok-acme: {client: acme, plan: pro}}}
limits:
  - {name: api, rate: 10/hour, plans: {pro: 20/hour, vip: unlimited}}
  - {name: slots, concurrency: 100}
`
)

type server struct {
	http.Handler
	t         *testing.T
	node      *node.Node
	tokenFile string
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func start(t *testing.T, join ...string) *server {
	t.Helper()
	registry := prometheus.NewRegistry()
	n, err := node.Start(t.Context(), node.Config{
		PolicyFile: write(t, filepath.Join(t.TempDir(), "policy.yaml"), policyText),
		GossipBind: "127.0.0.1:0", GossipJoin: join, Logger: slog.New(slog.DiscardHandler), Registerer: registry,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	s := &server{t: t, node: n, tokenFile: write(t, filepath.Join(t.TempDir(), "token"), "\ufeff "+secret+"\r\n")}
	if s.Handler, err = admin.Handler(n, admin.Config{TokenFile: s.tokenFile, Gatherer: registry}); err != nil {
		t.Fatal(err)
	}
	return s
}

// do sends "METHOD /path" with the token, and headers as names and values in turn.
func (s *server) do(want int, route, body string, headers ...string) *httptest.ResponseRecorder {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+secret)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if s.ServeHTTP(w, r); w.Code != want || strings.Contains(w.Body.String(), "tok-acme") {
		s.t.Fatalf("%s %.80s: got %d %s, want %d and no token", route, body, w.Code, w.Body, want)
	}
	return w
}

func field(w *httptest.ResponseRecorder, path string) string {
	return gjson.Get(w.Body.String(), path).String()
}

func wantField(t *testing.T, w *httptest.ResponseRecorder, path, want string) {
	t.Helper()
	if got := field(w, path); got != want {
		t.Errorf("%s is %s, want %s in %s", path, got, want, w.Body)
	}
}

func (s *server) check() node.Decision {
	s.t.Helper()
	res, err := s.node.Check(s.t.Context(), node.Request{Token: "tok-acme"})
	if err != nil {
		s.t.Fatal(err)
	}
	res.Finish()
	return res.Decision
}

func routes() []string {
	return []string{
		"GET /v1/status", "GET /v1/policy", "PUT /v1/policy", "POST /v1/policy/reload", "POST /v1/usage",
		"POST /v1/usage/reset", "GET /v1/overrides", "POST /v1/overrides", "DELETE /v1/overrides/x", "GET /v1/unknown",
		"POST /v1/why", "POST /v1/usage/list",
	}
}

func TestOnlyMetricsAndHealthAreOpen(t *testing.T) {
	s := start(t)
	for _, route := range []string{"GET /metrics", "GET /healthz", "GET /readyz"} {
		s.do(200, route, "", "Authorization", "")
	}
	for _, route := range routes() {
		for _, header := range []string{"", "Bearer", "Bearer ", "Bearer wrong", "Bearer " + secret + "x", "Basic " + secret, secret} {
			s.do(401, route, "", "Authorization", header)
		}
	}
	wantField(t, s.do(200, "GET /v1/status", "", "Authorization", "bearer  "+secret), "members.#", "1")
	s.node.Close()
	s.do(503, "GET /readyz", "")
	s.do(200, "GET /healthz", "")
	s.do(503, "POST /v1/policy/reload", "")
}

func TestAPIIsOffWithoutAToken(t *testing.T) {
	s := start(t)
	var err error
	if s.Handler, err = admin.Handler(s.node, admin.Config{}); err != nil {
		t.Fatal(err)
	}
	for _, route := range routes() {
		if text := field(s.do(403, route, "", "Authorization", "Bearer "), "error"); !strings.Contains(text, "-admin-token-file") {
			t.Errorf("%s: %s", route, text)
		}
	}
	s.do(404, "GET /metrics", "")
}

func TestTokenFile(t *testing.T) {
	s := start(t)
	write(t, s.tokenFile, "next\n")
	s.do(401, "GET /v1/status", "")
	s.do(200, "GET /v1/status", "", "Authorization", "Bearer next")
	for _, bad := range []string{"", " \r\n", "hush\nhush\n", strings.Repeat("hush", 2000)} {
		write(t, s.tokenFile, bad)
		s.do(503, "GET /v1/status", "", "Authorization", "Bearer ")
		if _, err := admin.Handler(s.node, admin.Config{TokenFile: s.tokenFile}); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.20q gave %v", bad, err)
		}
	}
	os.Remove(s.tokenFile)
	s.do(503, "GET /v1/status", "", "Authorization", "Bearer next")
}

func TestPolicy(t *testing.T) {
	s := start(t)
	s.check()
	first := s.do(200, "GET /v1/policy", "")
	tag, raised := first.Header().Get("ETag"), strings.Replace(field(first, "policy"), "20/hour", "100/hour", 1)
	wantField(t, s.do(200, "PUT /v1/policy", raised, "If-Match", tag), "source", "api")
	if d := s.check(); d.Limit != 100 || d.Remaining != 98 {
		t.Errorf("got %+v, want 98 of 100", d)
	}
	s.do(412, "PUT /v1/policy", policyText, "If-Match", tag)
	s.do(400, "PUT /v1/policy", policyText, "If-Match", `""`)
	s.do(413, "PUT /v1/policy", strings.Repeat("#", policy.MaxSize+1))
	for body, want := range map[string]string{
		"": "empty", "limits:\n  - {name: api, rate: 10}": "line 2", strings.ReplaceAll(policyText, "\n", ""): "--data-binary",
	} {
		if got := field(s.do(400, "PUT /v1/policy", body, "Content-Type", "application/x-www-form-urlencoded"), "error"); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	s.do(200, "PUT /v1/policy", `{"limits": [{"name": "api", "rate": "5/s"}]}`, "If-Match", s.node.PolicyInfo().Version)
	wantField(t, s.do(200, "POST /v1/policy/reload", ""), "version", field(first, "version"))
}

func TestUsageAndReset(t *testing.T) {
	s := start(t)
	s.check()
	s.check()
	const row = "usage.0.[limit,subject,used,amount,remaining,window_seconds]"
	wantField(t, s.do(200, "POST /v1/usage", `{"token": "tok-acme"}`), row, `["api","client acme",2,20,18,3600]`)
	wantField(t, s.do(200, "POST /v1/usage", `{"client": "acme", "plan": "vip"}`), row, `["api","client acme",0,null,null,0]`)
	wantField(t, s.do(200, "POST /v1/usage", `{"address": "2001:db8::/64"}`), "usage.0.subject", "address 2001:db8::/64")
	wantField(t, s.do(200, "POST /v1/usage/reset", `{"client": "acme", "limit": "api"}`), "usage.#.used", "[0]")
	if d := s.check(); d.Remaining != 19 {
		t.Errorf("after a reset: %+v", d)
	}
}

func TestOverrides(t *testing.T) {
	s := start(t)
	s.check() // or setting the first would warn of a client with no traffic
	wantField(t, s.do(200, "GET /v1/overrides", ""), "overrides", "[]")
	for terms, want := range map[string]string{
		`"block": true`: "blocked 20", `"limit": "api", "rate": "7 per hour"`: "allowed 7", `"limit": "slots", "concurrency": 0`: "limited 0",
	} {
		set := s.do(200, "POST /v1/overrides", `{"token": "tok-acme", "for": "1h", `+terms+`}`)
		if d := s.check(); fmt.Sprint(d.Reason, d.Limit) != want {
			t.Errorf("%s gave %+v, want %s", terms, d, want)
		}
		wantField(t, s.do(200, "GET /v1/overrides", ""), "overrides.0|@ugly", field(set, "@ugly"))
		wantField(t, s.do(200, "DELETE /v1/overrides/"+field(set, "id"), ""), "overrides", "[]")
		s.do(404, "DELETE /v1/overrides/"+field(set, "id"), "")
	}
}

func TestBadBodiesSayWhy(t *testing.T) {
	s := start(t)
	for _, c := range []struct{ route, body, want string }{
		{"/v1/usage", "", "one JSON object"},
		{"/v1/usage", "{} {}", "more follows"},
		{"/v1/usage", `{"ask_members": "yes"}`, "ask_members: expected true or false"},
		{"/v1/usage?token=tok-acme", "{}", "no query"},
		{"/v1/usage/reset", "{}", "name a client"},
		{"/v1/usage/reset", `{"client": "acme", "limt": "api"}`, "limt"},
		{"/v1/usage", `{"client": "acme", "limit": "tok-acme"}`, "unknown limit"},
		{"/v1/usage", `{"address": "tok-acme"}`, "one address"},
		{"/v1/usage", `{"address": "10.0.0.0/8"}`, "one address"},
		{"/v1/overrides", `{"client": "acme", "block": true}`, "how long"},
		{"/v1/overrides", `{"client": "acme", "block": true, "for": "-1h"}`, "positive"},
		{"/v1/overrides", `{"client": "acme", "limit": "api", "rate": "10", "for": "1h"}`, "/min"},
	} {
		if got := field(s.do(400, "POST "+c.route, c.body), "error"); !strings.Contains(got, c.want) {
			t.Errorf("%+v gave %q", c, got)
		}
	}
	s.do(413, "POST /v1/usage", strings.Repeat(" ", 1<<17))
}
