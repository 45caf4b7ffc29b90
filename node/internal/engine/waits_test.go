package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/admit"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// These tests hold the exceptions under "Who waits when" in docs/guarantee.md.

const autoHold = 250 * time.Millisecond

// newPatientMesh is a settled mesh whose checks wait as long as they do by default.
func newPatientMesh(n int) *mesh {
	m := &mesh{maxHold: autoHold}
	m.clock.Store(1)
	for range n {
		m.add("").SetReady(1)
	}
	m.deliver()
	m.run(time.Second)
	return m
}

func TestACostOverAnNthOfTheLimitWaitsForItsAnswer(t *testing.T) {
	for cost, waiting := range map[int64]int{50: 0, 51: 1} {
		m := newPatientMesh(2)
		e := m.engines[m.asker(t)]
		m.begin(t, m.asker(t), hourly(100), cost)
		e.Flush(m.now() + int64(admit.Prompt))
		if got := e.Admission.Waits().Waiting; got != waiting {
			t.Errorf("cost %d: %d checks wait, want %d", cost, got, waiting)
		}
	}
}

func TestTheWaitForASlotIsLongerAfterAJoin(t *testing.T) {
	m := newPatientMesh(2)
	spec := store.LimitSpec{Name: "jobs", Rule: bucket.Rule{Algorithm: bucket.Concurrency, Amount: 1, Window: 6 * time.Second}}
	m.allow(t, 0, spec, 1)
	refusalTakes := func() time.Duration {
		began := m.now()
		if m.allow(t, 1, spec, 1) {
			t.Error("the slot was given twice")
		}
		return time.Duration(m.now() - began)
	}
	if took := refusalTakes(); took > 5*time.Millisecond {
		t.Errorf("a refusal took %v, want eight round trips", took)
	}
	joiner := m.add("")
	m.run(time.Second)
	joiner.SetReady(m.now())
	m.deliver()
	if took := refusalTakes(); took != autoHold {
		t.Errorf("after a join a refusal took %v, want %v", took, autoHold)
	}
}

// fullHome returns the home of a key whose slots its peer holds, so that every check there waits.
func fullHome(t testing.TB, slots int64) (*mesh, int, store.LimitSpec) {
	m := newPatientMesh(2)
	spec := store.LimitSpec{Name: "api", Rule: bucket.Rule{Algorithm: bucket.Concurrency, Amount: slots, Window: 6 * time.Second}}
	asker := m.asker(t)
	m.allow(t, asker, spec, slots)
	m.run(2 * time.Second)
	return m, 1 - asker, spec
}

// The two sizes should cost about the same.
func BenchmarkJoinALine(b *testing.B) {
	for _, waiting := range []int64{500, 5000} {
		for _, at := range []string{"silent home", "full home"} {
			b.Run(fmt.Sprintf("%s/%d", at, waiting), func(b *testing.B) {
				var took time.Duration
				for range b.N {
					m, member, spec := fullHome(b, waiting)
					if at == "silent home" {
						member, spec = 1-member, hourly(10)
					}
					began := time.Now()
					for range waiting {
						m.begin(b, member, spec, 1)
					}
					took += time.Since(began)
				}
				b.ReportMetric(float64(took)/float64(int64(b.N)*waiting), "ns/check")
			})
		}
	}
}

// Each statement costs its member a ruling, which walks the line.
func TestChecksThatJoinABlockedLineShareAStatement(t *testing.T) {
	m := newPatientMesh(2)
	asker := m.asker(t)
	spec := store.LimitSpec{Name: "api", Rule: bucket.Rule{Algorithm: bucket.Concurrency, Amount: 10, Window: 6 * time.Second}}
	m.allow(t, 1-asker, spec, 10)
	m.run(2 * time.Second)
	m.begin(t, asker, spec, 1)
	m.deliver()
	e := m.engines[asker]
	before := e.Admission.Waits().Statements
	for range 5 {
		m.begin(t, asker, spec, 1)
		for m.pass() { // a statement would be answered before the next check
		}
	}
	e.Flush(m.now())
	if got := e.Admission.Waits().Statements - before; got != 1 {
		t.Errorf("%d statements, want 1", got)
	}
}

// After a join the wait for a slot lasts until the deadline, and meanwhile the rate's grant is yielded.
func TestALimitThatHasYieldedIsNotTheReason(t *testing.T) {
	m, joiner := joining()
	slots := store.LimitSpec{Name: "jobs", Rule: bucket.Rule{Algorithm: bucket.Concurrency, Amount: 1, Window: 6 * time.Second}}
	m.allow(t, 0, slots, 1)
	joiner.SetReady(m.now())
	m.deliver()
	e := m.engines[1]
	hold := e.Admission.Check(m.now(), []store.Charge{
		{Limit: mustLimit(t, e, slots), Cost: 1},
		{Limit: mustLimit(t, e, hourly(5)), Key: numbered(1), Cost: 1},
	})
	m.await(1)
	if slot, rate := hold.Charges[0].Refuses(), hold.Charges[1].Refuses(); !slot || rate {
		t.Errorf("the slots refuse: %v, and the rate: %v, want only the slots", slot, rate)
	}
}
