package httplimit_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const stranger = "198.51.100.1:4000"

func start(tb testing.TB, text string) *node.Node {
	return startWith(tb, text, node.Config{Logger: slog.New(slog.DiscardHandler)})
}

func startWith(tb testing.TB, text string, cfg node.Config) *node.Node {
	tb.Helper()
	var err error
	if cfg.PolicyFile == "" {
		if cfg.Policy, err = policy.Parse([]byte(text)); err != nil {
			tb.Fatal(err)
		}
	}
	cfg.GossipBind = "127.0.0.1:0"
	n, err := node.Start(tb.Context(), cfg)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { n.Close() })
	return n
}

// limited answers 204 to what a policy admits, so that a handler that never ran shows as 200.
func limited(n *node.Node, opts ...httplimit.Option) http.Handler {
	return httplimit.Middleware(n, opts...)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
	}))
}

// request takes headers as names and values in turn.
func request(path, peer string, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, path, nil)
	r.RemoteAddr = peer
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func expect(t *testing.T, h http.Handler, r *http.Request, status int) *httptest.ResponseRecorder {
	t.Helper()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	if w.Code != status {
		t.Fatalf("%s from %s with %v: status %d, want %d; %v %s", r.URL, r.RemoteAddr, r.Header, w.Code, status, w.Header(), w.Body)
	}
	return w
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
