package retry_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gossiplimit/gossiplimit/node/retry"
)

const ms, sec = time.Millisecond, time.Second

func TestWaitIsNeverBelowWhatTheServerAsks(t *testing.T) {
	// A bubble's clock starts at midnight UTC on 1 January 2000.
	for name, tc := range map[string]struct {
		header      []string
		least, most time.Duration
	}{
		"seconds":                {[]string{"Retry-After", "2"}, 2 * sec, 3 * sec},
		"fraction":               {[]string{"Retry-After", "1.5"}, 1500 * ms, 2250 * ms},
		"the longest wait":       {[]string{"Retry-After", "60"}, 60 * sec, 70 * sec},
		"date":                   {[]string{"Retry-After", "Sat, 01 Jan 2000 00:00:04 GMT"}, 4 * sec, 6 * sec},
		"date on a skewed clock": {[]string{"Retry-After", "Fri, 31 Dec 1999 12:00:04 GMT", "Date", "Fri, 31 Dec 1999 12:00:00 GMT"}, 4 * sec, 6 * sec},
		"RateLimit":              {[]string{"RateLimit", `"a;r=0,";r=9;t=50, "b";r=0;t=2`, "RateLimit", `"c";r=0;t=8`}, 8 * sec, 12 * sec},
		"Retry-After outranks":   {[]string{"RateLimit", `"a";r=0;t=50`, "Retry-After", "2"}, 2 * sec, 3 * sec},
		"zero":                   {[]string{"Retry-After", "0"}, 100 * ms, 300 * ms},
		"past date":              {[]string{"Retry-After", "Fri, 31 Dec 1999 12:00:00 GMT"}, 100 * ms, 300 * ms},
		"malformed":              {[]string{"Retry-After", "-5", "RateLimit", `"a;r=0;t=9`}, 100 * ms, 300 * ms},
		"cached RateLimit":       {[]string{"RateLimit", `"a";r=0;t=9`, "Age", "30"}, 100 * ms, 300 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			for range 50 {
				up := script(reply(429, tc.header...), reply(200))
				rt := transport(t, retry.Config{Base: up})
				go func() {
					if got := get(context.Background(), rt, api); got.status != 200 || up.arrivals[1] < tc.least || up.arrivals[1] > tc.most {
						t.Errorf("%s: %+v with attempts at %v, want a retry in %v..%v", name, got, up.arrivals, tc.least, tc.most)
					}
				}()
			}
			time.Sleep(time.Hour)
		})
	}
}

func TestRefusalIsReturnedAtOnceIfTheWaitIsTooLong(t *testing.T) {
	for after, deadline := range map[string]time.Duration{
		"5":                             4 * sec,
		"61":                            time.Hour,
		strings.Repeat("9", 400):        time.Hour,
		"Fri, 31 Dec 9999 23:59:59 GMT": time.Hour,
	} {
		synctest.Test(t, func(t *testing.T) {
			up := script(reply(429, "Retry-After", after))
			got := get(within(t, deadline), transport(t, retry.Config{Base: up}), api)
			if got != (result{429, "Too Many Requests", nil}) || time.Since(up.began) != 0 || len(up.arrivals) != 1 {
				t.Errorf("Retry-After %.30s: %+v after %v", after, got, time.Since(up.began))
			}
		})
	}
}

func TestJitterLeavesTimeBeforeTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 50 {
			up := script(reply(429, "Retry-After", "10"), reply(200))
			if got := get(within(t, 11*sec), transport(t, retry.Config{Base: up}), api); got.status != 200 || up.arrivals[1] > 10500*ms {
				t.Fatalf("%+v with attempts at %v", got, up.arrivals)
			}
		}
	})
}

func TestBackoffDoublesUpToItsCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := script(reply(500))
		got := get(t.Context(), transport(t, retry.Config{Base: up, MaxAttempts: 7, InitialBackoff: sec, MaxBackoff: 8 * sec}), api)
		if got.status != 500 || len(up.arrivals) != 7 {
			t.Fatalf("%+v after %d attempts", got, len(up.arrivals))
		}
		for i, mean := range []time.Duration{sec, 2 * sec, 4 * sec, 8 * sec, 8 * sec, 8 * sec} {
			if gap := up.arrivals[i+1] - up.arrivals[i]; gap < mean/2 || gap > mean*3/2 {
				t.Errorf("wait %d is %v, want about %v", i+1, gap, mean)
			}
		}
	})
}

func TestCancellingEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(sec, cancel)
		up := script(reply(429, "Retry-After", "30"))
		if got := get(ctx, transport(t, retry.Config{Base: up}), api); !errors.Is(got.err, context.Canceled) || time.Since(up.began) != sec {
			t.Errorf("%+v after %v", got, time.Since(up.began))
		}
	})
}

