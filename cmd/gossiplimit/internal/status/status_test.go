package status

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/admin"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const rudeName = "evil\x1b[2J\u009b\u202e\tname"

func tokenFile(t *testing.T, token string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(path, []byte(token+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// cluster starts two nodes of an expected three, and returns the first's admin
// handler, its token file and the second's address.
func cluster(t *testing.T) (h http.Handler, token, peer string) {
	t.Helper()
	registry := prometheus.NewRegistry()
	cfg := node.Config{
		GossipBind: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler), Registerer: registry, ClusterSize: 3, MaxHold: time.Second,
		Policy: &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerHour(40)}}},
	}
	var nodes [2]*node.Node
	for i := range nodes {
		n, err := node.Start(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { n.Close() })
		nodes[i], cfg.Registerer, cfg.GossipJoin = n, nil, []string{n.GossipAddr()}
	}
	err := nodes[1].WaitReady(t.Context())
	for range 2560 { // enough that the sample is sure to hold it
		_, checkErr := nodes[0].Check(t.Context(), node.Request{Client: rudeName})
		err = errors.Join(err, checkErr)
	}
	token = tokenFile(t, "secret")
	h, handlerErr := admin.Handler(nodes[0], admin.Config{TokenFile: token, Gatherer: registry})
	if err := errors.Join(err, handlerErr); err != nil {
		t.Fatal(err)
	}
	return h, token, nodes[1].GossipAddr()
}

func serve(t *testing.T, h http.Handler) string {
	t.Helper()
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s.URL
}

func run(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := Run(ctx, args, cli.IO{Out: &out, Err: &out})
	return out.String(), err
}

func wantOutput(t *testing.T, out string, err error, patterns ...string) {
	t.Helper()
	if err != nil || strings.ContainsAny(out, "\x1b\u009b\u202e\t") {
		t.Fatalf("got %q, %v", out, err)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out) {
			t.Errorf("no %s in:\n%s", pattern, out)
		}
	}
}

func TestViews(t *testing.T) {
	h, token, peer := cluster(t)
	url := serve(t, h)

	out, err := run(t.Context(), "-admin", url)
	wantOutput(t, out, err, `2 members`, `api +40 +2520\n`, `! There are fewer members.*-cluster-size`, `With -admin-token-file`)

	t.Setenv("GOSSIPLIMIT_ADMIN", strings.TrimPrefix(url, "http://"))
	t.Setenv("GOSSIPLIMIT_ADMIN_TOKEN_FILE", token)
	out, err = run(t.Context())
	t.Log("\n" + out)
	wantOutput(t, out, err, `this node`, peer, `api +40 +2520\n`, `Here: 2 of 3`)

	out, err = run(t.Context(), "-json")
	wantOutput(t, out, err)
	var v view
	if err := json.Unmarshal([]byte(out), &v); err != nil || v.Partial || v.MemberCount != 2 {
		t.Errorf("got %s, %v", out, err)
	}
}

func TestWaitsAreShownWithAndWithoutAToken(t *testing.T) {
	answers := map[string]string{
		"/v1/status": `{"members": [{}], "waits": {"checks": 40, "over_2ms": 3, "homes_passed_over": 2, "decided_alone": 1}}`,
	}
	h, token, _ := cluster(t)
	live := httptest.NewRecorder()
	h.ServeHTTP(live, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	// The figures are planted in a real node's metrics, so that a renamed one shows.
	answers["/metrics"] = live.Body.String()
	for name, count := range map[string]string{"holds": "40", "slow_holds": "3", "homes_passed_over": "2", "decided_alone": "1"} {
		sample := regexp.MustCompile(`(?m)^(gossiplimit_` + name + `_total) \d+$`)
		answers["/metrics"] = sample.ReplaceAllString(answers["/metrics"], "$1 "+count)
	}
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte(answers[r.URL.Path])) }))
	for _, file := range []string{"", token} {
		out, err := run(t.Context(), "-admin", url, "-admin-token-file", file)
		wantOutput(t, out, err, `Waits +40 for a home, 3 over 2 ms; homes passed over: 2; decided alone: 1\n`)
	}
}

func TestWatchOutlastsAnError(t *testing.T) {
	h, token, _ := cluster(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var calls atomic.Int32
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch calls.Add(1) {
		case 2:
			http.Error(w, `{"error": "restarting\u001b"}`, http.StatusBadGateway)
		case 4:
			interrupt()
		default:
			h.ServeHTTP(w, r)
		}
	}))
	out, err := run(ctx, "-admin", url, "-admin-token-file", token, "-watch", "-every", "5ms")
	wantOutput(t, out, err, `(?s)api +40 +2520\n.*502: restarting.*api +40 \(0.0/s\) +2520 \(0.0/s\)`)
}

func TestErrorsSayWhatToChange(t *testing.T) {
	h, token, _ := cluster(t)
	url := serve(t, h)
	other := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) }))
	for _, c := range []struct {
		args []string
		want string
	}{
		{nil, "with -admin"},
		{[]string{url}, "only flags"},
		{[]string{"-admin", "9090"}, "host:port"},
		{[]string{"-admin", url, "-every", "0s"}, "positive"},
		{[]string{"-admin", url, "-admin-token-file", tokenFile(t, "wrong")}, "not the node's"},
		{[]string{"-admin", url, "-admin-token-file", tokenFile(t, "")}, "is empty"},
		{[]string{"-admin", other}, "not a node's metrics"},
		{[]string{"-admin", other, "-admin-token-file", token}, "not a node's status"},
	} {
		if _, err := run(t.Context(), c.args...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want %q", c.args, err, c.want)
		}
	}
}
