package serve

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

const (
	roomy         = "limits: [{name: api, rate: 1000/hour}]\n"
	trustLoopback = "clients: {trusted_proxies: [127.0.0.1]}\n"
	patience      = 20 * time.Second
)

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// instance is a run of the subcommand. Its addresses are those of its log line.
type instance struct {
	Listen, Admin, Envoy, API string

	policyFile string
	log        logBuffer
	signal     context.CancelFunc
	ended      chan struct{}
	err        error
}

func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// launch has forward-auth trust the test as its gateway, unless the policy says whom to trust.
func launch(t *testing.T, policy string, args ...string) *instance {
	if !slices.Contains(args, "-upstream") && !strings.Contains(policy, "clients:") {
		policy += "\n" + trustLoopback
	}
	ctx, cancel := context.WithCancel(context.Background())
	in := &instance{policyFile: writeFile(t, "policy.yaml", policy), signal: cancel, ended: make(chan struct{})}
	args = append([]string{"-policy", in.policyFile, "-listen", "127.0.0.1:0", "-gossip-bind", "127.0.0.1:0", "-log-json"}, args...)
	go func() {
		defer close(in.ended)
		in.err = Run(ctx, args, cli.IO{Out: io.Discard, Err: &in.log})
	}()
	t.Cleanup(func() { cancel(); <-in.ended })
	return in
}

func start(t *testing.T, policy string, args ...string) *instance {
	t.Helper()
	in := launch(t, policy, args...)
	var addresses struct{ Listen, Admin, Envoy, API string }
	if err := json.Unmarshal([]byte(in.awaitLog(t, `"msg":"serving"`)), &addresses); err != nil {
		t.Fatal(err)
	}
	in.Listen, in.Admin, in.Envoy, in.API = addresses.Listen, addresses.Admin, addresses.Envoy, addresses.API
	return in
}

// startProxy starts an upstream, and a proxy in front of it.
func startProxy(t *testing.T, policy string, upstream http.HandlerFunc, args ...string) *instance {
	t.Helper()
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	return start(t, policy, append(args, "-upstream", server.URL)...)
}

func (in *instance) awaitLog(t *testing.T, text string) (line string) {
	t.Helper()
	eventually(t, "the log has "+text, func() bool {
		for line = range strings.Lines(in.log.String()) {
			if strings.Contains(line, text) {
				return true
			}
		}
		select {
		case <-in.ended:
			t.Fatalf("serve ended with %v, having logged:\n%s", in.err, &in.log)
		default:
		}
		return false
	})
	return line
}

func (in *instance) wait(t *testing.T) error {
	t.Helper()
	select {
	case <-in.ended:
	case <-time.After(patience):
		t.Fatalf("serve has not ended, having logged:\n%s", &in.log)
	}
	return in.err
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

type answer struct {
	status int
	header http.Header
	body   string
}

func newClient() *http.Client {
	return &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: patience}}
}

// send takes headers as names and values in turn. A failure is the body of status 0.
func send(method, addr, path, body string, headers ...string) answer {
	req, err := http.NewRequest(method, "http://"+addr+path, strings.NewReader(body))
	if err != nil {
		return answer{body: err.Error()}
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	res, err := newClient().Do(req)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{res.StatusCode, res.Header, string(text)}
}

func get(addr, path string, headers ...string) answer {
	return send(http.MethodGet, addr, path, "", headers...)
}

func (a answer) expect(t *testing.T, status int) answer {
	t.Helper()
	if a.status != status {
		t.Fatalf("got %+v, want status %d", a, status)
	}
	return a
}
