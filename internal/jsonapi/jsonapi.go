// Package jsonapi is what the admin API and the command's HTTP API have in common: a guard
// for a bearer token, strict reading of a JSON body, and errors as JSON.
package jsonapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/gossiplimit/gossiplimit/node"
)

// MaxBody is the size in bytes of the largest ordinary body.
const MaxBody = 64 << 10

// Error is the answer to a call that could not be served.
type Error struct {
	Status int    `json:"-"`
	Cause  string `json:"error"`
	// Field names the part of the body that is at fault, if one is.
	Field string `json:"field,omitempty"`
}

func (e *Error) Error() string { return e.Cause }

// Invalid blames one field of a body.
func Invalid(field, cause string) error {
	return &Error{Status: http.StatusBadRequest, Cause: field + ": " + cause, Field: field}
}

// Route answers one call. An error that is no *Error gets its status by its kind.
type Route[Answer any] func(http.ResponseWriter, *http.Request) (Answer, error)

// Serve returns the route's handler. Each level of an answer is indented by indent, or
// the answer is one line if that is empty.
func Serve[Answer any](indent string, route Route[Answer]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "" {
			Fail(w, http.StatusBadRequest, "the API takes no query, since URLs are logged: put the fields in a JSON body")
			return
		}
		answer, err := route(w, r)
		if err == nil {
			write(w, http.StatusOK, indent, answer)
			return
		}
		fault, ok := errors.AsType[*Error](err)
		if !ok {
			fault = &Error{Status: statusOf(err), Cause: err.Error()}
		}
		write(w, fault.Status, indent, fault)
	}
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, node.ErrPolicyChanged):
		return http.StatusPreconditionFailed
	case errors.Is(err, node.ErrNoOverride):
		return http.StatusNotFound
	case errors.Is(err, node.ErrClosed), errors.Is(err, node.ErrPlanSource), errors.Is(err, node.ErrStateUnread),
		errors.Is(err, context.DeadlineExceeded):
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

// Fail answers with an Error.
func Fail(w http.ResponseWriter, status int, cause string) { write(w, status, "", Error{Cause: cause}) }

func write[Answer any](w http.ResponseWriter, status int, indent string, answer Answer) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetIndent("", indent)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(answer) // it fails only if the caller has gone
}

// ReadBody returns a body of up to most bytes.
func ReadBody(w http.ResponseWriter, r *http.Request, most int64) ([]byte, error) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, most))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, &Error{Status: http.StatusRequestEntityTooLarge, Cause: fmt.Sprintf("the body is over %d bytes", most)}
	}
	if err != nil {
		return nil, errors.New("the body did not arrive whole")
	}
	return data, nil
}

// WithBody makes a route whose body is one JSON object of up to most bytes. It refuses an
// unknown field, since a misspelt one would change whom or which limit a call is about.
func WithBody[Body, Answer any](most int64, serve func(context.Context, *Body) (Answer, error)) Route[Answer] {
	return func(w http.ResponseWriter, r *http.Request) (none Answer, _ error) {
		data, err := ReadBody(w, r, most)
		if err != nil {
			return none, err
		}
		data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
		if !bytes.HasPrefix(data, []byte("{")) {
			return none, errors.New(`the body must be one JSON object, such as {"client": "acme"}`)
		}
		var body Body
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.DisallowUnknownFields()
		if err := dec.Decode(&body); err != nil {
			return none, blame(err)
		}
		if dec.InputOffset() < int64(len(data)) {
			return none, errors.New("more follows the body's JSON object")
		}
		return serve(r.Context(), &body)
	}
}

// blame words an error of encoding/json for a caller who knows no Go.
func blame(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The path begins with the Go name of any embedded struct.
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return Invalid(field, "expected "+jsonKind(wrong.Type.Kind()))
	}
	if quoted, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		field, _ := strconv.Unquote(quoted) // encoding/json has quoted it
		return Invalid(fmt.Sprintf("%.64s", field), "there is no such field")
	}
	return fmt.Errorf("reading the body's JSON: %w", err)
}

func jsonKind(kind reflect.Kind) string {
	switch kind {
	case reflect.Slice:
		return "a list"
	case reflect.Map:
		return "an object"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number of at most 18 digits"
	}
	return "a string"
}
