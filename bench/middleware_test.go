package bench

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gossiplimit/gossiplimit/bench/internal/cluster"
	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// discard is a ResponseWriter that costs nothing.
type discard struct {
	header http.Header
	status int
}

func (d *discard) Header() http.Header         { return d.header }
func (d *discard) Write(p []byte) (int, error) { return len(p), nil }
func (d *discard) WriteHeader(status int)      { d.status = status }

// BenchmarkMiddleware times one client's requests through a proxy, on a node with two peers.
// The handler does nothing, and each response gets a new header map, as it does from a server.
func BenchmarkMiddleware(b *testing.B) {
	for _, c := range []struct {
		name, policy string
		status       int
	}{
		{"readme", "limits: [{name: api, by: token, rate: 1000000000000/min}]", http.StatusOK},
		{"refused", "limits: [{name: api, by: token, rate: 100/day}]", http.StatusTooManyRequests},
		{"three-limits", `
clients: {trusted_proxies: [10.0.0.0/8], tokens: {tok-acme-0123456789abcdef: {client: acme}}}
limits:
  - {name: site, by: global, rate: 1000000000000/min}
  - {name: api, by: client, rate: 1000000000000/min}
  - {name: route, by: ip, rate: 1000000000000/min, match: {path: '/v1/things/{id}'}}`, http.StatusOK},
	} {
		b.Run(c.name, func(b *testing.B) {
			p, err := policy.Parse([]byte(c.policy))
			load.Must(b, err)
			n := cluster.Start(b, 3, node.Config{Policy: p}).Nodes[0]
			handler := httplimit.Middleware(n)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }))
			req := httptest.NewRequest(http.MethodGet, "/v1/things/7", nil)
			req.RemoteAddr = "10.0.0.1:4000"
			req.Header.Set("Authorization", "Bearer tok-acme-0123456789abcdef")
			req.Header.Set("X-Forwarded-For", "203.0.113.7")
			w := new(discard)
			serve := func() {
				w.header = http.Header{}
				handler.ServeHTTP(w, req)
			}
			for range 1000 { // past the small limit
				serve()
			}
			b.ReportAllocs()
			for b.Loop() {
				if serve(); w.status != c.status {
					b.Fatalf("status %d, want %d", w.status, c.status)
				}
			}
		})
	}
}
