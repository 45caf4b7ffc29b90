// Package api is the HTTP API by which a program in any language checks a request and
// finishes it. docs/openapi.yaml describes it, and a test holds the two together.
package api

import (
	"encoding/json"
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

type handler struct{ node *node.Node }

// routes has what answers a POST to each path.
func (h *handler) routes() map[string]http.Handler {
	return map[string]http.Handler{
		"/v1/check":  jsonapi.Serve("", jsonapi.WithBody(jsonapi.MaxBody, h.check)),
		"/v1/charge": jsonapi.Serve("", jsonapi.WithBody(jsonapi.MaxBody, h.charge)),
		"/v1/refund": jsonapi.Serve("", jsonapi.WithBody(jsonapi.MaxBody, h.refund)),
		"/v1/finish": jsonapi.Serve("", jsonapi.WithBody(jsonapi.MaxBody, h.finish)),
	}
}

// Handler serves the API to callers that bear the token in a file.
func Handler(n *node.Node, tokenFile string) (http.Handler, error) {
	h := &handler{node: n}
	mux := http.NewServeMux()
	for path, route := range h.routes() {
		mux.Handle("POST "+path, route)
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", http.MethodPost)
			jsonapi.Fail(w, http.StatusMethodNotAllowed, "use POST")
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		jsonapi.Fail(w, http.StatusNotFound, "the paths are /v1/check, /v1/finish, /v1/charge and /v1/refund")
	})
	guard := jsonapi.Guard{Flag: "-api-token-file", File: tokenFile, Reread: rereadEvery, Log: n.Logger()}
	return guard.Protect(mux)
}

// done is the answer of a call that has nothing to tell.
type done struct{}

// entries is a JSON object in which an entry that is null counts as absent, as a field does.
type entries[T any] map[string]T

func (e *entries[T]) UnmarshalJSON(data []byte) error {
	var given map[string]*T
	err := json.Unmarshal(data, &given)
	*e = make(entries[T], len(given))
	for name, value := range given {
		if value != nil {
			(*e)[name] = *value
		}
	}
	return err
}

func tooMany(field string) error {
	return jsonapi.Invalid(field, fmt.Sprintf("it has more than %d entries", maxEntries))
}

func unavailable(err error) error {
	return &jsonapi.Error{Status: http.StatusServiceUnavailable, Cause: err.Error()}
}
