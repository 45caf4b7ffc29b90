package httplimit_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

const logins = "limits: [{name: login, by: ip, rate: 2/hour, count_status: [401], reset_status: [200]}]"

// asTold answers with the status in the query.
var asTold = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	status, _ := strconv.Atoi(r.URL.RawQuery)
	w.WriteHeader(status)
})

func TestOnlyTheListedStatusesCount(t *testing.T) {
	h := httplimit.Middleware(start(t, logins))(asTold)
	for _, status := range []int{400, 400, 400, 401, 200, 401, 500, 401} {
		expect(t, h, request("/?"+strconv.Itoa(status), stranger), status)
	}
	expect(t, h, request("/?200", stranger), 429)
}

func TestTheStatusIsTheOneThatTheClientGets(t *testing.T) {
	for name, c := range map[string]struct {
		handle func(http.ResponseWriter, context.CancelFunc)
		counts bool
	}{
		"nothing written": {func(http.ResponseWriter, context.CancelFunc) {}, true},
		"body first":      {func(w http.ResponseWriter, _ context.CancelFunc) { _, _ = io.WriteString(w, "x"); w.WriteHeader(401) }, false},
		"bytes first":     {func(w http.ResponseWriter, _ context.CancelFunc) { _, _ = w.Write([]byte("x")); w.WriteHeader(401) }, false},
		"flush first":     {func(w http.ResponseWriter, _ context.CancelFunc) { w.(http.Flusher).Flush(); w.WriteHeader(401) }, false},
		"early hints":     {func(w http.ResponseWriter, _ context.CancelFunc) { w.WriteHeader(103); w.WriteHeader(401) }, true},
		"client gone":     {func(_ http.ResponseWriter, hangUp context.CancelFunc) { hangUp() }, true},
		"gone afterwards": {func(w http.ResponseWriter, hangUp context.CancelFunc) { w.WriteHeader(400); hangUp() }, false},
		"panic":           {func(http.ResponseWriter, context.CancelFunc) { panic(http.ErrAbortHandler) }, true},
	} {
		limit, served := httplimit.Middleware(start(t, logins)), 0
		for range 3 {
			func() {
				defer func() { _ = recover() }()
				ctx, hangUp := context.WithCancel(t.Context())
				defer hangUp()
				limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					served++
					c.handle(w, hangUp)
				})).ServeHTTP(httptest.NewRecorder(), request("/", stranger).WithContext(ctx))
			}()
		}
		if (served == 2) != c.counts {
			t.Errorf("%s: %d of 3 were served", name, served)
		}
	}
}

func TestAnUnseenResponseCountsAndIsReported(t *testing.T) {
	n, expectMistakes := startCounting(t, logins)
	expectAll(t, httplimit.Middleware(n, httplimit.WithUnseenResponse())(asTold), request("/?200", stranger), 200, 200, 429)
	expectMistakes(map[string]int{"status_unseen": 2})
}

func TestAStatusThatIsNotSeenCountsUnlessItIsGiven(t *testing.T) {
	rpc := func(contentType string) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) { w.Header().Set("Content-Type", contentType); w.WriteHeader(200) }
	}
	for name, write := range map[string]func(http.ResponseWriter){
		"nothing": func(http.ResponseWriter) {}, "gRPC": rpc("application/grpc+proto"),
		"gRPC-Web": rpc("application/grpc-web"), "a Connect stream": rpc("application/connect+json"),
	} {
		t.Run(name, func(t *testing.T) {
			n, expectMistakes := startCounting(t, logins)
			h := httplimit.Middleware(n)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				write(w)
				status, _ := strconv.Atoi(r.URL.RawQuery)
				httplimit.SetStatus(r.Context(), status)
			}))
			expectAll(t, h, request("/?400", stranger), 200, 200, 200)
			expectAll(t, h, request("/?401", stranger), 200)
			expectMistakes(nil)
			expectAll(t, h, request("/?none", stranger), 200, 429)
			expectMistakes(map[string]int{"status_unseen": 1})
		})
	}
}

func TestAStatusGivenTooLateUndoesNoCharge(t *testing.T) {
	h := httplimit.Middleware(start(t, logins))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, giveUp := context.WithCancel(r.Context())
		giveUp()
		httplimit.SetStatus(ctx, 504)
		w.WriteHeader(504)
	}))
	expectAll(t, h, request("/", stranger), 504, 504, 429)
}

// takeable is a writer whose connection can be taken over.
type takeable struct{ http.ResponseWriter }

func (takeable) Hijack() (net.Conn, *bufio.ReadWriter, error) { return nil, nil, nil }

func TestATakenConnectionCountsUnlessItIsAnUpgrade(t *testing.T) {
	for upgrade, wantServed := range map[string]int{"": 2, "websocket": 3} {
		n, expectMistakes := startCounting(t, logins)
		served := 0
		h := httplimit.Middleware(n)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			served++
			_, _, _ = http.NewResponseController(w).Hijack()
		}))
		for range 3 {
			h.ServeHTTP(takeable{httptest.NewRecorder()}, request("/", stranger, "Upgrade", upgrade))
		}
		if served != wantServed {
			t.Errorf("with Upgrade %q, %d of 3 were served", upgrade, served)
		}
		if upgrade == "" {
			expectMistakes(map[string]int{"status_unseen": 2})
		}
	}
}
