package httplimit_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

type problem struct {
	Type     string
	Status   int
	Detail   string
	Violated []string `json:"violated-policies"`
}

func readProblem(t *testing.T, w *httptest.ResponseRecorder) (p problem) {
	t.Helper()
	if got := w.Header().Get("Content-Type"); got != "application/problem+json" {
		t.Errorf("Content-Type is %q", got)
	}
	if err := json.Unmarshal(w.Body.Bytes(), &p); err != nil || p.Status != w.Code || p.Detail == "" {
		t.Fatalf("%v in %s", err, w.Body)
	}
	return p
}

func TestResponse(t *testing.T) {
	h := limited(start(t, `
limits:
  - {name: api, rate: 1/min, algorithm: token-bucket}
  - {name: inflight, concurrency: 1}
  - {name: trial, rate: 0/min, shadow: true}`))
	for _, status := range []int{204, 429} {
		before := time.Now().Unix()
		w := expect(t, h, request("/", stranger), status)
		var wait int64
		if _, err := fmt.Sscanf(w.Header().Get("RateLimit"), `"api";r=0;t=%d`, &wait); err != nil || wait < 40 || wait > 61 {
			t.Errorf("RateLimit is %q", w.Header().Get("RateLimit"))
		}
		want := map[string]string{
			"RateLimit-Policy":  `"api";q=1;w=60, "inflight";q=1;qu="concurrent-requests"`,
			"X-RateLimit-Limit": "1", "X-RateLimit-Remaining": "0", "Retry-After": "",
		}
		if status == 429 {
			want["Retry-After"] = fmt.Sprint(wait)
			p := readProblem(t, w)
			if p.Type != "https://iana.org/assignments/http-problem-types#quota-exceeded" || !slices.Equal(p.Violated, []string{"api"}) {
				t.Errorf("the problem is %+v", p)
			}
		}
		for name, value := range want {
			if got := w.Header().Get(name); got != value {
				t.Errorf("%d: %s is %q, want %q", status, name, got, value)
			}
		}
		if reset, _ := strconv.ParseInt(w.Header().Get("X-RateLimit-Reset"), 10, 64); reset < before+wait-1 || reset > time.Now().Unix()+wait+1 {
			t.Errorf("X-RateLimit-Reset is %d, at %d with t=%d", reset, before, wait)
		}
	}
}

func TestNoTimeIsGivenWhereNoWaitHelps(t *testing.T) {
	limits := []string{"concurrency: 0", "rate: 0/day"}
	for _, algorithm := range []string{"sliding-window", "fixed-window", "token-bucket", "leaky-bucket"} {
		limits = append(limits, "rate: 0/min, algorithm: "+algorithm, "rate: 5/min, cost: 600, algorithm: "+algorithm)
	}
	for _, limit := range limits {
		h := expect(t, limited(start(t, "limits: [{name: api, "+limit+"}]")), request("/", stranger), 429).Header()
		if h["Retry-After"] != nil || h["X-Ratelimit-Reset"] != nil || strings.Contains(h.Get("RateLimit"), ";t=") {
			t.Errorf("%s: the headers are %v", limit, h)
		}
	}
}

func TestNoHeadersWithoutALimit(t *testing.T) {
	h := limited(start(t, "limits: [{name: api, rate: 1/min, match: {path: /a}}, {name: trial, rate: 0/min, shadow: true}]"))
	if got := expect(t, h, request("/b", stranger), 204).Header(); len(got) != 0 {
		t.Errorf("headers %v", got)
	}
}

func TestFieldsParseWhateverTheName(t *testing.T) {
	names := []string{`a"b`, `a\`, `a", "b";q=1`, `\"`, strings.Repeat(`"`, 64)}
	for c := ' '; c <= '~'; c += 32 {
		var name strings.Builder
		for r := c; r < c+32 && r <= '~'; r++ {
			name.WriteRune(r)
		}
		names = append(names, "x"+name.String())
	}
	for _, name := range names {
		h := limited(start(t, fmt.Sprintf("limits: [{name: %q, rate: 0/min}, {name: other, rate: 1/min}]", name)))
		w := expect(t, h, request("/", stranger), 429)
		for field, members := range map[string]int{"RateLimit-Policy": 2, "RateLimit": 1} {
			list, err := httpsfv.UnmarshalList(w.Header().Values(field))
			if err != nil || len(list) != members || list[0].(httpsfv.Item).Value != name {
				t.Errorf("%s: %q gives %v, %v", field, w.Header().Get(field), list, err)
			}
		}
		if got := readProblem(t, w).Violated; !slices.Equal(got, []string{name}) {
			t.Errorf("violated %q, want %q", got, name)
		}
	}
}

func TestRefuseAnswers503ForCapacity(t *testing.T) {
	for _, reason := range []node.Reason{node.ReasonShed, node.ReasonUnconfirmed, node.ReasonPartitioned} {
		w, d := httptest.NewRecorder(), node.Decision{Name: "site", Reason: reason}
		httplimit.Refuse(w, request("/", stranger), &node.Result{Decision: d, Limits: []node.Decision{d, {Name: "api", Allowed: true}, {Name: "b"}}})
		p := readProblem(t, w)
		if w.Code != http.StatusServiceUnavailable || !strings.HasSuffix(p.Type, "#temporary-reduced-capacity") || !slices.Equal(p.Violated, []string{"site", "b"}) {
			t.Errorf("%v: %d %+v", reason, w.Code, p)
		}
	}
}
