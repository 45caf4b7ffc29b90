// Package admin serves a node's metrics, its health, and a JSON API for its
// policy, refusals, usage and overrides. Serve it on an address that clients cannot reach.
//
// Everything under /v1 needs a bearer token, and is off without one. A client's
// token is only ever given in a request's body, so that no access log has it.
package admin

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
	"github.com/gossiplimit/gossiplimit/node"
)

// Config describes the handler.
type Config struct {
	// TokenFile holds the API's bearer token, and may be changed at any time.
	// Without it the API is off.
	TokenFile string
	// Gatherer is what /metrics serves. If nil, /metrics is off.
	Gatherer prometheus.Gatherer
}

// Handler returns the handler of the admin address. It fails if the token file
// holds no token.
func Handler(n *node.Node, cfg Config) (http.Handler, error) {
	v1 := off(http.StatusForbidden,
		"the admin API is off: put a secret in a file, and start the node with -admin-token-file (admin.Config.TokenFile in Go)")
	if cfg.TokenFile != "" {
		guard := jsonapi.Guard{Flag: "-admin-token-file", File: cfg.TokenFile, Log: n.Logger()}
		var err error
		if v1, err = guard.Protect(api{n}.routes()); err != nil {
			return nil, err
		}
	}
	metrics := off(http.StatusNotFound, "metrics are off: set admin.Config.Gatherer and node.Config.Registerer")
	if cfg.Gatherer != nil {
		metrics = promhttp.HandlerFor(cfg.Gatherer, promhttp.HandlerOpts{})
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		v1.ServeHTTP(w, r)
	})
	mux.Handle("GET /metrics", metrics)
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

// off stands in for a handler that is turned off.
func off(status int, remedy string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { jsonapi.Fail(w, status, remedy) })
}
