package retry_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gossiplimit/gossiplimit/node/retry"
)

// held reports whether a call that cannot wait is kept from the server.
func held(t *testing.T, rt http.RoundTripper, call string) bool {
	method, path, _ := strings.Cut(call, " /")
	return errors.Is(do(rt, request(within(t, ms), method, api+path, nil)).err, retry.ErrQuotaExhausted)
}

func TestOneRoutesQuotaLeavesTheOthersAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 2))
	id := func() string {
		if random.IntN(2) == 0 {
			return fmt.Sprint(random.IntN(1e6))
		}
		return fmt.Sprintf("%08x-%04x-4000-8000-%012x", random.Uint32(), random.IntN(1<<16), random.Int64N(1<<48))
	}
	for range 20 {
		for _, tc := range []struct{ spent, same, other string }{
			{"GET /export", "GET /export?page=" + id(), "GET /items"},
			{"GET /export", "GET /export", "GET /export/" + id()},
			{"POST /items", "POST /items", "GET /items"},
			{"GET /v1/ec2", "GET /v1/ec2", "GET /v1/db2"},
			{"GET /users/" + id() + "/export", "GET /users/" + id() + "/export", "GET /users/" + id()},
		} {
			synctest.Test(t, func(t *testing.T) {
				status, reset := []int{200, 429}[random.IntN(2)], 1+random.IntN(86400)
				up := script(reply(200, "RateLimit", `"api";r=9;t=60`),
					reply(status, "RateLimit-Policy", `"api";q=10;w=60, "export";q=1;w=86400`, "RateLimit", fmt.Sprintf(`"export";r=0;t=%d`, reset)),
					reply(200))
				rt := transport(t, retry.Config{Base: up})
				held(t, rt, "GET /seen")
				held(t, rt, tc.spent)
				if same, other, seen := held(t, rt, tc.same), held(t, rt, tc.other), held(t, rt, "GET /seen"); !same || other || seen {
					t.Errorf("%+v: held are the same route %v, a new one %v, a known one %v", tc, same, other, seen)
				}
			})
		}
	}
}

func TestASharedQuotaHoldsEveryRouteThatHasShownIt(t *testing.T) {
	for _, tc := range []struct {
		name          string
		first, second []string
		want          bool
	}{
		{"named", []string{"RateLimit", `"api";r=5;t=9`}, []string{"RateLimit", `"api";r=0;t=9`}, true},
		{"as a token", []string{"RateLimit", `api;r=5;t=9`}, []string{"RateLimit", `api;r=0;t=9`}, true},
		{"in the policy", []string{"RateLimit", `"a";r=1;t=9`, "RateLimit-Policy", `"a";q=2, "api";q=9`}, []string{"RateLimit", `"api";r=0;t=9`}, true},
		{"another partition", []string{"RateLimit", `"api";r=5;t=9;pk=:YQ==:`}, []string{"RateLimit", `"api";r=0;t=9;pk=:Yg==:`}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			rt := transport(t, retry.Config{Base: script(reply(200, tc.first...), reply(200, tc.second...), reply(200))})
			held(t, rt, "GET /a")
			held(t, rt, "GET /b")
			if got := held(t, rt, "GET /a"); got != tc.want {
				t.Errorf("%s: held is %v", tc.name, got)
			}
		})
	}
}

func TestEachQuotaHasItsOwnReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := transport(t, retry.Config{Base: script(reply(200, "RateLimit", `"api";r=1;t=5`),
			reply(429, "RateLimit", `"api";r=0;t=5, "export";r=0;t=86400`, "Retry-After", "86400"), reply(200))})
		held(t, rt, "GET /items")
		held(t, rt, "GET /export")
		before := held(t, rt, "GET /items")
		time.Sleep(5 * sec)
		if after, export := held(t, rt, "GET /items"), held(t, rt, "GET /export"); !before || after || !export {
			t.Errorf("/items is held %v and then %v, and /export %v", before, after, export)
		}
	})
}

func TestOneCredentialsQuotaHoldsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spent, left := reply(200, "RateLimit", `"api";r=0;t=10`), reply(200, "RateLimit", `"api";r=5;t=10`)
		rt := transport(t, retry.Config{Base: script(spent, left, left, left)})
		began := time.Now()
		for _, call := range []struct {
			token string
			at    time.Duration
		}{{"ann", 0}, {"bob", 0}, {"bob", 0}, {"ann", 10 * sec}} {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://api.test/items", nil)
			req.Header.Set("Authorization", "Bearer "+call.token)
			res, err := rt.RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			_ = res.Body.Close()
			if at := time.Since(began); at < call.at || at > 2*call.at {
				t.Errorf("%s was sent after %v, want %v", call.token, at, call.at)
			}
		}
	})
}

func TestTheCallerCanSayWhatARouteIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := script(reply(200, "RateLimit", `"api";r=0;t=10`), reply(200))
		rt := transport(t, retry.Config{Base: up, Route: func(*http.Request) string { return "" }})
		held(t, rt, "GET /a")
		if !held(t, rt, "POST /b") || get(within(t, ms), rt, "http://other.example/a").status != 200 {
			t.Error("one route for all should hold that host, and no other")
		}
	})
}
