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

// exchange returns a function that serves one request from behind a proxy. Each
// response gets a new header map, as it does from a server.
func exchange(tb testing.TB, policy string, status int) func() {
	h := http.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }))
	if policy != "" {
		h = httplimit.Middleware(start(tb, policy))(h)
	}
	r := request("/v1/things-0/7", "10.0.0.1:4000", "Authorization", "Bearer tok-acme-0123456789abcdef", "X-Forwarded-For", "203.0.113.7")
	w := newDiscard()
	h.ServeHTTP(w, r)
	return func() {
		w.header = http.Header{}
		if h.ServeHTTP(w, r); w.status != status {
			tb.Fatalf("status %d, want %d", w.status, status)
		}
	}
}

const roomy = "1000000000000/min"

func BenchmarkMiddleware(b *testing.B) {
	for _, c := range []struct {
		name, policy string
		status       int
	}{
		{"bare", "", 200},
		{"admitted", threeLimits(1, roomy), 200},
		{"refused", threeLimits(1, "1/day"), 429},
		{"routes=10", threeLimits(10, roomy), 200},
		{"routes=1000", threeLimits(1000, roomy), 200},
	} {
		b.Run(c.name, func(b *testing.B) {
			serve := exchange(b, c.policy, c.status)
			b.ReportAllocs()
			for b.Loop() {
				serve()
			}
		})
	}
}
