package httplimit_test

import (
	"bufio"
	"context"
	"fmt"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestRefusalWaitsForNoBody(t *testing.T) {
	server := httptest.NewServer(limited(start(t, "limits: [{name: api, rate: 0/min}]")))
	defer server.Close()
	for _, framing := range []string{"Content-Length: 100", "Transfer-Encoding: chunked", "Content-Length: 100\r\nExpect: 100-continue"} {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
		fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: a\r\n%s\r\n\r\n", framing)
		line, err := bufio.NewReader(conn).ReadString('\n')
		conn.Close()
		if line != "HTTP/1.1 429 Too Many Requests\r\n" {
			t.Errorf("%q is answered with %q, %v", framing, line, err)
		}
	}
}

func TestOtherSpellingsMeetTheLimit(t *testing.T) {
	h := limited(start(t, "limits: [{name: login, rate: 0/min, match: {path: /login}}]"))
	for _, path := range []string{"/login?a=b", "//login", "/%6cogin", "/a/../login", "/a/%2e%2e/login", "http://example.com/login"} {
		expect(t, h, request(path, stranger), 429)
	}
	expect(t, h, request("/logout", stranger), 204)
}

func TestSlotsAreFreed(t *testing.T) {
	entered, release, returned := make(chan struct{}), make(chan struct{}), make(chan struct{})
	h := httplimit.Middleware(start(t, "limits: [{name: slots, concurrency: 1}]"))(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/panic":
			panic(http.ErrAbortHandler)
		case "/stuck":
			close(entered)
			<-release
		}
	}))
	expect(t, h, request("/", stranger), 200)
	func() {
		defer func() {
			if recover() == nil {
				t.Error("the handler's panic was swallowed")
			}
		}()
		h.ServeHTTP(httptest.NewRecorder(), request("/panic", stranger))
	}()
	expect(t, h, request("/", stranger), 200)

	ctx, leave := context.WithCancel(t.Context())
	go func() {
		defer close(returned)
		h.ServeHTTP(httptest.NewRecorder(), request("/stuck", stranger).WithContext(ctx))
	}()
	<-entered
	expect(t, h, request("/", stranger), 429)
	leave()
	eventually(t, "the slot of a client that has gone is free", func() bool {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, request("/", stranger))
		return w.Code == 200
	})
	close(release)
	<-returned
}

func TestClosedNodeLetsRequestsThrough(t *testing.T) {
	n := start(t, "limits: [{name: api, rate: 0/min}]")
	h := limited(n)
	expect(t, h, request("/", stranger), 429)
	n.Close()
	expect(t, h, request("/", stranger), 204)
}

func TestEndedContextIsNotServed(t *testing.T) {
	h := limited(start(t, oneEach))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	expect(t, h, request("/", stranger).WithContext(ctx), 503)
	expect(t, h, request("/", stranger), 204)
}

func TestTurnPastTheDeadlineIsRefused(t *testing.T) {
	h := limited(start(t, "limits: [{name: mail, rate: 1/hour, algorithm: leaky-bucket, queue: 5}]"))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	expect(t, h, request("/", stranger).WithContext(ctx), 204)
	readProblem(t, expect(t, h, request("/", stranger).WithContext(ctx), 429))
}

func TestIdentity(t *testing.T) {
	h := limited(start(t, "limits: [{name: api, rate: 1/hour, plans: {pro: 10/hour}}]"), httplimit.WithIdentity(func(r *http.Request) httplimit.Identity {
		cost, _ := strconv.ParseInt(r.Header.Get("Cost"), 10, 64)
		return httplimit.Identity{Client: r.Header.Get("User"), Plan: r.Header.Get("Plan"), Cost: cost}
	}))
	expect(t, h, request("/", stranger, "User", "ann"), 204)
	expect(t, h, request("/", "203.0.113.1:1", "User", "ann"), 429)
	expect(t, h, request("/", stranger, "User", "ann", "Cost", "-1"), 429)
	expect(t, h, request("/", stranger, "Cost", fmt.Sprint(node.NoCost)), 204)
	expect(t, h, request("/", stranger), 204)
	if got := expect(t, h, request("/", stranger, "User", "bob", "Plan", "pro", "Cost", "4"), 204).Header().Get("X-RateLimit-Remaining"); got != "6" {
		t.Errorf("%s remain, want 6", got)
	}
}

