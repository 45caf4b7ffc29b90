package examples_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/retry"
)

func clusterWith(text string) *nodetest.Cluster {
	c, err := nodetest.Start(nodetest.Config{Policy: text})
	if err != nil {
		log.Fatal(err)
	}
	return c
}

func postTo(h http.Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, nil))
	return w
}

func answerOK(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }

type member struct {
	ID, Org, Plan string
	Contract      policy.Terms
}

func signedIn(*http.Request) member {
	return member{ID: "ann", Org: "acme", Plan: "pro", Contract: policy.Terms{Rate: policy.PerMinute(900)}}
}

func Example_withRequest() {
	c := clusterWith(`
limits:
  - {name: org, rate: 100/min}
  - {name: user, by: "attr:user", rate: 10/min, plans: {pro: 60/min}}
  - {name: exports, explicit: true, rate: 5/min}`)
	defer c.Close()
	n := c.Node(0)

	limit := httplimit.Middleware(n, httplimit.WithRequest(func(r *http.Request, req *node.Request) {
		u := signedIn(r)
		req.Client, req.Plan = u.Org, u.Plan
		req.Attrs = map[string]string{"user": u.ID}            // for by: "attr:user"
		req.Terms = map[string]policy.Terms{"org": u.Contract} // this customer's own rate
		req.Also = []string{"exports"}                         // a limit with explicit: true
	}))
	fmt.Println(postTo(limit(http.HandlerFunc(answerOK)), "/").Header().Get("RateLimit-Policy"))
	// Output: "org";q=900;w=60, "user";q=60;w=60, "exports";q=5;w=60
}

func Example_routeLimits() {
	c := clusterWith("{call_site_limits: true, limits: [{name: invites, explicit: true, rate: 3/min}]}")
	defer c.Close()
	n, mux := c.Node(0), http.NewServeMux()
	invite, export := http.HandlerFunc(answerOK), http.HandlerFunc(answerOK)

	mux.Handle("POST /invite", httplimit.Named(n, "invites")(invite))
	mux.Handle("POST /export", httplimit.Limit(n, "export", policy.PerMinute(10))(export))
	handler := httplimit.Middleware(n)(mux)
	for _, path := range []string{"/invite", "/export"} {
		fmt.Println(postTo(handler, path).Header().Get("RateLimit-Policy"))
	}
	// Output:
	// "invites";q=3;w=60
	// "export";q=10;w=60
}

func Example_receipt() {
	c := clusterWith("limits: [{name: monthly, rate: 5000000/month, algorithm: fixed-window, cost: 4000}]")
	defer c.Close()
	n, ctx := c.Node(0), context.Background()

	res, err := n.Check(ctx, node.Request{Client: "acme"})
	if err != nil {
		fmt.Println(err)
		return
	}
	receipt := res.Receipt()
	for range 2 { // the second finish changes nothing
		err = n.FinishReceipt(ctx, receipt, http.StatusOK, node.Cost{Units: 250})
		fmt.Println(err)
	}
	usage, err := n.Usage(ctx, "monthly", node.Subject{Client: "acme"})
	fmt.Println(usage[0].Used, err)
	// Output:
	// <nil>
	// <nil>
	// 250 <nil>
}

func Example_pacedClient() {
	c := clusterWith("limits: [{name: partner, explicit: true, by: global, rate: 45/s, algorithm: leaky-bucket}]")
	defer c.Close()
	n := c.Node(0)
	partner := httptest.NewServer(http.HandlerFunc(answerOK))
	defer partner.Close()

	transport, err := retry.NewTransport(retry.Config{Pacer: n, Limit: "partner"})
	if err != nil {
		fmt.Println(err)
		return
	}
	client := &http.Client{Transport: transport, Timeout: 30 * time.Second}
	resp, err := client.Get(partner.URL)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = resp.Body.Close() }()
	usage, err := n.Usage(context.Background(), "partner", node.Subject{})
	fmt.Println(resp.Status, usage[0].Used, err)
	// Output: 200 OK 1 <nil>
}

func TestALimitEndsWhenTheClockMoves(t *testing.T) {
	mux := http.HandlerFunc(answerOK)
	c := nodetest.New(t, nodetest.Config{Policy: "limits: [{name: api, rate: 100/min}]"})
	handler := httplimit.Middleware(c.Node(0))(mux)
	want := func(status int) {
		t.Helper()
		if got := postTo(handler, "/").Code; got != status {
			t.Fatalf("status %d, want %d", got, status)
		}
	}
	for range 100 {
		want(http.StatusOK)
	}
	want(http.StatusTooManyRequests)
	c.Advance(2 * time.Minute)
	want(http.StatusOK)
}
