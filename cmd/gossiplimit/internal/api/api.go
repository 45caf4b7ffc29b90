// Package api is the HTTP API by which a program in any language checks a request and
// finishes it. docs/openapi.yaml describes it, and a test holds the two together.
package api

import (
	"fmt"
	"net/http"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
	"github.com/gossiplimit/gossiplimit/node"
)

const (
	// maxEntries is the most that a list or an object in a body may have, headers excepted.
	maxEntries = 64
	// rereadEvery is how long a token goes on working once it is replaced or removed.
	rereadEvery = time.Second
)

type handler struct {
	node  *node.Node
	terms *termsCache
}

// routes has what answers a POST to each path.
func (h *handler) routes() map[string]http.Handler {
	return map[string]http.Handler{
		"/v1/check":  jsonapi.Serve("", jsonapi.WithBody(jsonapi.MaxBody, h.check)),
		"/v1/finish": jsonapi.Serve("", jsonapi.WithBody(jsonapi.MaxBody, h.finish)),
	}
}

// Handler serves the API to callers that bear the token in a file.
func Handler(n *node.Node, tokenFile string) (http.Handler, error) {
	h := &handler{node: n, terms: newTermsCache()}
	mux := http.NewServeMux()
	for path, route := range h.routes() {
		mux.Handle("POST "+path, route)
	}
	guard := jsonapi.Guard{Flag: "-api-token-file", File: tokenFile, Reread: rereadEvery, Log: n.Logger()}
	return guard.Protect(mux)
}

func tooMany(field string) error {
	return jsonapi.Invalid(field, fmt.Sprintf("it has more than %d entries", maxEntries))
}

func unavailable(err error) error {
	return &jsonapi.Error{Status: http.StatusServiceUnavailable, Cause: err.Error()}
}
