package engine

import (
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// try makes some checks of key 0 on a member, one by one, and returns how many were admitted.
func (m *mesh) try(t *testing.T, i int, limit, checks int64) (admitted int64) {
	for range checks {
		if m.allow(t, i, hourly(limit), 1) {
			admitted++
		}
	}
	return admitted
}

// joining returns a mesh whose third member has caught up, and will be the home of key 0 once it is ready.
func joining() (*mesh, *Engine) {
	m := newPatientMesh(2)
	joiner := m.add("")
	m.run(3 * time.Second)
	return m, joiner
}

func TestAJoinForgetsNoGrant(t *testing.T) {
	for _, limit := range []int64{5, 100} {
		m, joiner := joining()
		got := m.try(t, 0, limit, limit)
		joiner.SetReady(m.now())
		m.deliver()
		if got += m.try(t, 2, limit, limit); got > limit+limit/10 || got < limit {
			t.Errorf("%d of %d admitted", got, limit)
		}
	}
}

func TestALeaveForgetsNoGrant(t *testing.T) {
	for spender := range 2 {
		m, leaver := joining()
		leaver.SetReady(m.now())
		m.run(3 * time.Second)
		got := m.try(t, spender, 5, 4)
		leaver.Leave(m.now())
		m.deliver()
		if got += m.try(t, 1-spender, 5, 5); got != 5 {
			t.Errorf("%d of 5 admitted", got)
		}
	}
}

// Room that is kept back meanwhile is not taken, so a check for a slot outwaits its eight trips.
func TestARollCallEndsWithoutASilentMember(t *testing.T) {
	m, joiner := joining()
	joiner.SetReady(m.now())
	m.run(time.Second)
	began := m.now()
	spec := store.LimitSpec{Name: "jobs", Rule: bucket.Rule{Algorithm: bucket.Concurrency, Amount: 1, Window: 6 * time.Second}}
	_, hold := m.begin(t, 2, spec, 1)
	if hold == nil {
		t.Fatal("the check did not wait")
	}
	for joiner.Admission.Waits().Waiting > 0 {
		joiner.Flush(m.clock.Add(int64(time.Millisecond)))
	}
	took := time.Duration(m.now() - began)
	if admitted := store.Admitted(hold.Charges); !admitted || took < autoHold/2 || took >= autoHold {
		t.Errorf("admitted %v after %v, want a grant soon after %v", admitted, took, autoHold/2)
	}
}

func TestAFaultCallsNoRoll(t *testing.T) {
	m, home := joining()
	home.SetReady(m.now())
	m.run(3 * time.Second)
	m.engines = m.engines[:2] // it crashes
	for range 2 {
		m.try(t, 0, 5, 1)
		m.try(t, 1, 5, 1)
		m.run(600 * time.Millisecond)
	}
	next := 1 - m.asker(t)
	if _, hold := m.begin(t, next, hourly(5), 1); hold != nil {
		t.Error("the next home waits for others before it grants")
	}
}
