package serve

import (
	"errors"
	"flag"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

func TestEnvironmentFillsInFlags(t *testing.T) {
	t.Setenv("GOSSIPLIMIT_POLICY", "env.yaml")
	t.Setenv("GOSSIPLIMIT_LISTEN", "127.0.0.1:1")
	t.Setenv("GOSSIPLIMIT_GOSSIP_JOIN", "a,b")
	t.Setenv("GOSSIPLIMIT_UPSTREAM", "localhost:3000")
	c, err := parse([]string{"-listen", "127.0.0.1:2"}, cli.IO{})
	if err != nil {
		t.Fatal(err)
	}
	if c.node.PolicyFile != "env.yaml" || c.listen != "127.0.0.1:2" || len(c.node.GossipJoin) != 2 || c.upstream.String() != "http://localhost:3000" {
		t.Errorf("got %+v", c)
	}
	t.Setenv("GOSSIPLIMIT_MAX_HOLD", "5")
	if _, err := parse(nil, cli.IO{}); !errors.Is(err, cli.ErrUsage) || !strings.Contains(err.Error(), "GOSSIPLIMIT_MAX_HOLD") {
		t.Errorf("a bad variable gives %v", err)
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-policy=":                            "no policy",
		"extra":                               "only flags",
		"-listen=":                            "-listen is empty",
		"-refuse-status 200":                  "400 to 599",
		"-refuse-status 403 -upstream a:1":    "for forward-auth",
		"-rewrite-host":                       "needs -upstream",
		"-admin-token-file f":                 "needs -admin",
		"-plans-query q":                      "both",
		"-drain-delay -1s":                    "negative",
		"-upstream ftp://a":                   "not an http",
		"-upstream :3000":                     "not an http",
		"-upstream http://user:secret@a":      "has a user",
		"-upstream http://user:secret@a:port": "not an http",
	} {
		_, err := parse(append([]string{"-policy", "p"}, strings.Fields(args)...), cli.IO{})
		if !errors.Is(err, cli.ErrUsage) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v, want %q", args, err, want)
		}
	}
}

func TestDocsListEveryFlag(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/flags.md")
	if err != nil {
		t.Fatal(err)
	}
	listed := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `-([a-z-]+)` \\|([^|]*)\\|").FindAllStringSubmatch(string(page), -1) {
		listed[row[1]] = strings.Trim(row[2], " `")
	}
	new(config).flags().VisitAll(func(f *flag.Flag) {
		if value, ok := listed[f.Name]; !ok || value != f.DefValue {
			t.Errorf("docs/flags.md needs a row for -%s with the default %q", f.Name, f.DefValue)
		}
		delete(listed, f.Name)
	})
	for name := range listed {
		t.Errorf("docs/flags.md lists -%s, which is no flag", name)
	}
}

func TestTakenAddressNamesItsFlag(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	if err := launch(t, roomy, "-admin", taken.Addr().String()).wait(t); err == nil || !strings.HasPrefix(err.Error(), "-admin") {
		t.Errorf("got %v", err)
	}
}

func TestAdminAddress(t *testing.T) {
	in := start(t, roomy, "-admin", "127.0.0.1:0")
	get(in.Admin, "/healthz").expect(t, 200)
	get(in.Admin, "/readyz").expect(t, 200)
	metrics := get(in.Admin, "/metrics").expect(t, 200).body
	for _, want := range []string{"gossiplimit_cluster_members 1", "go_goroutines"} {
		if !strings.Contains(metrics, want) {
			t.Errorf("/metrics lacks %q", want)
		}
	}
}

func TestDrainFailsReadinessAndGoesOnServing(t *testing.T) {
	t.Parallel()
	in := start(t, roomy, "-admin", "127.0.0.1:0", "-drain-delay", "2s")
	in.signal()
	eventually(t, "/readyz fails", func() bool { return get(in.Admin, "/readyz").status == 503 })
	get(in.Admin, "/healthz").expect(t, 200)
	if got := get(in.Listen, "/").expect(t, 200).header.Get("X-RateLimit-Remaining"); got != "999" {
		t.Errorf("%q remain, want 999", got)
	}
	if err := in.wait(t); err != nil {
		t.Error(err)
	}
}

func TestStopLetsRequestsFinish(t *testing.T) {
	entered, release, answered := make(chan struct{}), make(chan struct{}), make(chan answer)
	in := startProxy(t, roomy, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(entered)
			<-release
			_, _ = io.WriteString(w, "done")
		}
	})
	go func() { answered <- get(in.Listen, "/slow") }()
	<-entered
	in.signal()
	eventually(t, "new connections are refused", func() bool { return get(in.Listen, "/").status == 0 })
	close(release)
	if got := <-answered; got.body != "done" {
		t.Errorf("the request in flight got %+v", got)
	}
	if err := in.wait(t); err != nil {
		t.Error(err)
	}
}

func TestStopCutsWhatOutlastsTheTimeout(t *testing.T) {
	in := startProxy(t, roomy, echoUpgraded, "-shutdown-timeout", "50ms")
	_, socket := upgrade(t, in.Listen)
	in.signal()
	if err := in.wait(t); err != nil || !strings.Contains(in.log.String(), "cutting") {
		t.Errorf("got %v, having logged:\n%s", err, &in.log)
	}
	if _, err := socket.ReadByte(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the WebSocket is still open: %v", err)
	}
}
