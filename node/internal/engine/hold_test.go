package engine

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

func TestACheckWithinItsShareAllocatesNothing(t *testing.T) {
	m := newMesh(3)
	charges, _ := m.begin(t, 0, hourly(1e9), 1000)
	e := m.engines[0]
	charges[0].Cost = 1
	if allocs := testing.AllocsPerRun(1000, func() { e.Admission.Check(m.now(), charges) }); allocs > 0 || !store.Admitted(charges) {
		t.Errorf("%v allocations, admitted %v", allocs, store.Admitted(charges))
	}
}

func TestCancelCostsNothing(t *testing.T) {
	for _, asked := range []bool{false, true} {
		m, spec := newMesh(3), hourly(100)
		e := m.engines[m.asker(t)]
		_, hold := m.begin(t, m.asker(t), spec, 100)
		if asked {
			e.Flush(m.now())
		}
		if !e.Admission.Cancel(m.now(), hold) || e.Admission.Cancel(m.now(), hold) || e.Admission.Waits().Waiting != 0 {
			t.Errorf("asked %v: want one withdrawal, and no check waiting", asked)
		}
		<-hold.Done()
		m.deliver()
		m.wantUsage(t, spec, store.Key{}, 0)

		_, hold = m.begin(t, m.asker(t), spec, 100)
		if m.await(m.asker(t)); e.Admission.Cancel(m.now(), hold) || !store.Admitted(hold.Charges) {
			t.Errorf("asked %v: want the whole limit still free, and that verdict to stand", asked)
		}
	}
}

func TestWaitingChecksAreCapped(t *testing.T) {
	const maxWaiting = 10_000
	m, spec := newMesh(2), hourly(10)
	e, strict := m.engines[m.asker(t)], store.LimitSpec{Name: "login", Rule: bucket.Rule{Amount: 50, Window: time.Minute}, Strict: true}
	l := mustLimit(t, e, spec)
	for i := 1; e.Admission.Waits().Waiting < maxWaiting && i < 3*maxWaiting; i++ {
		e.Admission.Check(m.now(), []store.Charge{{Limit: l, Key: numbered(i), Cost: 10}})
	}
	if charges, hold := m.begin(t, m.asker(t), spec, 10); hold != nil || !store.Admitted(charges) || e.Stats(m.now()).PastBudget != 1 {
		t.Error("want one more check admitted at once, and counted")
	}
	if charges, hold := m.begin(t, m.asker(t), strict, 1); hold != nil || !charges[0].Unconfirmed {
		t.Error("want a strict check refused at once as unconfirmed")
	}
	if e.Flush(m.now() + int64(meshHold)); e.Admission.Waits().Waiting != 0 {
		t.Errorf("%d checks wait past the hold", e.Admission.Waits().Waiting)
	}
}

// A late answer, or the same one twice, must not count.
func TestALateOrRepeatedRulingCountsNothing(t *testing.T) {
	m, spec := newMesh(3), hourly(10)
	var tape [][]byte
	m.record = func(msg []byte) { tape = append(tape, msg) }
	_, hold := m.begin(t, m.asker(t), spec, 4)
	m.engines[m.asker(t)].Flush(m.clock.Add(int64(time.Millisecond)))
	m.deliver()
	for _, msg := range tape {
		for _, e := range m.engines {
			e.Receive(m.now(), msg)
		}
	}
	m.deliver()
	if !store.Admitted(hold.Charges) || !m.allow(t, m.asker(t), spec, 6) || m.allow(t, m.asker(t), spec, 1) {
		t.Error("want 4 admitted alone, then 6 more and no other")
	}
	m.run(time.Second)
	m.wantUsage(t, spec, store.Key{}, 10)
}

func TestResetReachesEveryMember(t *testing.T) {
	for algorithm := range bucket.Concurrency {
		m, spec := newMesh(3), hourly(90)
		spec.Rule.Algorithm = algorithm
		for i := range 3 {
			m.allow(t, i, spec, 30)
			m.run(time.Second)
		}
		m.wantUsage(t, spec, store.Key{}, 90)
		m.engines[1].Reset(m.now(), store.Key{})
		m.run(time.Second)
		m.wantUsage(t, spec, store.Key{}, 0)
		if !m.allow(t, 2, spec, 90) {
			t.Errorf("%v: the limit is not free after a reset", algorithm)
		}
		m.run(time.Second)
		m.wantUsage(t, spec, store.Key{}, 90)
	}
}

// Requests under two limits, in either order, race with settling, cancelling and
// every kind of periodic work. What was admitted must be what is counted.
func TestConcurrentUse(t *testing.T) {
	const keys = 8
	m := newMesh(3)
	specs := []store.LimitSpec{hourly(150), {Name: "slots", Rule: bucket.Rule{Algorithm: bucket.Concurrency, Amount: 3, Window: time.Hour}}}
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
				charges := make([]store.Charge, 2)
				charges[slot] = store.Charge{Limit: slots, Key: numbered(keys + r.IntN(2)), Cost: 1}
				charges[1-slot] = store.Charge{Limit: rate, Key: numbered(key), Cost: 1}
				if hold := e.Admission.Check(m.now(), charges); hold != nil {
					if r.IntN(4) == 0 && e.Admission.Cancel(m.now(), hold) {
						continue
					}
					<-hold.Done()
					charges = hold.Charges
				}
				if store.Admitted(charges) {
					admitted[key].Add(1)
					receipt := charges[slot].Receipt()
					e.Admission.Settle(m.now(), &receipt, 0)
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

// A check reads the clock before it takes its lock, so its time may be older than the news.
func TestACheckFromBeforeTheLastRulingIsNotTakenForFull(t *testing.T) {
	m, spec := newMesh(2), hourly(100)
	before, e := m.now(), m.engines[m.asker(t)]
	m.clock.Add(int64(time.Millisecond))
	m.allow(t, m.asker(t), spec, 20)
	charges := []store.Charge{{Limit: mustLimit(t, e, spec), Cost: 1}}
	if e.Admission.Check(before, charges) != nil || !store.Admitted(charges) {
		t.Errorf("got %+v", charges[0].Verdict)
	}
}
