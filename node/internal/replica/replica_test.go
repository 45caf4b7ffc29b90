package replica

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/settings"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// lone is a ready replica with no peers.
type lone struct {
	*Replica
	t   testing.TB
	log *bytes.Buffer
}

func newLone(t *testing.T, accept func(*compiled.Policy) error) lone {
	t.Helper()
	return loneWith(t, "limits: [{name: api, rate: 1000000/hour}]", accept)
}

func loneWith(t testing.TB, text string, accept func(*compiled.Policy) error) lone {
	t.Helper()
	own, err := settings.Compile([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	log := new(bytes.Buffer)
	r, err := New(Config{
		Engine: engine.Config{
			ID: wire.FirstID, SyncInterval: 200 * time.Millisecond, MaxHold: time.Millisecond, MaxKeys: 1000, Zone: time.LoadLocation,
			Send: func(engine.ID, []byte, bool) {}, Wake: func() {}, Changed: func() {},
		},
		Policy: own, AcceptPolicy: accept, Logger: slog.New(slog.NewTextHandler(log, nil)), Unsaved: func() {}, KeepOwn: func(string) {},
	}, 1, time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	if err != nil {
		t.Fatal(err)
	}
	r.SetReady(1)
	return lone{r, t, log}
}

// sampled makes some checks, and returns how many were of the sample.
func (r lone) sampled(checks int) (n int) {
	var c Call
	for range checks {
		if _, err := r.Check(r.t.Context(), 1, &decide.Request{Key: "alice"}, &c); err != nil {
			r.t.Fatal(err)
		}
		if r.End(&c, new(decide.Decision), nil) {
			n++
		}
	}
	return n
}

func TestChecksDoNotWaitForHotKeysOrSettings(t *testing.T) {
	var r lone
	sampled := 0
	// A policy is put to the program while the settings are locked.
	r = newLone(t, func(*compiled.Policy) error {
		if r.Replica != nil {
			sampled = r.sampled(100 * sampleEvery)
		}
		return nil
	})
	r.hotKeys.mu.Lock()
	defer r.hotKeys.mu.Unlock()
	if err := r.Settings.Reload(1); err != nil || sampled < 70 || sampled > 130 {
		t.Errorf("%d checks were sampled, want about 100 (%v)", sampled, err)
	}
}

func TestEachProblemIsFound(t *testing.T) {
	t.Parallel()
	r := newLone(t, nil)
	peer := func(p engine.PeerStats) func(*Figures) {
		return func(f *Figures) { f.Peers = []engine.PeerStats{p} }
	}
	for want, spoil := range map[string]func(*Figures){
		"": func(*Figures) {},
		"hold_too_short: it is 1ms; set -max-hold ": peer(engine.PeerStats{RTT: 20 * time.Millisecond, Samples: enoughSamples}),
		"alone: 3 failed":     func(f *Figures) { f.HasSeeds, f.JoinFailures = true, 3 },
		"sync_lag: 9.0s":      peer(engine.PeerStats{Lag: 9 * time.Second}),
		"clock_skew: 3s":      peer(engine.PeerStats{Skew: -3 * time.Second}),
		"policies_differ: 2":  peer(engine.PeerStats{Note: "a b"}),
		"table_full: 950 of":  func(f *Figures) { f.Keys = 950 },
		"bad_policy_file: x":  func(f *Figures) { f.Settings.FileFault = errors.New("x") },
		"plan_source_failing": func(f *Figures) { f.PlansFailing = true },
	} {
		f := r.Figures(1, Surroundings{})
		f.Settings.Changed = f.Settings.Changed.Add(-time.Minute)
		spoil(f)
		var got []string
		for _, p := range r.Diagnose(f) {
			got = append(got, fmt.Sprintf("%s: %s", p.Kind, p.Detail))
		}
		if len(got) != min(1, len(want)) || !strings.HasPrefix(strings.Join(got, ""), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWarningsComeAsProblemsBegin(t *testing.T) {
	r := newLone(t, nil)
	well, ill := r.Figures(1, Surroundings{}), r.Figures(1, Surroundings{})
	well.Peers = []engine.PeerStats{{RTT: 100 * time.Microsecond, Samples: enoughSamples}}
	ill.Peers = []engine.PeerStats{{RTT: 20 * time.Millisecond, Samples: enoughSamples, Skew: 3 * time.Second}}
	var w Watcher
	w.Look(r.Replica, well)
	if r.log.Len() != 0 {
		t.Errorf("peers that fit drew %s", r.log)
	}
	for _, f := range []*Figures{ill, ill, well, ill} {
		w.Look(r.Replica, f)
	}
	hold, skew := strings.Count(r.log.String(), "set -max-hold "), strings.Count(r.log.String(), "problem=clock_skew")
	if hold != 1 || skew != 2 {
		t.Errorf("%d warnings of the hold and %d of skew, want 1 and 2", hold, skew)
	}
}

func TestHotKeysOutlastAFloodOfStrangersAndFade(t *testing.T) {
	t.Parallel()
	d := newLone(t, nil).Settings.Decider()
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
