package httplimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func startNode(limits ...policy.Limit) *node.Node {
	n, err := node.Start(context.Background(), node.Config{GossipBind: "127.0.0.1:0", Policy: &policy.Policy{Limits: limits}})
	if err != nil {
		log.Fatal(err)
	}
	return n
}

func get(h http.Handler, url string) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, url, nil))
	fmt.Println(w.Code, w.Header().Get("RateLimit-Policy"), "remaining:", w.Header().Get("X-RateLimit-Remaining"))
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }

func ExampleMiddleware() {
	n := startNode(policy.Limit{Name: "api", Rate: policy.PerMinute(2)})
	defer n.Close()

	h := httplimit.Middleware(n)(http.HandlerFunc(hello))
	for range 3 {
		get(h, "/")
	}
	// Output:
	// 200 "api";q=2;w=60 remaining: 1
	// 200 "api";q=2;w=60 remaining: 0
	// 429 "api";q=2;w=60 remaining: 0
}

func ExampleWithIdentity() {
	n := startNode(policy.Limit{
		Name: "api", Rate: policy.PerMinute(60),
		Plans: map[string]policy.Terms{"pro": {Rate: policy.PerMinute(600)}},
	})
	defer n.Close()

	h := httplimit.Middleware(n, httplimit.WithIdentity(func(*http.Request) httplimit.Identity {
		// An application would read what its authentication has put in the context.
		return httplimit.Identity{Client: "acme", Plan: "pro"}
	}))(http.HandlerFunc(hello))
	get(h, "/")
	// Output: 200 "api";q=600;w=60 remaining: 599
}

func ExampleSetCost() {
	n := startNode(policy.Limit{Name: "tokens", Rate: policy.PerHour(1000), Cost: 100})
	defer n.Close()

	h := httplimit.Middleware(n)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		httplimit.SetCost(r.Context(), node.Cost{Limit: "tokens", Units: 340})
	}))
	get(h, "/")
	get(h, "/")
	// Output:
	// 200 "tokens";q=1000;w=3600 remaining: 900
	// 200 "tokens";q=1000;w=3600 remaining: 560
}