func TestEmptyQuotaHoldsLaterCallsOnThatRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := script(reply(200, "RateLimit", `"api";r=0;t=10`), reply(200))
		rt := transport(t, retry.Config{Base: up})
		get(t.Context(), rt, api)
		get(t.Context(), rt, "http://other.example/")
		if got := get(within(t, 5*sec), rt, api); !errors.Is(got.err, retry.ErrQuotaExhausted) || time.Since(up.began) != 0 {
			t.Errorf("a call with no time to wait got %+v after %v", got, time.Since(up.began))
		}
		get(t.Context(), rt, "http://API.example:80?b")
		if at := up.arrivals; len(at) != 3 || at[1] != 0 || at[2] < 10*sec || at[2] > 15*sec {
			t.Errorf("calls arrived at %v, want 0, 0 and 10..15 s", at)
		}
	})
}

func TestVeryLongPauseIsTestedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := transport(t, retry.Config{Base: script(reply(200, "RateLimit", `"api";r=0;t=99999999999999`), reply(200))})
		get(t.Context(), rt, api)
		time.Sleep(59 * sec)
		if got := get(t.Context(), rt, api); !errors.Is(got.err, retry.ErrQuotaExhausted) {
			t.Errorf("within MaxWait: %+v", got)
		}
		time.Sleep(sec)
		if got := get(t.Context(), rt, api); got.status != 200 {
			t.Errorf("after MaxWait: %+v", got)
		}
	})
}

func TestEveryAttemptIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turns []string
		up := script(reply(503), reply(429), reply(200))
		got := get(t.Context(), transport(t, retry.Config{Base: up, Limit: "partner", Pacer: pacerFunc(func(_ context.Context, limit, key string) error {
			turns = append(turns, limit+" "+key)
			time.Sleep(time.Minute)
			return nil
		})}), api)
		if got.status != 200 || !slices.Equal(turns, slices.Repeat([]string{"partner api.example"}, 3)) || up.arrivals[2] < 3*time.Minute {
			t.Errorf("%+v with turns %q and attempts at %v", got, turns, up.arrivals)
		}
	})
}

func TestPacerRefusalLosesNothing(t *testing.T) {
	for _, size := range []int{10, 1 << 20} {
		synctest.Test(t, func(t *testing.T) {
			text, full := strings.Repeat("x", size), errors.New("queue is full")
			up := script(answer{status: 429, body: io.NopCloser(strings.NewReader(text))})
			rt := transport(t, retry.Config{Base: up, Limit: "partner", Pacer: pacerFunc(func(context.Context, string, string) error {
				if len(up.arrivals) > 0 {
					return full
				}
				return nil
			})})
			if got := get(t.Context(), rt, api); got != (result{429, text, nil}) {
				t.Errorf("a refused retry gave %d with %d of %d bytes, %v", got.status, len(got.body), size, got.err)
			}
			body, w := io.Pipe()
			if got := do(rt, request(t.Context(), http.MethodPost, api, body)); !errors.Is(got.err, full) {
				t.Errorf("a refused first attempt gave %+v", got)
			}
			if _, err := w.Write(nil); !errors.Is(err, io.ErrClosedPipe) {
				t.Errorf("the unsent body is not closed: %v", err)
			}
		})
	}
}

func TestStalledErrorBodyDoesNotStopTheRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled, _ := io.Pipe()
		up := script(answer{status: 503, body: stalled}, reply(200))
		if got := get(t.Context(), transport(t, retry.Config{Base: up}), api); got.status != 200 || up.arrivals[1] != sec {
			t.Errorf("%+v with attempts at %v", got, up.arrivals)
		}
	})
}

func TestClientsRefusedTogetherDoNotReturnTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients = 100
		up := script(append(slices.Repeat([]answer{reply(429, "Retry-After", "2")}, clients), reply(200))...)
		var wg sync.WaitGroup
		for range clients {
			rt := transport(t, retry.Config{Base: up})
			wg.Go(func() { get(t.Context(), rt, api) })
		}
		wg.Wait()
		returns, busiest := up.arrivals[clients:], 0
		if len(returns) != clients {
			t.Fatalf("%d returned, want %d", len(returns), clients)
		}
		for i, from := range returns {
			end, _ := slices.BinarySearch(returns, from+100*ms)
			busiest = max(busiest, end-i)
		}
		t.Logf("returns from %v to %v, at most %d in any 100 ms", returns[0], returns[clients-1], busiest)
		// Ten are expected in 100 ms; chance gives over 40 less than once in 10^12 runs.
		if returns[0] < 2*sec || busiest > 40 {
			t.Error("the clients returned early or together")
		}
	})
}

func TestRetriesAddAtMostTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 1000
		attempts := func(cfg retry.Config) int {
			up := script(reply(503))
			cfg.Base = up
			rt := transport(t, cfg)
			var wg sync.WaitGroup
			for range calls {
				wg.Go(func() { get(t.Context(), rt, api) })
				time.Sleep(10 * ms)
			}
			wg.Wait()
			return len(up.arrivals)
		}
		budgeted, unbounded := attempts(retry.Config{}), attempts(retry.Config{BudgetBurst: 1 << 30})
		t.Logf("%d calls made %d attempts, and %d with no budget", calls, budgeted, unbounded)
		if budgeted < calls+calls/10 || budgeted > calls+calls/10+10 || unbounded != 4*calls {
			t.Error("want 1,100 to 1,110 attempts, and 4,000")
		}
	})
}
