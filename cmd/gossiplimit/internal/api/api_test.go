package api

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const token = "s3cret"

func tokenFile(tb testing.TB) string {
	file := filepath.Join(tb.TempDir(), "token")
	if err := os.WriteFile(file, []byte(token+"\r\n"), 0o600); err != nil {
		tb.Fatal(err)
	}
	return file
}

// cluster sends each call to the next of three nodes.
type cluster struct {
	*nodetest.Cluster
	t        *testing.T
	handlers []http.Handler
	calls    int
	log      strings.Builder
}

func start(t *testing.T, text string) *cluster {
	c := &cluster{t: t}
	c.Cluster = nodetest.New(t, nodetest.Config{Nodes: 3, Policy: text, Node: node.Config{Logger: slog.New(slog.NewTextHandler(&c.log, nil))}})
	for i := range 3 {
		c.handlers = append(c.handlers, must(Handler(c.Node(i), tokenFile(t))))
	}
	return c
}

type reply struct {
	checkAnswer
	Receipt      string
	Error, Field string
	code         int
}

func call(t *testing.T, h http.Handler, method, path, bearer, body string) reply {
	t.Helper()
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+bearer)
	h.ServeHTTP(w, r)
	conforms(t, r, w)
	var fields struct {
		Receipt      string `json:"receipt"`
		Error, Field string
	}
	got := reply{code: w.Code}
	if json.Unmarshal(w.Body.Bytes(), &fields) != nil || json.Unmarshal(w.Body.Bytes(), &got.checkAnswer) != nil {
		t.Fatalf("the answer is %s", w.Body)
	}
	got.Receipt, got.Error, got.Field = fields.Receipt, fields.Error, fields.Field
	return got
}

func (c *cluster) post(path, body string) reply {
	c.t.Helper()
	c.calls++
	return call(c.t, c.handlers[c.calls%3], http.MethodPost, path, token, body)
}

func (c *cluster) check(body string, allowed bool) reply {
	c.t.Helper()
	got := c.post("/v1/check", body)
	if got.code != 200 || got.Allowed != allowed {
		c.t.Fatalf("%s: got %+v, want allowed to be %v", body, got, allowed)
	}
	return got
}

func (c *cluster) finish(of reply, fields string, code int) {
	c.t.Helper()
	if got := c.post("/v1/finish", fmt.Sprintf(`{"receipt": %q%s}`, of.Receipt, fields)); got.code != code {
		c.t.Fatalf("a finish with %q got %+v, want %d", fields, got, code)
	}
	c.Advance(time.Second)
}

const tokens = `limits: [{name: tokens, by: [client, "attr:model"], rate: 100000/min}]`

func TestTheDescriptionsExample(t *testing.T) {
	c := start(t, tokens)
	got := c.check(spec.Get("paths./v1/check.post.requestBody.content.application/json.example").Raw, true)
	if got.Limit != "tokens" || *got.Remaining != 496000 || got.Headers.Policy != `"tokens";q=500000;w=60` || got.Headers.Remaining != "496000" {
		t.Errorf("got %+v", got)
	}
	c.finish(got, `, "cost": 1210`, 200)
	c.finish(got, `, "cost": 9999`, 200)
	const again = `{"client": "acme", "attrs": {"model": "large"}, "cost": %d, "terms": {"tokens": "500000/min"}}`
	if left := *c.check(fmt.Sprintf(again, 0), true).Remaining; left != 500000-1210 {
		t.Errorf("%d are left", left)
	}
	got = c.check(fmt.Sprintf(again, 500000), false)
	if got.Reason != "limited" || got.Status != 429 || got.RetryAfter < 50 || got.Headers.RetryAfter == "" || got.Receipt != "" {
		t.Errorf("a refusal is %+v", got)
	}
}

func TestASlotIsHeldUntilItsFinishOrItsReceiptsEnd(t *testing.T) {
	const ann = `{"client": "ann"}`
	c := start(t, "limits: [{name: slots, concurrency: 1}]")
	first := c.check(ann, true)
	c.check(ann, false)
	c.finish(first, "", 200)
	second := c.check(ann, true)
	c.finish(first, "", 200)
	c.check(ann, false)
	c.Advance(node.DefaultReceiptTTL + time.Minute)
	c.check(ann, true)
	c.finish(second, "", 200)
	c.check(ann, false)
	c.Advance(25 * time.Hour)
	c.finish(second, "", 410)
}

func TestAFinishGivesAStatusAndCostsByLimit(t *testing.T) {
	c := start(t, "limits: [{name: login, rate: 1/hour, count_status: [401], explicit: true}, {name: words, rate: 10/hour, explicit: true}]")
	const login, words = `{"key": "ann", "limits": ["login"]}`, `{"key": "ann", "also": ["words"]}`
	c.finish(c.check(login, true), `, "status": 200`, 200)
	c.finish(c.check(login, true), `, "status": 401`, 200)
	c.check(login, false)
	c.finish(c.check(words, true), `, "cost": 1, "costs": {"words": 10}`, 200)
	c.check(words, false)
}

