//go:build e2e

package serve

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/node"
)

// BenchmarkForwardAuthUnderWrk sets forward-auth beside the same server with no
// limiter, and beside one that only sends the same headers, which shows how much
// of the difference is theirs. An iteration is a second of each, and the figures
// are medians, so run it with -benchtime 9x or more.
func BenchmarkForwardAuthUnderWrk(b *testing.B) {
	program, log := find(b, "wrk"), slog.New(slog.DiscardHandler)
	n, err := node.Start(b.Context(), node.Config{
		GossipBind: "127.0.0.1:0", Logger: log, Registerer: prometheus.NewRegistry(),
		PolicyFile: writeFile(b, "policy.yaml", `
clients: {trusted_proxies: [127.0.0.1], tokens: {tok: {client: acme}}}
limits: [{name: api, rate: 1000000000/min}]`),
	})
	if err != nil {
		b.Fatal(err)
	}
	defer n.Close()
	limiter, sample := forwardAuth(n, new(config)), httptest.NewRecorder()
	limiter.ServeHTTP(sample, httptest.NewRequest(http.MethodGet, "/", nil))
	headersOnly := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for name, values := range sample.Header() {
			w.Header()[name] = values
		}
	})

	measure := func(h http.Handler) float64 {
		server := httptest.NewUnstartedServer(nil)
		server.Config = newServer(h, log)
		server.Start()
		defer server.Close()
		out, err := exec.Command(program, "-t1", "-c32", "-d1s", "-H", "Authorization: Bearer tok", "-H", "X-Forwarded-For: 203.0.113.7",
			"-H", "X-Forwarded-Method: GET", "-H", "X-Forwarded-Uri: /v1/things/7", server.URL).CombinedOutput()
		found := regexp.MustCompile(`Requests/sec:\s*([0-9.]+)`).FindSubmatch(out)
		if err != nil || found == nil || strings.Contains(string(out), "Non-2xx") {
			b.Fatalf("wrk: %v\n%s", err, out)
		}
		rate, _ := strconv.ParseFloat(string(found[1]), 64)
		return rate
	}
	figures := map[string][]float64{}
	for b.Loop() {
		bare, limited, headers := measure(http.HandlerFunc(dropBody)), measure(limiter), measure(headersOnly)
		for unit, figure := range map[string]float64{"req/s": limited, "%-of-bare": 100 * limited / bare, "%-of-headers-only": 100 * limited / headers} {
			figures[unit] = append(figures[unit], figure)
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, all := range figures {
		b.ReportMetric(slices.Sorted(slices.Values(all))[len(all)/2], unit)
	}
}
