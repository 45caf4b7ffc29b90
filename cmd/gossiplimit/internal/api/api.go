// Package api is the HTTP API by which a program in any language checks a request and
// finishes it. docs/openapi.yaml describes it, and a test holds the two together.
package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/gossiplimit/gossiplimit/node"
)

const (
	maxBody = 64 << 10
	// maxEntries is the most that a list or an object in a body may have, headers excepted.
	maxEntries = 64
)

type handler struct {
	node  *node.Node
	guard *guard
	terms *termsCache
	rooms sync.Pool
}

// room is the working memory of one call.
type room struct {
	buffer bytes.Buffer
	header http.Header
	result node.Result
}

// routes has what answers a POST to each path, given the body in the room's buffer.
var routes = map[string]func(*handler, *http.Request, *room) *fault{
	"/v1/check":  (*handler).check,
	"/v1/finish": (*handler).finish,
}

// Handler serves the API to callers that bear the token in a file.
func Handler(n *node.Node, tokenFile string) (http.Handler, error) {
	g, err := newGuard(tokenFile, n.Logger())
	if err != nil {
		return nil, err
	}
	return &handler{node: n, guard: g, terms: newTermsCache()}, nil
}

var contentType = []string{"application/json"}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x, ok := h.rooms.Get().(*room)
	if !ok {
		x = &room{header: make(http.Header)}
	}
	defer h.rooms.Put(x)
	w.Header()["Content-Type"] = contentType
	if f := h.answer(w, r, x); f != nil {
		x.write(f)
		w.WriteHeader(f.status)
	}
	_, _ = w.Write(x.buffer.Bytes()) // it fails only if the caller has gone
}

// answer leaves the body of a 200 in the room's buffer, or returns a fault.
func (h *handler) answer(w http.ResponseWriter, r *http.Request, x *room) *fault {
	if f := h.guard.admit(w, r); f != nil {
		return f
	}
	route := routes[r.URL.Path]
	switch {
	case route == nil:
		return &fault{status: http.StatusNotFound, Error: "the API has POST /v1/check and POST /v1/finish"}
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return &fault{status: http.StatusMethodNotAllowed, Error: "use POST"}
	case r.URL.RawQuery != "":
		return invalid("", "the API takes no query, since URLs are logged: put the fields in a JSON body")
	}
	x.buffer.Reset()
	_, err := x.buffer.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return &fault{status: http.StatusRequestEntityTooLarge, Error: fmt.Sprintf("a body is at most %d bytes", maxBody)}
	}
	if err != nil {
		return invalid("", "the body did not arrive whole")
	}
	return route(h, r, x)
}

// answerBody is the body of any answer.
type answerBody interface{ isAnswer() }

// write puts an answer in the place of the call's body.
func (x *room) write(answer answerBody) {
	x.buffer.Reset()
	enc := json.NewEncoder(&x.buffer)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(answer) // no answer has a value that JSON lacks
}

// fault is the answer to a call that could not be served.
type fault struct {
	status int
	Error  string `json:"error"`
	Field  string `json:"field,omitempty"`
}

func (*fault) isAnswer() {}

// invalid blames a field, or the whole body if that is "".
func invalid(field, cause string) *fault {
	if field != "" {
		cause = field + ": " + cause
	}
	return &fault{status: http.StatusBadRequest, Error: cause, Field: field}
}

func tooMany(field string) *fault {
	return invalid(field, fmt.Sprintf("it has more than %d entries", maxEntries))
}

func unavailable(err error) *fault {
	return &fault{status: http.StatusServiceUnavailable, Error: err.Error()}
}

// decode refuses an unknown field, since a misspelt one would change whom a limit counts.
func decode[T checkBody | finishBody](x *room, body *T) *fault {
	data := bytes.TrimSpace(bytes.TrimPrefix(x.buffer.Bytes(), []byte("\ufeff")))
	if !bytes.HasPrefix(data, []byte("{")) {
		return invalid("", `the body must be one JSON object, such as {"client": "acme"}`)
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	err := dec.Decode(body)
	if err == nil && dec.InputOffset() < int64(len(data)) {
		return invalid("", "more follows the body's JSON object")
	}
	if err == nil {
		return nil
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid(wrong.Field, "expected "+jsonKind(wrong.Type.Kind().String()))
	}
	if quoted, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		field, _ := strconv.Unquote(quoted) // encoding/json has quoted it
		return invalid(fmt.Sprintf("%.64s", field), "there is no such field")
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return invalid("", "the body ends inside its JSON object")
	}
	return invalid("", "the body is not JSON: "+err.Error())
}

func jsonKind(goKind string) string {
	switch goKind {
	case "string":
		return "a string"
	case "slice":
		return "a list"
	case "map":
		return "an object"
	}
	return "a whole number of at most 18 digits"
}
