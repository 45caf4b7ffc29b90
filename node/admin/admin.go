// Package admin serves a node's metrics, health and JSON API over HTTP.
package admin

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gossiplimit/gossiplimit/node"
)

// Config describes the handler.
type Config struct {
	// TokenFile holds the API's bearer token. Without it the API is off.
	TokenFile string
	// Gatherer is what /metrics serves. If nil, /metrics is off.
	Gatherer prometheus.Gatherer
}

// Handler returns the handler of the admin address.
func Handler(n *node.Node, cfg Config) (http.Handler, error) {
	mux := http.NewServeMux()
	if cfg.Gatherer != nil {
		mux.Handle("GET /metrics", promhttp.HandlerFor(cfg.Gatherer, promhttp.HandlerOpts{}))
	}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !n.Ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux, nil
}