func TestADefaultRateYieldsToAPlan(t *testing.T) {
	c := start(t, "call_site_limits: true\nlimits: [{name: api, rate: 9/hour, plans: {pro: 2/hour}}]")
	for i := range 3 {
		c.check(`{"key": "ann", "default_rates": {"api": "1/hour"}}`, i < 1)
		c.check(`{"key": "bob", "plan": "pro", "default_rates": {"api": "1/hour"}}`, i < 2)
		c.check(`{"key": "cy", "default_rates": {"unlisted": "1/hour"}}`, i < 1)
	}
}

func TestTermsAloneMakeALimit(t *testing.T) {
	c := start(t, "call_site_limits: true")
	for _, allowed := range []bool{true, true, false} {
		c.check(`{"key": "ann", "terms": {"api": "2/hour"}}`, allowed)
	}
	if strings.Contains(c.log.String(), "mistake") {
		t.Errorf("logged:\n%s", &c.log)
	}
	c.check(`{"key": "ann"}`, true)
	c.check(`{"terms": {"api": "2/hour"}}`, true)
	if log := c.log.String(); !strings.Contains(log, "api_no_limit") || !strings.Contains(log, "api_no_client") {
		t.Errorf("logged:\n%s", log)
	}
}

func (c *cluster) wantUsed(want int64) {
	c.t.Helper()
	if got := c.check(`{"client": "ann", "cost": 0}`, true); 100000-*got.Remaining != want {
		c.t.Errorf("%d are used, want %d", 100000-*got.Remaining, want)
	}
}

const monthly = "limits: [{name: spend, rate: 100000/month}]"

func TestANullCostIsNone(t *testing.T) {
	c := start(t, monthly)
	c.finish(c.check(`{"client": "ann", "cost": 100}`, true), `, "cost": 7000, "costs": {"spend": null}`, 200)
	c.wantUsed(7000)
}

func TestAFinishCountsAfterManyChecksAndItsNodesEnd(t *testing.T) {
	c := start(t, monthly)
	first := call(t, c.handlers[0], "POST", "/v1/check", token, `{"client": "ann", "cost": 100}`)
	for i := range 270_000 {
		must(c.Node(0).Check(t.Context(), node.Request{Client: strconv.Itoa(i % 1000)})).Receipt()
	}
	c.Advance(2 * node.DefaultReceiptTTL)
	c.Node(0).Close()
	c.handlers[0] = c.handlers[1]
	for range 3 {
		c.finish(first, `, "cost": 30000`, 200)
	}
	c.wantUsed(30000)
}

func TestChargeAndRefund(t *testing.T) {
	c := start(t, monthly)
	for _, step := range []struct {
		path       string
		cost, want int64
	}{{"/v1/charge", 4000, 4000}, {"/v1/charge", 0, 4000}, {"/v1/refund", 1500, 2500}, {"/v1/refund", 9000, 0}} {
		if got := c.post(step.path, fmt.Sprintf(`{"client": "ann", "cost": %d}`, step.cost)); got.code != 200 {
			t.Fatalf("%+v: got %+v", step, got)
		}
		c.Advance(time.Second)
		c.wantUsed(step.want)
	}
	if got := c.post("/v1/charge", `{"cost": 5}`); got.code != 200 || !strings.Contains(c.log.String(), "api_no_client") {
		t.Errorf("a charge for nobody got %+v, and logged:\n%s", got, &c.log)
	}
	c = start(t, "limits: [{name: spend, rate: 100/hour, explicit: true}]")
	for body, field := range map[string]string{`{"client": "ann"}`: "limits", `{"limits": ["spnd"]}`: "limits[0]"} {
		if got := c.post("/v1/charge", body); got.code != 400 || got.Field != field {
			t.Errorf("%s: got %+v", body, got)
		}
	}
}

func TestEachWayToSayAThingReachesOneCounter(t *testing.T) {
	for by, bodies := range map[string][3]string{
		"token":       {`"token": "Bearer a"`, `"token_digest": "` + policy.DigestToken("a").Hex() + `"`, `"headers": {"authorization": "b"}`},
		"ip":          {`"addr": "192.0.2.1"`, `"addr": "192.0.2.1:80"`, `"addr": "::1"`},
		"query:u":     {`"query": "?u=a"`, `"path": "/x?u=a"`, `"query": "u=b"`},
		"cookie:s":    {`"headers": {"cookie": "s=a"}`, `"headers": {"Cookie": "t=0; s=a"}`, `"headers": {"Cookie": "s=b"}`},
		"host":        {`"host": "A.example:80"`, `"headers": {"host": "a.example"}`, `"host": "b.example"`},
		"header:Host": {`"host": "A.example:80"`, `"headers": {"host": "a.example."}`, `"host": "b.example"`},
	} {
		c := start(t, `limits: [{name: api, rate: 1/hour, by: "`+by+`"}]`)
		c.check("\ufeff{"+bodies[0]+`, "plan": null}`+"\r\n", true)
		c.check("{"+bodies[1]+"}", false)
		c.check("{"+bodies[2]+"}", true)
	}
}

