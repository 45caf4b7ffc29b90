package check

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// lone is the rules of a replica with no peers, at the start of a day.
type lone struct {
	*Rules
	engine *engine.Engine
	t      testing.TB
	now    int64
	check  *Check
}

func newLone(t testing.TB, text string, args ...any) *lone {
	t.Helper()
	p, err := policy.Parse(fmt.Appendf(nil, text, args...))
	if err != nil {
		t.Fatal(err)
	}
	ready, err := compiled.Compile(p)
	if err != nil {
		t.Fatal(err)
	}
	e := engine.New(engine.Config{
		ID: wire.FirstID, SyncInterval: time.Second, StrictHold: time.Second, MaxKeys: 10_000,
		Zone: time.LoadLocation, Wake: func() {}, Changed: func() {},
		Send: func(store.ID, []byte, bool) {},
	}, 1, time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	e.SetReady(1)
	rules, err := New(Config{Engine: e, Mistakes: mistakes.New(slog.New(slog.DiscardHandler))}, Sources{Policy: ready})
	if err != nil {
		t.Fatal(err)
	}
	return &lone{Rules: rules, engine: e, t: t, now: 1}
}

func (l *lone) submit(req api.Request) *admit.Hold {
	l.t.Helper()
	l.check = new(Room).Check()
	l.check.Begin(l.Rules, l.now)
	if err := l.check.Add(l.t.Context(), req); err != nil {
		l.t.Fatal(err)
	}
	return l.check.Submit()
}

func (l *lone) ask(req api.Request) (dec api.Decision, receipts []Receipt) {
	l.t.Helper()
	if l.submit(req) != nil {
		l.t.Fatal("a lone replica has made a check wait")
	}
	var each []api.Decision
	if l.check.End(&dec, &each); len(each) > len(l.policy.Limits) {
		l.t.Fatalf("a counter that is no limit shows in %+v", each)
	}
	return dec, l.check.Receipts(nil)
}

func (l *lone) free(receipts []Receipt) {
	for _, r := range receipts {
		r.Settle(l.now, 0)
	}
}

// fill repeats a request until it is refused.
func (l *lone) fill(req api.Request) (admitted int, refusal api.Reason, receipts []Receipt) {
	l.t.Helper()
	for ; admitted < 10_000; admitted++ {
		dec, more := l.ask(req)
		if !dec.Allowed {
			return admitted, dec.Reason, receipts
		}
		receipts = append(receipts, more...)
	}
	l.t.Fatal("never refused")
	return 0, 0, nil
}

func (l *lone) wantFill(req api.Request, want int, reason api.Reason) []Receipt {
	l.t.Helper()
	got, refusal, receipts := l.fill(req)
	if got != want || refusal != reason {
		l.t.Errorf("plan %q, client %q, path %q: %v after %d, want %v after %d", req.Plan, req.Client, req.Path, refusal, got, reason, want)
	}
	return receipts
}

// seated reports whether every request can have a slot of its own, by trying all ways.
func seated(requests []api.Request, slots []string) bool {
	if len(requests) == 0 {
		return true
	}
	for i, owner := range slots {
		usable := owner == "" || owner == requests[0].Plan || owner == requests[0].Path
		if usable && slices.Index(slots, owner) == i && seated(requests[1:], slices.Delete(slices.Clone(slots), i, i+1)) {
			return true
		}
	}
	return false
}

func TestARequestIsAdmittedExactlyIfAllCanHaveASlot(t *testing.T) {
	l := newLone(t, `
limits:
  - {name: slots, by: global, concurrency: 7, reserved: [
      {plan: pro, slots: 2}, {plan: gold, slots: 1}, {match: {path: /pay}, slots: 1}, {match: {path: /ship}, slots: 1}]}`)
	slots, r := []string{"", "", "pro", "pro", "gold", "/pay", "/ship"}, rand.New(rand.NewPCG(1, 1))
	var flying []api.Request
	var held [][]Receipt
	for step := range 2000 {
		if len(flying) > 0 && r.IntN(3) == 0 {
			i := r.IntN(len(flying))
			l.free(held[i])
			flying, held = slices.Delete(flying, i, i+1), slices.Delete(held, i, i+1)
			continue
		}
		req := api.Request{Plan: []string{"free", "pro", "gold"}[r.IntN(3)], Path: []string{"/", "/pay", "/ship"}[r.IntN(3)]}
		dec, receipts := l.ask(req)
		if dec.Allowed != seated(append(slices.Clone(flying), req), slots) {
			t.Fatalf("step %d: %+v for %+v beside %+v", step, dec, req, flying)
		}
		if dec.Allowed {
			flying, held = append(flying, req), append(held, receipts)
		}
	}
}

func TestReservationsAndPlans(t *testing.T) {
	l := newLone(t, "limits: [{name: slots, concurrency: 8, plans: {free: 2}, reserved: [{match: {path: /pay}, slots: 3}]}]")
	l.wantFill(api.Request{Client: "a", Plan: "free"}, 2, api.Limited)
	if dec, _ := l.ask(api.Request{Client: "b"}); dec.Remaining != 4 {
		t.Errorf("reserved slots count as remaining: %+v", dec)
	}
}

const ranked = `
priorities: [{plan: free, priority: low}, {plan: gold, priority: high}, {match: {path: /pay}, priority: critical}]
limits: [{name: site, by: global, %s}]`

func TestALoneClientGetsItsClassesShare(t *testing.T) {
	for _, terms := range []string{
		"rate: 100/min", "rate: 100/min, algorithm: sliding-log", "rate: 100/month, algorithm: fixed-window",
		"rate: 100/min, algorithm: token-bucket", "rate: 100/min, algorithm: leaky-bucket, burst: 100", "concurrency: 100",
	} {
		t.Run(terms, func(t *testing.T) {
			l := newLone(t, ranked, terms)
			l.wantFill(api.Request{Plan: "free"}, 85, api.Shed)
			l.wantFill(api.Request{}, 5, api.Shed)
			l.wantFill(api.Request{Plan: "gold"}, 5, api.Shed)
			l.wantFill(api.Request{Path: "/pay"}, 5, api.Limited)

			// What a higher class has given back no longer holds a lower one down.
			l = newLone(t, ranked, terms)
			l.free(l.wantFill(api.Request{Path: "/pay", Client: "a"}, 100, api.Limited))
			l.wantFill(api.Request{Plan: "free", Client: "b"}, 85, api.Shed)
		})
	}
}

func TestWhereAClassComesFrom(t *testing.T) {
	const tiers = `
priorities: [{match: {path: /feed}, priority: low}]
limits:
  - {name: site, by: global, rate: 100/min}
  - {name: api, rate: 1000/min, plans: {gold: {priority: high}}}`
	const plain = "limits: [{name: site, by: global, rate: 100/min}]"
	newLone(t, tiers).wantFill(api.Request{}, 90, api.Shed)
	newLone(t, tiers).wantFill(api.Request{Plan: "gold"}, 100, api.Limited)
	newLone(t, tiers).wantFill(api.Request{Plan: "gold", Path: "/feed"}, 85, api.Shed)
	newLone(t, tiers).wantFill(api.Request{Path: "/feed", Priority: policy.PriorityCritical}, 100, api.Limited)
	newLone(t, plain).wantFill(api.Request{Priority: policy.PriorityLow}, 85, api.Shed)
	newLone(t, "limits: [{name: api, rate: 100/min, priority: low}]").wantFill(api.Request{}, 100, api.Limited)
	newLone(t, ranked, "rate: 1/min").wantFill(api.Request{Plan: "free"}, 1, api.Shed)
	newLone(t, ranked, "rate: 0/min").wantFill(api.Request{Plan: "free"}, 0, api.Limited)
	newLone(t, ranked, "rate: 100/min").wantFill(api.Request{Plan: "free", Cost: 101}, 0, api.TooCostly)
	newLone(t, ranked, "rate: 9223372036854775806/day").wantFill(api.Request{Plan: "free", Cost: 1 << 61}, 3, api.Shed)
	if receipts := newLone(t, plain).wantFill(api.Request{}, 100, api.Limited); len(receipts) != 100 {
		t.Errorf("100 requests with no priority made %d charges", len(receipts))
	}
}

func TestALowerClassIsPacedOnlyWhileAHigherIsBusy(t *testing.T) {
	l := newLone(t, ranked, "rate: 1000/min")
	l.ask(api.Request{Path: "/pay", Cost: 10})
	l.wantFill(api.Request{Plan: "free"}, 840, api.Shed)

	l = newLone(t, ranked, "rate: 1000/min")
	l.ask(api.Request{Path: "/pay", Cost: 100})
	l.wantFill(api.Request{Plan: "free"}, 0, api.Shed)
	dec, _ := l.ask(api.Request{Plan: "free"})
	l.now += int64(dec.RetryAfter)
	l.wantFill(api.Request{Plan: "free"}, 1, api.Shed)
	l.now += int64(2 * time.Minute)
	l.wantFill(api.Request{Plan: "free"}, 850, api.Shed)
}

func TestAHeavyClientIsStoppedBeforeALightOne(t *testing.T) {
	for _, terms := range []string{"rate: 100/min", "concurrency: 100"} {
		l := newLone(t, ranked, terms)
		light, heavy := api.Request{Plan: "free", Client: "light"}, api.Request{Plan: "free", Client: "heavy"}
		l.ask(light)
		_, _, receipts := l.fill(heavy)
		l.free(receipts)
		got, _, _ := l.fill(heavy)
		if dec, _ := l.ask(light); !dec.Allowed || got < 70 {
			t.Errorf("%s: the heavy client got %d, and then the light one %+v", terms, got, dec)
		}
	}
}
