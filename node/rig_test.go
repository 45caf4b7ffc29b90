package node

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/transport"
)

// rigPatience is reached only by a test that fails.
const rigPatience = 30 * time.Second

// The windows slide and are long, so nothing expires during a test.
const rigPolicy = `
limits:
  - {name: api, by: token, rate: 100/hour}
  - {name: exact, by: token, rate: 10/hour, strict: true}
  - {name: bulk, by: token, rate: 1000000000/hour}
`

// syncBuffer collects what several goroutines write.
type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// rig is a node on loopback whose log, metrics and links a test can reach.
type rig struct {
	*Node
	t        *testing.T
	output   syncBuffer
	registry *prometheus.Registry
	severed  sync.Map // of addresses
}

// newRig does not start the node. Its cluster is named after the test, because a
// port that one test frees may be given to another.
func newRig(t *testing.T, cfg Config) (*rig, Config) {
	t.Helper()
	r := &rig{t: t, registry: prometheus.NewRegistry()}
	if cfg.Policy == nil && cfg.PolicyFile == "" {
		cfg.Policy = rigParse(t, rigPolicy)
	}
	if cfg.GossipBind == "" {
		cfg.GossipBind = "127.0.0.1:0"
	}
	if cfg.ClusterName == "" {
		cfg.ClusterName = rigClusterName(t)
	}
	if cfg.MaxHold == 0 {
		cfg.MaxHold = 5 * time.Second
	}
	cfg.StrictHold = longestHold
	if cfg.Registerer == nil {
		cfg.Registerer = r.registry
	}
	cfg.Logger = slog.New(slog.NewTextHandler(&r.output, &slog.HandlerOptions{Level: slog.LevelDebug}))
	if cfg.reachable == nil {
		cfg.reachable = func(addr string) bool {
			_, severed := r.severed.Load(addr)
			return !severed
		}
	}
	return r, cfg
}

func rigClusterName(t *testing.T) string { return t.Name()[max(0, len(t.Name())-64):] }

func rigParse(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func startRig(t *testing.T, cfg Config, seeds ...*rig) *rig {
	t.Helper()
	for _, seed := range seeds {
		cfg.GossipJoin = append(slices.Clone(cfg.GossipJoin), seed.GossipAddr())
	}
	r, cfg := newRig(t, cfg)
	var err error
	if r.Node, err = Start(t.Context(), cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = r.Close() // tests of Close check its error
		if t.Failed() {
			t.Logf("log of %s:\n%s", r.GossipAddr(), &r.output)
		}
	})
	return r
}

// startRigs returns once every node is ready, and knows that the others are.
func startRigs(t *testing.T, size int, cfg Config) []*rig {
	t.Helper()
	rigs := []*rig{startRig(t, cfg)}
	for len(rigs) < size {
		rigs = append(rigs, startRig(t, cfg, rigs[0]))
	}
	awaitFormed(t, rigs...)
	return rigs
}

func awaitFormed(t *testing.T, rigs ...*rig) {
	t.Helper()
	for _, r := range rigs {
		awaitEqual(t, "ready members", len(rigs), func() int {
			ready := 0
			if r.Ready() {
				ready++
			}
			for _, p := range r.engine.Stats(r.now()).Peers {
				if p.Ready && !p.Silent {
					ready++
				}
			}
			return ready
		})
	}
}

func awaitEqual[T comparable](t *testing.T, what string, want T, get func() T) {
	t.Helper()
	for deadline := time.Now().Add(rigPatience); ; time.Sleep(5 * time.Millisecond) {
		got := get()
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: still %v after %v, want %v", what, got, rigPatience, want)
		}
	}
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	awaitEqual(r.t, fmt.Sprintf("%q in the log", text), true, func() bool { return r.logged(text) > 0 })
}

func (r *rig) logged(text string) int { return strings.Count(r.output.String(), text) }

func (r *rig) awaitReady() {
	r.t.Helper()
	awaitEqual(r.t, "Ready", true, r.Ready)
}

func (r *rig) mustClose() {
	r.t.Helper()
	if err := r.Close(); err != nil {
		r.t.Fatal(err)
	}
}

// spend makes some checks, one after another, and returns how many were admitted.
func (r *rig) spend(limit, key string, checks int) (admitted int64) {
	r.t.Helper()
	for range checks {
		d, err := r.Allow(r.t.Context(), limit, key)
		if err != nil {
			r.t.Errorf("a check failed: %v", err)
		}
		if d.Allowed {
			admitted++
		}
	}
	return admitted
}

func (r *rig) used(limit, key string) int64 {
	r.t.Helper()
	return r.rules().Find(limit).Used(r.t.Context(), r.now(), &Request{Key: key})
}

func (r *rig) wantUsed(limit, key string, want int64) {
	r.t.Helper()
	if got := r.used(limit, key); got != want {
		r.t.Fatalf("%s has used %d of %s, want %d", key, got, limit, want)
	}
}

func awaitUsed(t *testing.T, limit, key string, want int64, rigs ...*rig) {
	t.Helper()
	for _, r := range rigs {
		awaitEqual(t, fmt.Sprintf("%s's usage of %s at %s", key, limit, r.GossipAddr()), want,
			func() int64 { return r.used(limit, key) })
	}
}

// metric adds up the samples of a counter or gauge that have the label value, if one is given.
func (r *rig) metric(name, value string) (sum float64) {
	r.t.Helper()
	families, err := r.registry.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() != metricPrefix+name {
			continue
		}
		for _, m := range family.GetMetric() {
			chosen := value == ""
			for _, label := range m.GetLabel() {
				chosen = chosen || label.GetValue() == value
			}
			if chosen {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
		return sum
	}
	r.t.Fatalf("there is no metric %s", name)
	return 0
}

// sever drops all traffic between two sides until heal is called.
func sever(left, right []*rig) (heal func()) {
	for _, a := range left {
		for _, b := range right {
			a.severed.Store(b.GossipAddr(), true)
			b.severed.Store(a.GossipAddr(), true)
		}
	}
	return func() {
		for _, r := range slices.Concat(left, right) {
			r.severed.Clear()
		}
	}
}

// keepSpending checks one key on every node until stop is called, which returns how many were admitted.
func keepSpending(t *testing.T, limit, key string, rigs ...*rig) (stop func() int64) {
	var admitted atomic.Int64
	var done atomic.Bool
	var wg sync.WaitGroup
	for _, r := range rigs {
		wg.Go(func() {
			for ; !done.Load(); time.Sleep(2 * time.Millisecond) {
				d, err := r.Allow(t.Context(), limit, key)
				if err != nil && t.Context().Err() == nil {
					t.Errorf("a check failed: %v", err)
					return
				}
				if d.Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	stop = func() int64 {
		done.Store(true)
		wg.Wait()
		return admitted.Load()
	}
	t.Cleanup(func() { stop() })
	return stop
}

// mute is a live member that never answers.
type mute struct{}

func (mute) Receive([]byte)          {}
func (mute) Joined(transport.Member) {}
func (mute) Gone(transport.Member)   {}

const bareID = 1 << 40

// startBare starts a member that is only a transport.
func startBare(t *testing.T, h transport.Handler) *transport.Transport {
	t.Helper()
	tr, err := transport.Start(t.Context(), transport.Config{
		ID: bareID, Bind: "127.0.0.1:0", Cluster: rigClusterName(t), Logger: slog.New(slog.DiscardHandler),
	}, h)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tr.Close(t.Context()) })
	return tr
}
