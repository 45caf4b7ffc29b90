package routers

import (
	"cmp"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
)

// recipe
func giveRoute(r *http.Request, req *node.Request) {
	req.Attrs = map[string]string{"route": cmp.Or(r.Pattern, "none")}
}

// end

const (
	logins    = "limits: [{name: login, by: ip, rate: 3/hour, count_status: [401], reset_status: [200]}]"
	eachRoute = `limits: [{name: each-route, by: [client, "attr:route"], rate: 2/hour}]`

	passwordHeader = "X-Password"
	right, wrong   = "open sesame", "open barley"
)

type middleware = func(http.Handler) http.Handler

// login tries a password, and returns the status that the client gets.
type login func(password string) int

func isRight(h http.Header) bool { return h.Get(passwordHeader) == right }

// site is a real HTTP/2 server with a node of its own.
type site struct {
	*httptest.Server
	metrics *prometheus.Registry
}

func startSite(t *testing.T, policy string, serve func(*node.Node) http.Handler) *site {
	metrics := prometheus.NewRegistry()
	c := nodetest.New(t, nodetest.Config{Policy: policy, Node: node.Config{Registerer: metrics, Logger: slog.New(slog.DiscardHandler)}})
	server := httptest.NewUnstartedServer(serve(c.Node(0)))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return &site{server, metrics}
}

func startRouter(t *testing.T, policy string, router func(middleware) http.Handler) *site {
	return startSite(t, policy, func(n *node.Node) http.Handler {
		return router(httplimit.Middleware(n, httplimit.WithRequest(giveRoute)))
	})
}

func (s *site) post(t *testing.T, path string) login {
	return func(password string) int {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		req.Header.Set(passwordHeader, password)
		res, err := s.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer res.Body.Close()
		if res.StatusCode == http.StatusTooManyRequests && res.Header.Get("Retry-After") == "" {
			t.Errorf("a refusal has the headers %v", res.Header)
		}
		return res.StatusCode
	}
}

func (s *site) expectMistakes(t *testing.T, want map[string]int) {
	t.Helper()
	families, err := s.metrics.Gather()
	got := map[string]int{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if count := int(m.GetCounter().GetValue()); family.GetName() == "gossiplimit_mistakes_total" && count > 0 {
				got[m.GetLabel()[0].GetValue()] = count
			}
		}
	}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("the mistakes are %v, want %v; %v", got, want, err)
	}
}

// expect tries a password once for each status.
func expect(t *testing.T, try login, password string, want ...int) {
	t.Helper()
	var got []int
	for range want {
		got = append(got, try(password))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%q gets %v, want %v", password, got, want)
	}
}

func testLogins(t *testing.T, s *site, try login) {
	expect(t, try, right, slices.Repeat([]int{200}, 20)...)
	expect(t, try, wrong, 401, 401, 401, 429)
	expect(t, try, right, 429)
	s.expectMistakes(t, nil)
}

func testRouter(t *testing.T, router func(middleware) http.Handler) {
	t.Run("logins", func(t *testing.T) {
		s := startRouter(t, logins, router)
		testLogins(t, s, s.post(t, "/login"))
	})
	t.Run("patterns", func(t *testing.T) {
		s := startRouter(t, eachRoute, router)
		for _, step := range []struct {
			path   string
			status int
		}{
			{"/api/users/1", 200}, {"/api/users/2", 200}, {"/api/users/%33", 429}, {"/api/orders/1", 200},
			{"/made", 404}, {"/up", 404}, {"/paths", 429},
		} {
			if got := s.post(t, step.path)(right); got != step.status {
				t.Errorf("%s gets %d, want %d", step.path, got, step.status)
			}
		}
		s.expectMistakes(t, nil)
	})
}

// testUnseen is for a router that hides the status from the limiter.
func testUnseen(t *testing.T, router func(middleware) http.Handler) {
	s := startRouter(t, logins, router)
	expect(t, s.post(t, "/login"), wrong, 401, 401, 401, 429)
	s.expectMistakes(t, map[string]int{"status_unseen": 3})
}
