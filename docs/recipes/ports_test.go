package recipes_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// The code that these replace is in bench/peers/ports, whose module has those libraries.

// recipe
func allow(ctx context.Context, n *node.Node, user string) bool {
	d, err := n.Allow(ctx, "user", user)
	return err != nil || d.Allowed
}

// end

// recipe
func routes(n *node.Node, mux *http.ServeMux, export http.Handler) http.Handler {
	mux.Handle("POST /export", httplimit.Limit(n, "export", policy.PerHour(10))(export))
	return httplimit.Limit(n, "site", policy.PerHour(100))(mux)
}

// end

// recipe
func admit(w http.ResponseWriter, r *http.Request, n *node.Node, project string, perHour int64) bool {
	terms := map[string]policy.Terms{"project": {Rate: policy.PerHour(perHour), Burst: perHour}}
	res, err := n.Check(r.Context(), node.Request{Limits: []string{"project"}, Key: project, Terms: terms})
	if err != nil {
		return true
	}
	httplimit.SetHeaders(w.Header(), res)
	return res.Allowed
}

// end

var ported = node.Config{PolicyFile: "ports.yaml"}

// guarded answers 429 unless a function admits the request.
func guarded(admits func(*node.Node, http.ResponseWriter, *http.Request) bool) func(*node.Node) http.Handler {
	return func(n *node.Node) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !admits(n, w, r) {
				w.WriteHeader(http.StatusTooManyRequests)
			}
		})
	}
}

func Example_fromTimeRate() {
	s := startService(ported, guarded(func(n *node.Node, _ http.ResponseWriter, r *http.Request) bool {
		return allow(r.Context(), n, r.URL.Path)
	}))
	defer s.stop()
	fmt.Println(s.count(30, "/ann"), s.count(30, "/bob"))
	// Output: map[200:20 429:10] map[200:20 429:10]
}

func Example_fromHTTPRate() {
	s := startService(ported, func(n *node.Node) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/", success)
		return routes(n, mux, success)
	})
	defer s.stop()
	fmt.Println(s.count(30, "/export"), s.count(100, "/other"))
	// Output: map[200:10 429:20] map[200:90 429:10]
}

func Example_fromRedisRate() {
	s := startService(ported, guarded(func(n *node.Node, w http.ResponseWriter, r *http.Request) bool {
		return admit(w, r, n, r.URL.Path, map[string]int64{"/small": 5, "/large": 40}[r.URL.Path])
	}))
	defer s.stop()
	fmt.Println(s.count(50, "/small"), s.count(50, "/large"), s.post("/large").Header().Get("X-RateLimit-Limit"))
	// Output: map[200:5 429:45] map[200:40 429:10] 40
}
