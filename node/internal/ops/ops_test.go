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
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// lone is a ready replica with no peers, and one limit.
type lone struct {
	t        testing.TB
	now      int64
	engine   *engine.Engine
	settings *Settings
	watcher  *Watcher
	operator *Operator
}

func newLone(t testing.TB, rate string, accept func(*compiled.Policy) error) *lone {
	t.Helper()
	own, err := Compile([]byte("limits: [{name: api, rate: " + rate + "}]"))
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
	w := NewWatcher(e, NewNotices(e, shared.Mistakes, 0, nil))
	return &lone{t: t, now: 1, engine: e, settings: s, watcher: w, operator: NewOperator(e, s, w, log)}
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
	if watched {
		l.watcher.Observe(ck)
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
	if kept := len(r.engine.Documents()); kept > 3900 || kept < 3899 {
		t.Errorf("%d documents are kept, want the last 3,000 removals and the 899 since", kept)
	}
}
