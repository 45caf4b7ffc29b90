package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestGuessesLockAnAccountForTenMinutes(t *testing.T) {
	c := nodetest.New(t, nodetest.Config{Node: node.Config{PolicyFile: "policy.yaml"}})
	api := routes(c.Node(0), demoPlans)
	try := func(password string, want int) {
		w := httptest.NewRecorder()
		api.ServeHTTP(w, httptest.NewRequest("POST", "/login?user=ann&password="+password, nil))
		if w.Code != want {
			t.Fatalf("%s got %d, want %d", password, w.Code, want)
		}
	}
	for range 5 {
		try("guess", http.StatusUnauthorized)
	}
	try("demo", http.StatusTooManyRequests)
	c.Advance(10 * time.Minute)
	try("demo", http.StatusNoContent)
}

// service is the API on one node, with acme as its customer.
type service struct {
	*nodetest.Cluster
	t *testing.T
}

func start(t *testing.T, onNotice func(node.Notice)) service {
	cfg := node.Config{PolicyFile: "policy.yaml", Plans: demoPlans, OnNotice: onNotice}
	return service{nodetest.New(t, nodetest.Config{Node: cfg}), t}
}

func (s service) call(method, path, token string, want int) (body string) {
	s.t.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, nil)
	r.Header.Set("Authorization", "Bearer "+token)
	routes(s.Node(0), demoPlans).ServeHTTP(w, r)
	if w.Code != want {
		s.t.Fatalf("%s %s got %d, want %d", method, path, w.Code, want)
	}
	return w.Body.String()
}

func (s service) wantLimits(parts ...string) {
	s.t.Helper()
	got := s.call("GET", "/me/limits", "acme-key", http.StatusOK)
	for _, part := range parts {
		if !strings.Contains(got, part) || strings.Contains(got, "login") {
			s.t.Errorf("want %s, and nothing of logins, in %s", part, got)
		}
	}
}

func (s service) override(limit, rate string) {
	s.t.Helper()
	o := node.Override{Limit: limit}
	err := o.Rate.UnmarshalText([]byte(rate))
	if err == nil {
		_, err = s.Node(0).SetOverride(s.t.Context(), node.Subject{Client: "acme"}, o, 24*time.Hour)
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

func TestMyLimitsShowsTrueCostsAndADaysOverride(t *testing.T) {
	s := start(t, nil)
	s.call("GET", "/me/limits", "made-up", http.StatusUnauthorized)
	s.call("POST", "/generate?prompt=one+two+three", "acme-key", http.StatusOK)
	s.call("POST", "/generate", "acme-key", http.StatusOK)
	s.wantLimits(`{"name":"api","rate":"600/min","used":3,"remaining":597}`,
		`{"name":"words","rate":"1000000/month","used":3,"remaining":999997,"renews":"2026-02-01T00:00:00Z"}`)

	s.override("api", "5000/min")
	s.override("words", "unlimited")
	s.call("POST", "/generate?prompt=four", "acme-key", http.StatusOK)
	s.wantLimits(`"rate":"5000/min"`, `{"name":"words","used":4,"remaining":null`)
	s.Advance(24*time.Hour + time.Second)
	s.wantLimits(`"rate":"600/min"`, `"used":4,"remaining":999996`)
}

func TestAResetEndsABan(t *testing.T) {
	s := start(t, nil)
	for range 5 {
		s.call("POST", "/login?user=Ann", "", http.StatusUnauthorized)
	}
	s.call("POST", "/login?user=ann&password=demo", "", http.StatusTooManyRequests)
	if _, err := s.Node(0).Reset(t.Context(), "login", node.Subject{Key: "ann"}); err != nil {
		t.Fatal(err)
	}
	s.call("POST", "/login?user=ann&password=demo", "", http.StatusNoContent)
}

func TestABudgetWarnsAndEnds(t *testing.T) {
	notices := make(chan int, 8)
	s := start(t, func(n node.Notice) { notices <- n.Percent })
	s.override("words", policy.PerMonth(2000).String())
	long := "/generate?prompt=" + strings.Repeat("a+", 1500)
	for range 2 {
		if got := strings.Count(s.call("POST", long, "acme-key", http.StatusOK), "\n"); got != 1000 {
			t.Errorf("a reply has %d words, want the estimate's 1000", got)
		}
	}
	s.call("POST", long, "acme-key", http.StatusTooManyRequests)
	s.wantLimits(`"used":2000,"remaining":0`)
	s.Advance(5 * time.Second)
	for sum := 0; sum != 80+100; {
		select {
		case percent := <-notices:
			sum += percent
		case <-time.After(time.Minute):
			t.Fatalf("the notices add up to %d, want 80 and 100", sum)
		}
	}
}
