// Package admin serves a node's metrics, its health, and a JSON API for its
// policy, refusals, usage and overrides. Serve it on an address that clients cannot reach.
//
// Everything under /v1 needs a bearer token, and is off without one. A client's
// token is only ever given in a request's body, so that no access log has it.
package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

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
	g, err := newGuard(cfg.TokenFile, n.Logger())
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/v1/", g.protect(api{n}.routes()))
	mux.Handle("GET /metrics", metrics(cfg.Gatherer))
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

func metrics(g prometheus.Gatherer) http.Handler {
	if g != nil {
		return promhttp.HandlerFor(g, promhttp.HandlerOpts{})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusNotFound, errors.New("metrics are off: set admin.Config.Gatherer and node.Config.Registerer"))
	})
}
