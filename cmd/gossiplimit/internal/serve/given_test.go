package serve

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/node"
)

// passes returns how many of eight requests are admitted.
func passes(addr string, headers ...string) (count int) {
	for range 8 {
		if get(addr, "/", headers...).status == http.StatusOK {
			count++
		}
	}
	return count
}

const (
	vouched = `limits:
  - {name: api, by: [client, "attr:model"], rate: 2/hour, plans: {pro: 6/hour}}
  - {name: extra, rate: 1/hour, explicit: true}`
	allHeaders = "client=x-user, plan=X-Plan, cost=X-Cost, attr:model=X-Model, limits=X-Limits, terms=X-Terms"
)

func TestATrustedGatewayVouchesInTheNamedHeaders(t *testing.T) {
	auth := start(t, trustLoopback+vouched, "-gateway-headers", allHeaders)
	proxy := startProxy(t, trustLoopback+vouched, func(http.ResponseWriter, *http.Request) {}, "-gateway-headers", allHeaders)
	for _, in := range []*instance{auth, proxy} {
		for _, c := range []struct {
			want    int
			headers []string
		}{
			{2, []string{"X-User", "ann", "X-Model", "a"}},
			{2, []string{"X-User", "ann", "X-Model", "b"}},
			{6, []string{"X-User", "bob", "X-Plan", "pro"}},
			{3, []string{"X-User", "cat", "X-Plan", "pro", "X-Cost", "2"}},
			{1, []string{"X-User", "dan", "X-Limits", "extra"}},
			{5, []string{"X-User", "eve", "X-Terms", `{"api": "5/hour"}`}},
			{2, []string{"X-User", "fay", "X-Cost", "-s3cret", "X-Terms", "s3cret"}},
		} {
			if got := passes(in.Listen, c.headers...); got != c.want {
				t.Errorf("%v: %d pass, want %d", c.headers, got, c.want)
			}
		}
		if log := in.log.String(); strings.Count(log, "unreadable_gateway_header") != 2 || strings.Contains(log, "s3cret") {
			t.Errorf("logged:\n%s", log)
		}
	}
}

func TestNoOtherHeaderOrPeerIsBelieved(t *testing.T) {
	var leaked atomic.Bool
	untrusted := startProxy(t, vouched, func(_ http.ResponseWriter, r *http.Request) {
		leaked.Store(r.Header.Get("X-Plan")+r.Header.Get("X_User") != "")
	}, "-gateway-headers", allHeaders)
	for _, in := range []*instance{untrusted, start(t, trustLoopback+vouched)} {
		if got := passes(in.Listen, "X-Plan", "pro", "X_User", "ann"); got != 2 || leaked.Load() {
			t.Errorf("%d pass; the upstream saw the headers: %v", got, leaked.Load())
		}
	}
	untrusted.awaitLog(t, "untrusted_gateway")
}

func TestForwardAuthCountsByTheForwardedQuery(t *testing.T) {
	in := start(t, trustLoopback+`limits: [{name: api, by: "query:user", rate: 2/hour}]`)
	for uri, want := range map[string]int{"/a?user=ann": 2, "/a?user=bob#x": 2} {
		if got := passes(in.Listen, "X-Forwarded-Uri", uri); got != want {
			t.Errorf("%s: %d pass, want %d", uri, got, want)
		}
	}
	get(in.Listen, "/?user=cat", "X-Forwarded-Uri", "/b?user=bob").expect(t, 429)
}

const logins = "limits: [{name: login, rate: 2/hour, count_status: [401], reset_status: [204]}]"

func TestTheProxyGoesByTheUpstreamsStatus(t *testing.T) {
	in := startProxy(t, logins, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.RawQuery)
		w.WriteHeader(status)
	})
	for _, status := range []int{400, 400, 400, 401, 204, 401, 401} {
		get(in.Listen, "/?"+strconv.Itoa(status)).expect(t, status)
	}
	get(in.Listen, "/?204").expect(t, 429)
}

func TestForwardAuthIsNotSilentAboutAStatus(t *testing.T) {
	if err := launch(t, logins).wait(t); err == nil || !strings.Contains(err.Error(), "count_status") {
		t.Errorf("it ended with %v", err)
	}
	in := start(t, logins, "-api-listen", "127.0.0.1:0", "-api-token-file", writeFile(t, "token", "t"))
	if got := passes(in.Listen); got != 2 {
		t.Errorf("%d pass", got)
	}
	in.awaitLog(t, "status_unseen")
}

func TestANodeWithTheAPITakesConcurrency(t *testing.T) {
	in := start(t, "limits: [{name: slots, concurrency: 1}]", "-api-listen", "127.0.0.1:0", "-api-token-file", writeFile(t, "token", "t"))
	get(in.Listen, "/").expect(t, 200)
	in.awaitLog(t, "slot_unheld")
	for _, want := range []string{`"allowed":true`, `"allowed":false`} {
		if got := send("POST", in.API, "/v1/check", `{"client": "ann"}`, "Authorization", "Bearer t"); !strings.Contains(got.body, want) {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestANoticeReachesTheWebhookOnASecondTry(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	notices := make(chan node.Notice, 4)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n node.Notice
		if json.NewDecoder(r.Body).Decode(&n) != nil || calls.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		notices <- n
	}))
	defer receiver.Close()
	in := start(t, "limits: [{name: spend, rate: 5/day, notify_at: [80%]}]", "-notify-url", receiver.URL+"/s3cret", "-admin", "127.0.0.1:0")
	passes(in.Listen)
	select {
	case n := <-notices:
		if n.Limit != "spend" || n.Percent != 80 || n.ID == "" || strings.Contains(in.log.String(), "s3cret") {
			t.Errorf("got %+v, and logged:\n%s", n, &in.log)
		}
	case <-time.After(patience):
		t.Fatalf("no notice came; logged:\n%s", &in.log)
	}
	eventually(t, "the metric counts it", func() bool {
		return strings.Contains(get(in.Admin, "/metrics").body, `gossiplimit_webhook_notices_total{outcome="delivered"} 1`)
	})
}

func TestFlagsForGivenLimits(t *testing.T) {
	const api = "-api-listen :1 -api-token-file t "
	for args, want := range map[string]string{
		"-api-listen :1":                     "-api-token-file",
		api + "-refuse-status 403":           "-listen",
		"-notify-url billing.test/s3cret":    "-notify-url",
		"-gateway-headers X-User":            "not a field",
		"-gateway-headers client":            "one header",
		"-gateway-headers client=A,client=B": "twice",
	} {
		_, err := parse(strings.Fields("-call-site-limits "+args), cli.IO{Err: new(logBuffer)})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
	if cfg, err := parse(strings.Fields(api+"-call-site-limits"), cli.IO{}); err != nil || cfg.listen != "" {
		t.Errorf("an API node has %+v, %v", cfg, err)
	}
}
