package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/gossiplimit/gossiplimit/node"
)

// maxBody is the size of the largest body but a policy, or a list of clients.
const maxBody, maxListBody = 64 << 10, 4 << 20

// endpoint answers with the JSON of what serve returns.
func endpoint[T any](serve func(http.ResponseWriter, *http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "" {
			fail(w, http.StatusBadRequest, errors.New("the API takes no query, since URLs are logged: put the fields in a JSON body"))
			return
		}
		answer, err := serve(w, r)
		if err != nil {
			fail(w, statusOf(err), err)
			return
		}
		write(w, http.StatusOK, answer)
	}
}

func statusOf(err error) int {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, node.ErrPolicyChanged):
		return http.StatusPreconditionFailed
	case errors.Is(err, node.ErrNoOverride):
		return http.StatusNotFound
	case errors.Is(err, node.ErrClosed), errors.Is(err, node.ErrPlanSource), errors.Is(err, context.DeadlineExceeded):
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

func fail(w http.ResponseWriter, status int, err error) {
	write(w, status, map[string]string{"error": err.Error()})
}

func write[T any](w http.ResponseWriter, status int, answer T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	_ = enc.Encode(answer) // only a client that has gone makes it fail
}

func readBody(w http.ResponseWriter, r *http.Request, most int64) ([]byte, error) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, most))
	if err != nil {
		return nil, fmt.Errorf("reading a body of up to %d bytes: %w", most, err)
	}
	return data, nil
}

// decode refuses an unknown field, since a misspelt limit would mean all of them.
func decode[T any](w http.ResponseWriter, r *http.Request) (body T, err error) {
	return decodeUpTo[T](w, r, maxBody)
}

func decodeUpTo[T any](w http.ResponseWriter, r *http.Request, most int64) (body T, err error) {
	data, err := readBody(w, r, most)
	if err != nil {
		return body, err
	}
	dec := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	dec.DisallowUnknownFields()
	if err = dec.Decode(&body); err == nil && dec.More() {
		err = errors.New("more follows the object")
	}
	if err != nil {
		return body, fmt.Errorf(`expected one JSON object, such as {"client": "acme"}: %w`, err)
	}
	return body, nil
}
