package engine

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

func TestACheckWithinItsShareAllocatesNothing(t *testing.T) {
	m := newMesh(3)
	charges, _ := m.begin(t, 0, hourly(1e9), 1000)
	e := m.engines[0]
	e.mu.Lock() // nor does it take the engine's lock
	defer e.mu.Unlock()
	charges[0].Cost = 1
	if allocs := testing.AllocsPerRun(1000, func() { e.Check(m.now(), charges) }); allocs > 0 || !Admitted(charges) {
		t.Errorf("%v allocations, admitted %v", allocs, Admitted(charges))
	}
}

func TestCancelCostsNothing(t *testing.T) {
	for _, asked := range []bool{false, true} {
		m, spec := newMesh(3), hourly(100)
		e := m.engines[0]
		_, hold := m.begin(t, 0, spec, 100)
		if asked {
			e.Flush(m.now())
		}
		if !e.Cancel(hold) || e.Cancel(hold) || e.Waiting() != 0 {
			t.Errorf("asked %v: want one withdrawal, and no check waiting", asked)
		}
		<-hold.Done()
		m.deliver()
		m.wantUsage(t, spec, Key{}, 0)

		_, hold = m.begin(t, 1, spec, 100)
		if m.deliver(); m.engines[1].Cancel(hold) || !Admitted(hold.Charges) {
			t.Errorf("asked %v: want the whole limit still free, and that verdict to stand", asked)
		}
	}
}

func TestWaitingChecksAreCapped(t *testing.T) {
	m, spec := newMesh(2), hourly(10)
	e, strict := m.engines[0], LimitSpec{Name: "login", Rule: bucket.Rule{Amount: 50, Window: time.Minute}, Strict: true}
	l := mustLimit(t, e, spec)
	for i := range maxWaiting {
		if e.Check(m.now(), []Charge{{Limit: l, Key: numbered(i + 1), Cost: 10}}) == nil {
			t.Fatalf("check %d did not wait", i)
		}
	}
	if charges, hold := m.begin(t, 0, spec, 10); hold != nil || !Admitted(charges) || e.Stats(m.now()).PastBudget != 1 {
		t.Error("want one more check admitted at once, and counted")
	}
	if charges, hold := m.begin(t, 0, strict, 1); hold != nil || !charges[0].Unconfirmed {
		t.Error("want a strict check refused at once as unconfirmed")
	}
	if e.Expire(m.now() + int64(e.cfg.MaxHold)); e.Waiting() != 0 {
		t.Errorf("%d checks wait past the hold", e.Waiting())
	}
}

// Peers fold a long list of claims, which must not put a round behind itself.
func TestManyRoundsInFlightAllFit(t *testing.T) {
	const rounds = 3 * maxReportClaims
	m, spec := newMesh(2), hourly(rounds)
	spec.Strict = true
	var holds []*Hold
	for range rounds {
		_, hold := m.begin(t, 0, spec, 1)
		holds = append(holds, hold)
		m.engines[0].Flush(m.clock.Add(minGap))
	}
	m.deliver()
	for i, hold := range holds {
		if <-hold.Done(); !Admitted(hold.Charges) {
			t.Errorf("request %d of a limit of %d was refused", i+1, rounds)
		}
	}
}

func TestWhatIsKeptBackMayBeRetriedSoon(t *testing.T) {
	m, spec := newMesh(10), hourly(100)
	var holds []*Hold
	for range 200 {
		if _, hold := m.begin(t, 0, spec, 1); hold != nil {
			holds = append(holds, hold)
		}
	}
	m.engines[0].Expire(m.now() + int64(time.Millisecond))
	first, last := holds[0].Charges[0].Verdict, holds[len(holds)-1].Charges[0].Verdict
	if !first.Allowed || last.Allowed || last.RetryAfter != time.Second {
		t.Errorf("with no peer heard the first got %+v and the last %+v", first, last)
	}
}

func TestResetReachesEveryMember(t *testing.T) {
	for algorithm := range bucket.Concurrency {
		m, spec := newMesh(3), hourly(90)
		spec.Rule.Algorithm = algorithm
		for i := range 3 {
			m.allow(t, i, spec, 30)
			m.run(time.Second)
		}
		m.wantUsage(t, spec, Key{}, 90)
		m.engines[1].Reset(m.now(), Key{})
		m.run(time.Second)
		m.wantUsage(t, spec, Key{}, 0)
		if !m.allow(t, 2, spec, 90) {
			t.Errorf("%v: the limit is not free after a reset", algorithm)
		}
		m.run(time.Second)
		m.wantUsage(t, spec, Key{}, 90)
	}
}

// Requests under two limits, in either order, race with settling, cancelling and
// every kind of periodic work. What was admitted must be what is counted.
func TestConcurrentUse(t *testing.T) {
	const keys = 8
	m := newMesh(3)
	specs := []LimitSpec{hourly(150), {Name: "slots", Rule: bucket.Rule{Algorithm: bucket.Concurrency, Amount: 3, Window: time.Hour}}}
	var admitted [keys]atomic.Int64
	var clients, drivers sync.WaitGroup
	var stop atomic.Bool
	for _, work := range []func(){m.deliver, func() { m.run(time.Millisecond) }, func() { m.engines[0].Stats(m.now()) }} {
		drivers.Go(func() {
			for ; !stop.Load(); runtime.Gosched() {
				work()
			}
		})
	}
	for client := range 6 {
		e, r := m.engines[client%3], rand.New(rand.NewPCG(uint64(client), 0))
		rate, slots := mustLimit(t, e, specs[0]), mustLimit(t, e, specs[1])
		clients.Go(func() {
			for range 300 {
				key, slot := r.IntN(keys), r.IntN(2)
				charges := make([]Charge, 2)
				charges[slot] = Charge{Limit: slots, Key: numbered(keys + r.IntN(2)), Cost: 1}
				charges[1-slot] = Charge{Limit: rate, Key: numbered(key), Cost: 1}
				if hold := e.Check(m.now(), charges); hold != nil {
					if r.IntN(4) == 0 && e.Cancel(hold) {
						continue
					}
					<-hold.Done()
					charges = hold.Charges
				}
				if Admitted(charges) {
					admitted[key].Add(1)
					receipt := charges[slot].Receipt()
					e.Settle(m.now(), &receipt, 0)
				}
			}
		})
	}
	clients.Wait()
	stop.Store(true)
	drivers.Wait()
	m.run(3 * time.Second)
	for key := range keys {
		if m.wantUsage(t, specs[0], numbered(key), admitted[key].Load()); admitted[key].Load() == 0 {
			t.Errorf("key %d was never admitted", key)
		}
		m.wantUsage(t, specs[1], numbered(keys+key), 0)
	}
}
