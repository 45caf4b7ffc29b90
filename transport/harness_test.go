package transport

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// probing is memberlist's waits for a silent peer, which outlive Close.
var probing = []goleak.Option{
	goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"),
	goleak.IgnoreTopFunction("github.com/hashicorp/memberlist.(*Memberlist).handleIndirectPing.func2"),
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, probing...) }

// steady joins quickly but fails nobody on a busy machine; brisk also detects failures quickly.
var (
	steady = timing{
		gossip: 20 * time.Millisecond, probe: time.Minute, keyPoll: 10 * time.Millisecond,
		hurry: 20 * time.Millisecond, retry: 100 * time.Millisecond,
	}
	brisk = func() timing {
		t := steady
		t.probe = 30 * time.Millisecond
		return t
	}()
)

// recorder is a Handler that checks the order of events, and a log.
type recorder struct {
	t testing.TB

	mu     sync.Mutex
	view   map[uint64]string
	events []string
	inbox  [][]byte
	log    bytes.Buffer
}

func newRecorder(t testing.TB) *recorder { return &recorder{t: t, view: map[uint64]string{}} }

func (r *recorder) Receive(msg []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inbox = append(r.inbox, bytes.Clone(msg))
}

func (r *recorder) Joined(m Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.view[m.ID] != "" || slices.Contains(slices.Collect(maps.Values(r.view)), m.Addr) {
		r.t.Errorf("Joined(%v) while the view is %v", m, r.view)
	}
	r.view[m.ID] = m.Addr
	r.events = append(r.events, fmt.Sprint("+", m.ID))
}

func (r *recorder) Gone(m Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.view[m.ID] != m.Addr {
		r.t.Errorf("Gone(%v) while the view is %v", m, r.view)
	}
	delete(r.view, m.ID)
	r.events = append(r.events, fmt.Sprint("-", m.ID))
}

func (r *recorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *recorder) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *recorder) history() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.events, " ")
}

func (r *recorder) received() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.inbox)
}

func (r *recorder) got(msg []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.inbox, func(m []byte) bool { return bytes.Equal(m, msg) })
}

type testNode struct {
	*Transport
	*recorder
}

// start runs a node on loopback. A test that expects a silent log must not be
// parallel: it could get a port at which another test still seeks a member.
func start(t testing.TB, cfg Config) testNode {
	t.Helper()
	r := newRecorder(t)
	cfg.Logger = slog.New(slog.NewTextHandler(r, nil))
	if cfg.timing == (timing{}) {
		cfg.timing = steady
	}
	return testNode{startWith(t, cfg, r), r}
}

func startWith(t testing.TB, cfg Config, h Handler) *Transport {
	t.Helper()
	cfg.ID = rand.Uint64()
	if cfg.Bind == "" {
		cfg.Bind = "127.0.0.1:0"
	}
	if cfg.Cluster == "" { // parallel tests reuse each other's ports
		cfg.Cluster = fmt.Sprintf("%p", t)
	}
	tr, err := Start(t.Context(), cfg, h)
	must(t, err)
	t.Cleanup(func() { must(t, tr.Close(t.Context())) }) // ended by now, so nothing is waited for
	return tr
}

// crash stops a node with no goodbye.
func (n testNode) crash() {
	n.stop()
	n.once.Do(func() { n.closeErr = n.shutdown() })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !within(30*time.Second, holds) {
		t.Fatal("timed out waiting until", what)
	}
}

func within(patience time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// converge waits until each node and its Handler see exactly the given nodes.
func converge(t testing.TB, nodes ...testNode) {
	t.Helper()
	eventually(t, "the nodes see exactly each other", func() bool {
		for _, n := range nodes {
			want := map[uint64]string{}
			for _, other := range nodes {
				if other != n {
					want[other.set.ID] = other.Addr()
				}
			}
			n.mu.Lock()
			same := maps.Equal(n.view, want)
			n.mu.Unlock()
			if !same || len(n.Members()) != len(nodes) {
				return false
			}
		}
		return true
	})
}

// exchange proves that a packet and a stream get from one node to the other.
func exchange(t testing.TB, from, to testNode) {
	t.Helper()
	packet, stream := []byte(GenerateKey()), []byte(GenerateKey())
	must(t, from.Send(to.set.ID, packet))
	must(t, from.SendReliable(to.set.ID, stream))
	eventually(t, "both messages arrive", func() bool { return to.got(packet) && to.got(stream) })
}

func keyFile(t testing.TB, keys ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys")
	rewrite(t, path, keys...)
	return path
}

func rewrite(t testing.TB, path string, keys ...string) {
	t.Helper()
	must(t, os.WriteFile(path+".new", []byte(strings.Join(keys, "\n")), 0o600))
	must(t, os.Rename(path+".new", path))
}