func TestSkipAndRefusal(t *testing.T) {
	h := limited(start(t, oneEach),
		httplimit.WithSkip(func(r *http.Request) bool { return r.URL.Path == "/skip" }),
		httplimit.WithRefusal(func(w http.ResponseWriter, _ *http.Request, res *node.Result) {
			http.Error(w, res.Name, http.StatusTeapot)
		}))
	expect(t, h, request("/skip", stranger), 204)
	expect(t, h, request("/", stranger), 204)
	expect(t, h, request("/skip", stranger), 204)
	if w := expect(t, h, request("/", stranger), 418); w.Body.String() != "api\n" || w.Header().Get("Retry-After") == "" {
		t.Errorf("the refusal is %v %q", w.Header(), w.Body)
	}
}

func TestTrueCost(t *testing.T) {
	const text = "limits: [{name: calls, rate: 50/hour}, {name: units, rate: 100/hour, cost: 60}]"
	var taken bool
	var last context.Context
	handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		units, _ := strconv.ParseInt(r.URL.Path[1:], 10, 64)
		httplimit.SetCost(r.Context(), node.Cost{Limit: "units", Units: 1000})
		taken, last = httplimit.SetCost(r.Context(), node.Cost{Limit: "units", Units: units}), r.Context()
	})
	h := httplimit.Middleware(start(t, text))(handler)
	expect(t, h, request("/10", stranger), 200)
	if got := expect(t, h, request("/500", stranger), 200).Header().Get("X-RateLimit-Remaining"); got != "30" || !taken {
		t.Errorf("%s remain after a true cost of 10 and an estimate of 60; taken: %v", got, taken)
	}
	if httplimit.SetCost(last, node.Cost{}) {
		t.Error("SetCost took a cost after the request's end")
	}
	expect(t, h, request("/1", stranger), 429)
	if expect(t, handler, request("/1", stranger), 200); taken {
		t.Error("SetCost took a cost with no middleware")
	}
}

func TestEveryLimiterGetsTheTrueCost(t *testing.T) {
	outer, inner := start(t, "limits: [{name: a, rate: 9/hour}]"), start(t, roomyPolicy)
	h := httplimit.Middleware(outer)(httplimit.Middleware(inner)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		httplimit.SetCost(r.Context(), node.Cost{Units: 9})
	})))
	expectAll(t, h, request("/", stranger), 200, 429)
}

const roomyPolicy = "limits: [{name: api, rate: 1000/hour}]"

func TestCallersSeeThePatternAndTheForm(t *testing.T) {
	mux, form := http.NewServeMux(), new(multipart.Form)
	mux.HandleFunc("/users/{id}", func(_ http.ResponseWriter, r *http.Request) { r.MultipartForm = form })
	r := request("/users/7", stranger)
	expect(t, httplimit.Middleware(start(t, roomyPolicy))(mux), r, 200)
	if r.Pattern != "/users/{id}" || r.MultipartForm != form {
		t.Errorf("the pattern is %q, and the form %v", r.Pattern, r.MultipartForm)
	}
}

func TestHangingUpFreesTheSlotAndStillPays(t *testing.T) {
	n := start(t, "limits: [{name: slots, concurrency: 2}, {name: units, rate: 100/hour}]")
	used := func(limit string) int64 {
		usage, err := n.Usage(t.Context(), limit, node.Subject{Client: "ann"})
		if err != nil {
			t.Fatal(err)
		}
		return usage[0].Used
	}
	// A second slot shows if the first is freed twice.
	other, err := n.Check(t.Context(), node.Request{Limits: []string{"slots"}, Client: "ann"})
	if err != nil {
		t.Fatal(err)
	}
	defer other.Finish()
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	asAnn := httplimit.WithIdentity(func(*http.Request) httplimit.Identity { return httplimit.Identity{Client: "ann"} })
	h := httplimit.Middleware(n, asAnn)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		hangUp()
		eventually(t, "the slot is free", func() bool { return used("slots") == 1 })
		if !httplimit.SetCost(r.Context(), node.Cost{Units: 70}) {
			t.Error("SetCost refused a running handler's cost")
		}
	}))
	expect(t, h, request("/", stranger).WithContext(ctx), 200)
	if units, slots := used("units"), used("slots"); units != 70 || slots != 1 {
		t.Errorf("%d units and %d slots are used, want 70 and 1", units, slots)
	}
}

func TestLowPriorityIsShedWith503(t *testing.T) {
	const text = "priorities: [{plan: pro, priority: critical}]\nlimits: [{name: site, by: global, rate: 100/hour}]"
	h := limited(start(t, text), httplimit.WithIdentity(func(r *http.Request) httplimit.Identity {
		if r.URL.Path == "/pay" {
			return httplimit.Identity{Client: "payer", Cost: 95, Priority: policy.PriorityCritical}
		}
		return httplimit.Identity{Priority: policy.PriorityLow}
	}))
	expect(t, h, request("/pay", stranger), 204)
	readProblem(t, expect(t, h, request("/", stranger), 503))
}
