package httplimit_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// discard is a ResponseWriter that costs nothing.
type discard struct {
	header http.Header
	status int
}

func newDiscard() *discard                     { return &discard{header: http.Header{}} }
func (d *discard) Header() http.Header         { return d.header }
func (d *discard) Write(p []byte) (int, error) { return len(p), nil }
func (d *discard) WriteHeader(status int)      { d.status = status }

// threeLimits has the given number of routes, and three limits on the benchmarks' request.
func threeLimits(routes int, clientRate string) string {
	var b strings.Builder
	fmt.Fprintf(&b, `
clients: {trusted_proxies: [10.0.0.0/8], tokens: {tok-acme-0123456789abcdef: {client: acme}}}
limits:
  - {name: site, by: global, rate: 1000000000000/min}
  - {name: api, by: client, rate: %s}
`, clientRate)
	for i := range routes {
		fmt.Fprintf(&b, "  - {name: route-%d, by: ip, rate: 1000000000000/min, match: {path: '/v1/things-%[1]d/{id}'}}\n", i)
	}
	return b.String()
}

// exchange returns a function that serves one request from behind a proxy, to each
// of some routes in turn. Each response gets a new header map, as it does from a server.
func exchange(tb testing.TB, policy string, routes, status int, opts ...httplimit.Option) func() {
	h := http.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }))
	if policy != "" {
		h = httplimit.Middleware(start(tb, policy), opts...)(h)
	}
	requests := make([]*http.Request, routes)
	for i := range requests {
		requests[i] = request(fmt.Sprintf("/v1/things-%d/7", i), "10.0.0.1:4000",
			"Authorization", "Bearer tok-acme-0123456789abcdef", "X-Forwarded-For", "203.0.113.7")
	}
	w, next := newDiscard(), 0
	h.ServeHTTP(w, requests[0])
	return func() {
		w.header, next = http.Header{}, (next+1)%routes
		if h.ServeHTTP(w, requests[next]); w.status != status {
			tb.Fatalf("status %d, want %d", w.status, status)
		}
	}
}

const roomy = "1000000000000/min"

func BenchmarkMiddleware(b *testing.B) {
	for _, c := range []struct {
		name, policy   string
		routes, status int
	}{
		{"bare", "", 1, 200},
		{"admitted", threeLimits(1, roomy), 1, 200},
		{"varied", threeLimits(10, roomy), 10, 200},
		{"refused", threeLimits(1, "1/day"), 1, 429},
		{"routes=10", threeLimits(10, roomy), 1, 200},
		{"routes=1000", threeLimits(1000, roomy), 1, 200},
	} {
		b.Run(c.name, func(b *testing.B) {
			serve := exchange(b, c.policy, c.routes, c.status)
			b.ReportAllocs()
			for b.Loop() {
				serve()
			}
		})
	}
}