func TestAnErrorNamesItsField(t *testing.T) {
	c := start(t, tokens)
	many := `"x"` + strings.Repeat(`, "x"`, maxEntries)
	for path, cases := range map[string]map[string]string{
		"/v1/check": {
			``: "", `null`: "", `[]`: "", `{"client": `: "", `{} {}`: "", `{client: 1}`: "",
			`{"limits": ` + strings.Repeat("[", 20000): "",
			`{"clinet": "a"}`:                          "clinet",
			`{"client": 7}`:                            "client",
			`{"cost": -1}`:                             "cost",
			`{"cost": 1.5}`:                            "cost",
			`{"cost": 99999999999999999999}`:           "cost",
			`{"addr": "s3cret"}`:                       "addr",
			`{"token_digest": "s3cret"}`:               "token_digest",
			`{"path": "https://a.example/s3cret"}`:     "path",
			`{"priority": "urgent"}`:                   "priority",
			`{"attrs": {"model": 4}}`:                  "attrs",
			`{"limits": "tokens"}`:                     "limits",
			`{"limits": ["tokens", "s3cret"]}`:         "limits[1]",
			`{"also": ["s3cret"]}`:                     "also[0]",
			`{"also": [` + many + `]}`:                 "also",
			`{"terms": {"tokens": {"rate": "fast"}}}`:  "terms.tokens",
			`{"terms": {"tokens": {"rtae": "1/s"}}}`:   "terms.tokens",
			`{"terms": {"tokens": {"burst": 5}}}`:      "terms.tokens",
			`{"terms": {"tokns": "1/s"}}`:              "terms.tokns",
			`{"default_rates": {"tokens": "fast"}}`:    "default_rates.tokens",
			`{"default_rates": {"tokns": "1/s"}}`:      "default_rates.tokns",
		},
		"/v1/finish": {
			`{}`: "receipt", `{"receipt": "!"}`: "receipt", `{"receipt": "AAAA"}`: "receipt",
			`{"receipt": "", "status": 7}`: "status", `{"cost": -1}`: "cost", `{"costs": {"tokens": -1}}`: "costs.tokens",
		},
	} {
		for body, field := range cases {
			got := c.post(path, body)
			if got.code != 400 || got.Field != field || !strings.HasPrefix(got.Error, field) || strings.Contains(got.Error, "s3cret") {
				t.Errorf("%.60s: got %d, %q in field %q; want field %q", body, got.code, got.Error, got.Field, field)
			}
		}
	}
}

func TestOneBodyAlwaysGetsOneError(t *testing.T) {
	c := start(t, tokens)
	for range 200 {
		if got := c.post("/v1/check", `{"limits": ["a"], "also": ["b"]}`); got.Field != "limits[0]" {
			t.Fatalf("got %q in field %q, want the first that is wrong", got.Error, got.Field)
		}
	}
}

func TestWhatIsNoCall(t *testing.T) {
	c := start(t, tokens)
	full := `{"client": "` + strings.Repeat("a", jsonapi.MaxBody-len(`{"client": ""}`)) + `"}`
	for _, x := range []struct {
		method, path, bearer, body string
		want                       int
	}{
		{"POST", "/v1/check", token, full, 200},
		{"POST", "/v1/check", token, full + " ", 413},
		{"POST", "/v1/finish", token, full + " ", 413},
		{"POST", "/v1/check", "other", "{}", 401},
		{"POST", "/v1/finish", "", "{}", 401},
		{"POST", "/v1/check?client=a", token, "{}", 400},
		{"GET", "/v1/check", token, "", 405},
		{"POST", "/check", token, "{}", 404},
	} {
		if got := call(t, c.handlers[0], x.method, x.path, x.bearer, x.body); got.code != x.want {
			t.Errorf("%s %s: got %+v, want %d", x.method, x.path, got, x.want)
		}
	}
	c.Node(0).Close()
	if got := call(t, c.handlers[0], "POST", "/v1/check", token, "{}"); got.code != 503 {
		t.Errorf("a closed node answers %+v", got)
	}
}

func TestTheTokenFollowsItsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, file := nodetest.New(t, nodetest.Config{Synctest: true, Policy: tokens}).Node(0), tokenFile(t)
		h := must(Handler(n, file))
		for _, step := range []struct {
			content string
			want    int
		}{{token, 200}, {"new", 401}, {"", 503}, {token, 200}} {
			if err := os.WriteFile(file, []byte(step.content), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(rereadEvery)
			if got := call(t, h, "POST", "/v1/check", token, "{}"); got.code != step.want {
				t.Errorf("with %q in the file: got %+v, want %d", step.content, got, step.want)
			}
		}
		if _, err := Handler(n, file+".absent"); err == nil || !strings.Contains(err.Error(), "-api-token-file") {
			t.Errorf("a missing file gives %v", err)
		}
	})
}
