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
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// lone is a ready replica with no peers.
type lone struct {
	*Replica
	log *bytes.Buffer
}

func newLone(t *testing.T) lone {
	t.Helper()
	own, err := compiled.Parse([]byte("limits: [{name: api, rate: 1000000/hour}]"))
	if err != nil {
		t.Fatal(err)
	}
	log := new(bytes.Buffer)
	r, err := New(Config{
		Engine: engine.Config{
			ID: wire.FirstID, SyncInterval: 200 * time.Millisecond, MaxHold: time.Millisecond, MaxKeys: 1000, Zone: time.LoadLocation,
			Send: func(store.ID, []byte, bool) {}, Wake: func() {}, Changed: func() {},
		},
		SettingsConfig: ops.SettingsConfig{Own: own, Logger: slog.New(slog.NewTextHandler(log, nil)), Unsaved: func() {}, KeepOwn: func(string) {}},
	}, 1, time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	if err != nil {
		t.Fatal(err)
	}
	r.SetReady(1)
	return lone{r, log}
}

func TestEachProblemIsFound(t *testing.T) {
	t.Parallel()
	r := newLone(t)
	peer := func(p gossip.PeerStats) func(*Figures) {
		return func(f *Figures) { f.Peers = []gossip.PeerStats{p} }
	}
	for want, spoil := range map[string]func(*Figures){
		"": func(*Figures) {},
		"hold_too_short: it is 1ms; set -max-hold ": peer(gossip.PeerStats{RTT: 20 * time.Millisecond, Samples: enoughSamples}),
		"alone: 3 failed":     func(f *Figures) { f.HasSeeds, f.JoinFailures = true, 3 },
		"sync_lag: 9.0s":      peer(gossip.PeerStats{Lag: 9 * time.Second}),
		"clock_skew: 3s":      peer(gossip.PeerStats{Skew: -3 * time.Second}),
		"policies_differ: 2":  peer(gossip.PeerStats{Note: "a b"}),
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
	r := newLone(t)
	well, ill := r.Figures(1, Surroundings{}), r.Figures(1, Surroundings{})
	well.Peers = []gossip.PeerStats{{RTT: 100 * time.Microsecond, Samples: enoughSamples}}
	ill.Peers = []gossip.PeerStats{{RTT: 20 * time.Millisecond, Samples: enoughSamples, Skew: 3 * time.Second}}
	var w Warner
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
