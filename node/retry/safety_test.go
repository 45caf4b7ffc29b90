package retry_test

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/gossiplimit/gossiplimit/node/retry"
)

func TestWhatIsRepeated(t *testing.T) {
	fault := func(op string, err error) answer { return answer{err: &net.OpError{Op: op, Err: err}} }
	for name, tc := range map[string]struct {
		first        answer
		safe, unsafe bool // whether each kind of request is repeated
	}{
		"429":             {reply(429), true, true},
		"dial":            {fault("dial", errors.New("refused")), true, true},
		"500":             {reply(500), true, false},
		"503":             {reply(503, "Retry-After", "1"), true, false},
		"reset":           {fault("read", errors.New("reset")), true, false},
		"EOF":             {answer{err: io.EOF}, true, false},
		"timeout":         {answer{err: os.ErrDeadlineExceeded}, true, false},
		"200":             {reply(200, "Retry-After", "1"), false, false},
		"403":             {reply(403, "Retry-After", "1"), false, false},
		"501":             {reply(501), false, false},
		"no such host":    {fault("dial", &net.DNSError{IsNotFound: true}), false, false},
		"TLS alert":       {fault("remote error", errors.New("bad certificate")), false, false},
		"bad certificate": {answer{err: &tls.CertificateVerificationError{Err: errors.New("expired")}}, false, false},
	} {
		for _, kind := range []struct {
			method, key        string
			replayable, repeat bool
		}{
			{http.MethodPut, "", true, tc.safe},
			{http.MethodPost, "k1", true, tc.safe},
			{http.MethodPost, "", true, tc.unsafe},
			{http.MethodPatch, "", true, tc.unsafe},
			{http.MethodPut, "k1", false, false},
		} {
			synctest.Test(t, func(t *testing.T) {
				req := request(t.Context(), kind.method, api, strings.NewReader("order"))
				req.Header.Set("Idempotency-Key", kind.key)
				if !kind.replayable {
					req.GetBody = nil
				}
				up := script(tc.first, reply(200))
				got := do(transport(t, retry.Config{Base: up}), req)
				last, sent := tc.first, []string{"order"}
				if kind.repeat {
					last, sent = reply(200), []string{"order", "order"}
				}
				if got.status != last.status || !errors.Is(got.err, last.err) || !slices.Equal(up.bodies, sent) {
					t.Errorf("%s, %+v: got %+v after sending %q", name, kind, got, up.bodies)
				}
			})
		}
	}
}

func TestFaultsOnRealConnections(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		var attempts atomic.Int64
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			switch attempts.Add(1) {
			case 1, 2:
				panic(http.ErrAbortHandler)
			case 3:
				w.WriteHeader(http.StatusServiceUnavailable)
				_ = http.NewResponseController(w).Flush()
				_, _ = w.Write(make([]byte, 1<<20))
			}
		}))
		server.EnableHTTP2 = http2
		server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
		server.StartTLS()
		t.Cleanup(server.Close)
		rt := transport(t, retry.Config{Base: server.Client().Transport, InitialBackoff: ms})

		if got := do(rt, request(t.Context(), http.MethodPost, server.URL, strings.NewReader("order"))); got.err == nil || attempts.Load() != 1 {
			t.Errorf("HTTP/2 %v: a dropped POST gave %+v after %d attempts", http2, got, attempts.Load())
		}
		if got := do(rt, request(t.Context(), http.MethodPut, server.URL, strings.NewReader("order"))); got.status != 200 || attempts.Load() != 4 {
			t.Errorf("HTTP/2 %v: a dropped PUT gave %d, %v after %d attempts in all", http2, got.status, got.err, attempts.Load())
		}
	}
}

func TestBadConfigNamesTheField(t *testing.T) {
	for field, cfg := range map[string]retry.Config{
		"Pacer":       {Limit: "partner"},
		"Key":         {Key: func(*http.Request) string { return "" }},
		"MaxAttempts": {MaxAttempts: -1},
		"MaxWait":     {MaxWait: -sec},
		"MaxBackoff":  {InitialBackoff: sec, MaxBackoff: ms},
		"BudgetRatio": {BudgetRatio: math.NaN()},
	} {
		if _, err := retry.NewTransport(cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: error %v", field, err)
		}
	}
}

func FuzzResponseFields(f *testing.F) {
	f.Add("2", `"api";r=0;t=7`)
	const everyType = `("a" b);r=0, c;pk=:YQ==:;d=@1;s=%"x%c3%a9";f=-1.5;b=?1`
	for end := range len(everyType) + 1 {
		f.Add("Sat, 01 Jan 2000 00:00:04 GMT", everyType[:end])
	}
	f.Fuzz(func(t *testing.T, after, limit string) {
		synctest.Test(t, func(t *testing.T) {
			up := script(reply(429, "Retry-After", after, "RateLimit", limit), reply(200))
			got := get(t.Context(), transport(t, retry.Config{Base: up}), api)
			if at := up.arrivals; got.err != nil || len(at) == 2 && (at[1] < 100*ms || at[1] > 70*sec) {
				t.Errorf("%+v with attempts at %v", got, at)
			}
		})
	})
}
