package ops

import (
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// lone is a ready replica with no peers, and one limit.
type lone struct {
	t        testing.TB
	now      int64
	engine   *engine.Engine
	settings *Settings
	operator *Operator
}

func newLone(t testing.TB, rate string, accept func(*compiled.Policy) error) *lone {
	t.Helper()
	own, err := compiled.Parse([]byte("limits: [{name: api, rate: " + rate + "}]"))
	if err != nil {
		t.Fatal(err)
	}
	log := slog.New(slog.DiscardHandler)
	e := engine.New(engine.Config{
		ID: wire.FirstID, SyncInterval: 200 * time.Millisecond, MaxKeys: 1000, Zone: time.LoadLocation,
		Send: func(store.ID, []byte, bool) {}, Wake: func() {}, Changed: func() {},
	}, 1, time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	shared := check.Config{Engine: e, Mistakes: mistakes.New(log)}
	s, err := NewSettings(SettingsConfig{Check: shared, Own: own, Accept: accept, Logger: log, Unsaved: func() {}, KeepOwn: func(string) {}})
	if err != nil {
		t.Fatal(err)
	}
	s.Settle(1)
	e.SetReady(1)
	return &lone{t: t, now: 1, engine: e, settings: s, operator: NewOperator(e, s, log)}
}

// send checks a request, and reports whether it was one of the sample.
func (l *lone) send(req *api.Request, watched bool) (sampled bool) {
	ck := new(check.SmallRoom).Check()
	ck.Begin(l.settings.Rules(), l.now)
	if err := ck.Add(l.t.Context(), *req); err != nil {
		l.t.Fatal(err)
	}
	ck.Submit()
	ck.End(new(api.Decision), nil)
	if watched && ck.Refusing() {
		l.operator.Record(ck)
	}
	return ck.Sampled()
}

func TestRemovedOverridesFreeTheirRoom(t *testing.T) {
	r, now := newLone(t, "1/hour", nil), int64(1)
	for i := range 9900 {
		if err := r.engine.Put(now, "override/removed"+strconv.Itoa(i), nil, r.engine.Time(now)+int64(time.Hour)); err != nil {
			t.Fatal(err)
		}
		if i != 9000 {
			continue
		}
		o, err := r.settings.SetOverride(t.Context(), now, api.Subject{Client: "acme"}, api.Override{Block: true}, time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		if err := r.settings.RemoveOverride(now, o.ID); err != nil {
			t.Fatal(err)
		}
		now += int64(6 * time.Second)
		r.engine.Tend(now, r.engine.Time(now))
	}
	if kept := len(r.engine.Documents()); kept > 3901 || kept < 3900 {
		t.Errorf("%d documents are kept, want the policy, the salt, the last 3,000 removals and the 899 since", kept)
	}
}

// setOverrides returns a function that gives one more client an override each time.
func setOverrides(r *lone) func() {
	clients := 0
	return func() {
		clients++
		o := api.Override{Limit: "api", Rate: policy.PerHour(int64(clients))}
		if _, err := r.settings.SetOverride(r.t.Context(), 1, api.Subject{Client: strconv.Itoa(clients)}, o, time.Hour); err != nil {
			r.t.Fatal(err)
		}
		r.settings.Follow(1) // as each peer does
	}
}

func TestAnOverrideCostsTheSameHoweverManyThereAre(t *testing.T) {
	r := newLone(t, "1/hour", nil)
	set := setOverrides(r)
	early := testing.AllocsPerRun(50, set)
	for range 1500 {
		set()
	}
	if late := testing.AllocsPerRun(50, set); late > 1.5*early {
		t.Errorf("the first took %v allocations, and the 1,500th %v", early, late)
	}
	req := &api.Request{Client: "1500"}
	r.send(req, false)
	if allocs := testing.AllocsPerRun(50, func() { r.send(req, false) }); allocs > 0 {
		t.Errorf("a check under an override took %v allocations", allocs)
	}
}

// BenchmarkSetOverride reports the time of the last overrides that fit, and of the first.
func BenchmarkSetOverride(b *testing.B) {
	const batch = 500
	var took [maxOverrides / batch]time.Duration
	for b.Loop() {
		set := setOverrides(newLone(b, "1/hour", nil))
		for i := range maxOverrides {
			began := time.Now()
			set()
			took[i/batch] += time.Since(began)
		}
	}
	b.ReportMetric(float64(took[0].Microseconds())/float64(b.N*batch), "first-µs")
	b.ReportMetric(float64(took[len(took)-1])/float64(took[0]), "last/first")
}
