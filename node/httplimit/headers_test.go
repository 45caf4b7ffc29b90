package httplimit

import (
	"math"
	"math/rand/v2"
	"net/http"
	"reflect"
	"testing"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/gossiplimit/gossiplimit/node"
)

func TestHeaderNumbers(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		d                           node.Decision
		policy, limit, reset, retry string
	}{
		{node.Decision{Limit: 5, Window: 100 * ms, RetryAfter: 1, ResetAfter: 1}, `"a";q=50;w=1`, `"a";r=0;t=1`, "1001", "1"},
		{node.Decision{Limit: 10, Window: 1500 * ms, RetryAfter: 1001 * ms, ResetAfter: 600 * ms}, `"a";q=13;w=2`, `"a";r=0;t=1`, "1002", "2"},
		{node.Decision{Limit: 9, Window: time.Minute, RetryAfter: time.Second, ResetAfter: 7 * time.Second}, `"a";q=9;w=60`, `"a";r=0;t=7`, "1008", "7"},
		{node.Decision{Limit: 9, Window: time.Minute, Remaining: -3}, `"a";q=9;w=60`, `"a";r=0`, "", ""},
		{node.Decision{Window: time.Minute}, `"a";q=0;w=60`, `"a";r=0`, "", ""},
		{node.Decision{Concurrent: true}, `"a";q=0;qu="concurrent-requests"`, `"a";r=0`, "", ""},
		{node.Decision{Limit: 8, Concurrent: true}, `"a";q=8;qu="concurrent-requests"`, `"a";r=0`, "1001", ""},
		{node.Decision{RetryAfter: time.Hour, ResetAfter: time.Hour}, `"a";q=0`, `"a";r=0;t=3600`, "4601", "3600"},
		{
			node.Decision{Allowed: true, Limit: math.MaxInt64 - 1, Window: ms, Remaining: math.MaxInt64 - 2},
			`"a";q=999999999999999;w=1`, `"a";r=999999999999999;t=0`, "1001", "",
		},
		{node.Decision{RetryAfter: math.MaxInt64, ResetAfter: math.MaxInt64}, `"a";q=0`, `"a";r=0;t=9223372037`, "9223373038", "9223372037"},
	} {
		h := http.Header{}
		c.d.Name = "a"
		new(fields).set(h, &node.Result{Decision: c.d, Limits: []node.Decision{c.d}}, time.Unix(1000, 5e8))
		got := [...]string{h.Get("RateLimit-Policy"), h.Get("RateLimit"), h.Get("X-RateLimit-Reset"), h.Get("Retry-After")}
		if want := [...]string{c.policy, c.limit, c.reset, c.retry}; got != want {
			t.Errorf("%+v:\n got %q\nwant %q", c.d, got, want)
		}
		if _, err := httpsfv.UnmarshalList(got[:2]); err != nil {
			t.Errorf("%q: %v", got[:2], err)
		}
	}
}

func TestAdmittedResponseReportsTheQuotaBeforeSlots(t *testing.T) {
	slots := node.Decision{Allowed: true, Name: "slots", Concurrent: true, Remaining: 1}
	h := http.Header{}
	new(fields).set(h, &node.Result{Decision: slots, Limits: []node.Decision{
		slots, {Allowed: true, Name: "day", Remaining: 900}, {Allowed: true, Name: "minute", Remaining: 50},
	}}, time.Now())
	h.Add("RateLimit-Policy", "added") // must not spill into the next field's value
	if got := h.Get("RateLimit"); got != `"minute";r=50;t=0` {
		t.Errorf("RateLimit is %q", got)
	}
}

func TestAQuotaThatEndsAtMidnightResetsThen(t *testing.T) {
	midnight := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	const left = 90*time.Minute + 300*time.Millisecond
	if got := resetAt(midnight.Add(-left+200*time.Microsecond), left); got != midnight.Unix() {
		t.Errorf("it resets %d s after midnight", got-midnight.Unix())
	}
}

func TestOneResponseLeavesNoMarkOnAnother(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Unix(1000, 0)
	var reused fields
	var got, want []http.Header
	for i := range 2000 {
		limits := make([]node.Decision, 1+random.IntN(2))
		for j := range limits {
			limits[j] = node.Decision{
				Name: "ab"[random.IntN(2):], Limit: 5 << random.IntN(2), Window: time.Minute << random.IntN(2),
				Concurrent: random.IntN(4) == 0, Remaining: int64(i), RetryAfter: time.Duration(random.IntN(2)),
			}
		}
		res := &node.Result{Decision: limits[0], Limits: limits}
		got, want = append(got, http.Header{}), append(want, http.Header{})
		reused.set(got[i], res, now)
		new(fields).set(want[i], res, now)
		got[i]["Ratelimit-Policy"][0] += ", edited"
		want[i]["Ratelimit-Policy"][0] += ", edited"
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("response %d:\n got %v\nwant %v", i, got[i], want[i])
		}
	}
}
