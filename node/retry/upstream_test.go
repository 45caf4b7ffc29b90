package retry_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/retry"
)

const api = "http://api.example/"

// answer is a scripted response, or an error.
type answer struct {
	status int
	header http.Header
	body   io.ReadCloser
	err    error
}

func reply(status int, header ...string) answer {
	a := answer{status: status, header: http.Header{}}
	for i := 0; i < len(header); i += 2 {
		a.header.Add(header[i], header[i+1])
	}
	return a
}

// upstream plays its script, repeating the last answer, with no network.
type upstream struct {
	script []answer
	began  time.Time

	mu       sync.Mutex
	arrivals []time.Duration
	bodies   []string
}

func script(answers ...answer) *upstream {
	return &upstream{script: answers, began: time.Now()}
}

func (u *upstream) RoundTrip(req *http.Request) (*http.Response, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	a := u.script[min(len(u.arrivals), len(u.script)-1)]
	u.arrivals = append(u.arrivals, time.Since(u.began))
	if req.Body != nil {
		sent, _ := io.ReadAll(req.Body)
		u.bodies = append(u.bodies, string(sent))
	}
	if a.err != nil {
		return nil, a.err
	}
	if a.body == nil {
		a.body = io.NopCloser(strings.NewReader(http.StatusText(a.status)))
	}
	return &http.Response{StatusCode: a.status, Header: a.header, Body: a.body}, nil
}

type pacerFunc func(ctx context.Context, limit, key string) error

func (f pacerFunc) Wait(ctx context.Context, limit, key string) error { return f(ctx, limit, key) }

func transport(t *testing.T, cfg retry.Config) *retry.Transport {
	t.Helper()
	rt, err := retry.NewTransport(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return rt
}

func request(ctx context.Context, method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		panic(err)
	}
	return req
}

type result struct {
	status int
	body   string
	err    error
}

func do(rt http.RoundTripper, req *http.Request) result {
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return result{err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return result{resp.StatusCode, string(body), err}
}

func get(ctx context.Context, rt http.RoundTripper, url string) result {
	return do(rt, request(ctx, http.MethodGet, url, nil))
}

func within(t *testing.T, d time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}
