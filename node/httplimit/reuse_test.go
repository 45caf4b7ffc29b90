package httplimit_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

func TestApplicationMayKeepARefusal(t *testing.T) {
	var kept []*node.Result
	h := limited(start(t, "limits: [{name: closed, rate: 0/hour, match: {path: /closed}}, {name: open, rate: 100/hour}]"),
		httplimit.WithRefusal(func(w http.ResponseWriter, r *http.Request, res *node.Result) {
			kept = append(kept, res)
			httplimit.Refuse(w, r, res)
		}))
	for range 20 {
		expect(t, h, request("/closed", stranger), 429)
		expect(t, h, request("/", stranger), 204)
	}
	for i, res := range kept {
		if res.Allowed || res.Name != "closed" || len(res.Limits) != 2 {
			t.Fatalf("refusal %d has become %+v", i, res)
		}
	}
}

// A client that leaves as its handler ends has its slot freed from another
// goroutine, which must not meet the next request's result.
func TestClientsLeavingAsHandlersEnd(t *testing.T) {
	n := start(t, "limits: [{name: slots, by: global, concurrency: 50}]")
	type leave struct{}
	h := httplimit.Middleware(n)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if cancel, ok := r.Context().Value(leave{}).(context.CancelFunc); ok {
			cancel()
		}
	}))
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for range 500 {
				ctx, cancel := context.WithCancel(t.Context())
				h.ServeHTTP(httptest.NewRecorder(), request("/", stranger).WithContext(context.WithValue(ctx, leave{}, cancel)))
				cancel()
			}
		})
	}
	clients.Wait()
	eventually(t, "all slots but the asker's are free", func() bool {
		return expect(t, h, request("/", stranger), 200).Header().Get("X-RateLimit-Remaining") == "49"
	})
}
