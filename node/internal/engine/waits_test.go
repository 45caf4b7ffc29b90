package engine

import (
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
