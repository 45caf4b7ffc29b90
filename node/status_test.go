package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
)

func TestStatusShowsMembersAndTheirPolicies(t *testing.T) {
	t.Parallel()
	rigs := startRigs(t, 2, liveFile(t, 2))
	rigs[0].spend("api", "alice", 3)
	st := rigs[0].Status()
	if len(st.Members) != 2 || !st.Members[0].Self || len(st.Problems) != 0 || !st.Ready {
		t.Fatalf("got %+v", st)
	}
	if m := st.Members[1]; m.Addr != rigs[1].GossipAddr() || m.RoundTripSeconds <= 0 || m.PolicyVersion != st.Policy.Version {
		t.Errorf("the peer is %+v", m)
	}
	if got := fmt.Sprint(st.Limits); got != "[{api map[allowed:2 limited:1]}]" {
		t.Errorf("decisions are %s", got)
	}
	info := liveSet(t, rigs[1], liveText(3))
	awaitEqual(t, "the peer's version", info.Version, func() string { return rigs[0].Status().Members[1].PolicyVersion })
}

func TestEachProblemIsFound(t *testing.T) {
	t.Parallel()
	r := startRig(t, Config{MaxHold: time.Millisecond, MaxKeys: 1000})
	peer := func(p engine.PeerStats) func(*figures) {
		return func(f *figures) { f.Peers = []engine.PeerStats{p} }
	}
	for want, spoil := range map[string]func(*figures){
		"": func(*figures) {},
		"hold_too_short: it is 1ms; set -max-hold ": peer(engine.PeerStats{RTT: 20 * time.Millisecond, Samples: enoughSamples}),
		"sync_lag: 9.0s":      peer(engine.PeerStats{Lag: 9 * time.Second}),
		"clock_skew: 3s":      peer(engine.PeerStats{Skew: -3 * time.Second}),
		"policies_differ: 2":  peer(engine.PeerStats{Note: "a b"}),
		"table_full: 950 of":  func(f *figures) { f.Keys = 950 },
		"bad_policy_file: x":  func(f *figures) { f.fileFault = errors.New("x") },
		"plan_source_failing": func(f *figures) { f.plans = plancache.Stats{Failing: true} },
	} {
		f := r.figures()
		f.policy.Changed = f.policy.Changed.Add(-time.Minute)
		spoil(f)
		var got []string
		for _, p := range r.diagnose(f) {
			got = append(got, fmt.Sprintf("%s: %s", p.Kind, p.Detail))
		}
		if len(got) != min(1, len(want)) || !strings.HasPrefix(strings.Join(got, ""), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	// A seed of another cluster is no peer.
	lost := startRig(t, Config{ClusterName: "elsewhere", ClusterSize: 3}, r)
	lost.awaitReady()
	if lost.metric("problem", "alone") != 1 || lost.metric("problem", "members_missing") != 1 {
		t.Errorf("got %+v", lost.Status().Problems)
	}
}

func TestWarningsComeAsProblemsBegin(t *testing.T) {
	t.Parallel()
	r := startRig(t, Config{MaxHold: time.Millisecond})
	well, ill := r.figures(), r.figures()
	ill.Peers = []engine.PeerStats{{RTT: 20 * time.Millisecond, Samples: enoughSamples, Skew: 3 * time.Second}}
	w := watcher{node: r.Node}
	for _, f := range []*figures{well, ill, ill, well, ill} {
		w.warnOf(f)
	}
	if hold, skew := r.logged("set -max-hold "), r.logged("problem=clock_skew"); hold != 1 || skew != 2 {
		t.Errorf("%d warnings of the hold and %d of skew, want 1 and 2", hold, skew)
	}
}

func TestHotKeysAndMetricsShowNoSecret(t *testing.T) {
	t.Parallel()
	r := startRig(t, Config{Policy: rigParse(t, `
clients: {tokens: {secret-token: {client: acme}}}
limits:
  - {name: clients, rate: 1/hour}
  - {name: tokens, by: token, rate: 1000000/hour}
  - {name: addresses, by: ip, rate: 1000000/hour}
  - {name: headers, by: "header:X-Key", rate: 1000000/hour}
`)})
	req := Request{Token: "secret-token", Addr: netip.MustParseAddr("192.0.2.7"), Header: map[string][]string{"X-Key": {"secret-header"}}}
	for range 40 * sampleEvery {
		liveCheck(t, r, req)
	}
	r.spend("clients", "secret-key", 40*sampleEvery)
	liveOverride(t, r, Subject{Client: "acme"}, Override{Block: true}, time.Hour)

	st := r.Status()
	subjects := func(keys []HotKey) (all []string) {
		for _, k := range keys {
			all = append(all, regexp.MustCompile(`#[0-9a-f]{8}$`).ReplaceAllString(k.Subject, "#"))
		}
		return slices.Sorted(slices.Values(all))
	}
	if got := subjects(st.Hottest); !slices.Equal(got, []string{"address 192.0.2.7", "client acme", "header #", "key #", "token #"}) {
		t.Errorf("the hottest are %q", got)
	}
	if got := subjects(st.MostRefused); !slices.Equal(got, []string{"client acme", "key #"}) {
		t.Errorf("the most refused are %q", got)
	}
	if text, err := json.Marshal(st); err != nil || strings.Contains(string(text), "secret") {
		t.Errorf("the status is %s, %v", text, err)
	}
	families, err := r.registry.Gather()
	if text := fmt.Sprint(families); err != nil || regexp.MustCompile(`secret|acme|192\.0\.2`).MatchString(text) {
		t.Errorf("the metrics are %s, %v", text, err)
	}
}

func TestHotKeysOutlastAFloodOfStrangersAndFade(t *testing.T) {
	t.Parallel()
	d := startRig(t, Config{}).decider.Load()
	who := func(i int) decide.Who {
		return decide.Who{Name: fmt.Sprint(i), Subject: decide.Subject{Kind: decide.KindClient, Digest: engine.Key{byte(i), byte(i >> 8), byte(i >> 16)}}}
	}
	var h hotKeys
	const seconds, heavy = 100, 20
	for second := range seconds {
		h.decay(int64(second+1) * int64(time.Second))
		for i := range 300 {
			if h.all.add("api", who(1+second*300+i)); i < heavy {
				h.all.add("api", who(0))
			}
		}
	}
	top, _ := h.top(seconds*int64(time.Second), d)
	if len(top) != 1 || top[0].Subject != "client 0" || len(h.all.entries) != tallySize {
		t.Fatalf("got %+v among %d", top, len(h.all.entries))
	}
	if ratio := top[0].PerSecond / (heavy * sampleEvery); ratio < 0.95 || ratio > 1.05 {
		t.Errorf("the rate is %.2f of the truth", ratio)
	}
	if top, _ = h.top(5*seconds*int64(time.Second), d); len(top) != 0 {
		t.Errorf("long after: %+v", top)
	}
}

func TestChecksDoNotWaitForHotKeysOrSettings(t *testing.T) {
	t.Parallel()
	r := startRig(t, Config{})
	r.hotKeys.mu.Lock()
	defer r.hotKeys.mu.Unlock()
	r.settings.mu.Lock()
	defer r.settings.mu.Unlock()
	if got := r.spend("bulk", "alice", 2*sampleEvery); got != 2*sampleEvery {
		t.Errorf("admitted %d", got)
	}
}

func TestMonitoringPageListsEveryMetricAndProblem(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	families, err := startRig(t, Config{}).registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `("+metricPrefix+"\\w+)` \\|(.*)$").FindAllStringSubmatch(string(page), -1) {
		rows[row[1]] = row[2]
	}
	for _, family := range families {
		row, listed := rows[family.GetName()]
		if !listed {
			t.Errorf("%s is not listed", family.GetName())
			continue
		}
		delete(rows, family.GetName())
		for _, m := range family.GetMetric() {
			for _, l := range m.GetLabel() {
				// Only these have values that the policy chooses.
				open := slices.Contains([]string{"limit", "version", "own_version"}, l.GetName())
				if !strings.Contains(row, "`"+l.GetName()+"`") || !open && !strings.Contains(string(page), "`"+l.GetValue()+"`") {
					t.Errorf("%s{%s=%q} is not listed", family.GetName(), l.GetName(), l.GetValue())
				}
			}
		}
	}
	for name := range rows {
		t.Errorf("%s is listed, and does not exist", name)
	}
}
