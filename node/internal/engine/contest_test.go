package engine

import (
	"testing"
	"time"
)

func (m *mesh) tend(e *Engine) { e.Tend(m.now(), meshEpoch+m.now()-1) }

func (m *mesh) wantNothingKept(t *testing.T) {
	t.Helper()
	m.run(3 * time.Second)
	for i, e := range m.engines {
		if contests, keys := len(e.contests.all), e.table.Len(); contests != 0 || keys != 0 {
			t.Errorf("member %d keeps %d contests and %d keys", i, contests, keys)
		}
	}
}

func TestAContestOutlivesACancelledCheckUntilTheNextFlush(t *testing.T) {
	m, strict := newMesh(2), hourly(10)
	m.run(3 * time.Second)
	e := m.engines[0]
	strict.Name, strict.Strict, m.cut = "login", true, true
	hold := e.Check(m.now(), []Charge{
		{Limit: mustLimit(t, e, hourly(10)), Key: m.keyAt(0), Cost: 1},
		{Limit: mustLimit(t, e, strict), Key: m.keyAt(1), Cost: 1},
	})
	m.clock.Add(e.newsLife() / 2)
	m.tend(e)
	if e.Flush(m.clock.Add(e.newsLife() / 2)); !e.Cancel(hold) {
		t.Fatal("the check did not wait for the silent home")
	}
	m.tend(e)
	e.Flush(m.now())
	m.cut = false
	m.wantNothingKept(t)
}

func TestAContestOutlivesItsTimerUntilTheNextFlush(t *testing.T) {
	m := newMesh(2)
	m.run(3 * time.Second)
	asker, home := m.engines[m.asker()], m.engines[1-m.asker()]
	_, hold := m.begin(t, m.asker(), hourly(10), 1)
	m.pass()
	asker.Cancel(hold)
	asker.Flush(m.now())
	m.pass()
	for range 3 {
		m.clock.Add(int64(TendInterval))
		m.tend(home)
	}
	home.Gone(m.now(), asker.cfg.ID) // which wakes every contest that has a timer
	home.Flush(m.now())
	m.wantNothingKept(t)
}

func TestAContestThatIsNeededAgainIsNotDropped(t *testing.T) {
	m, spec := newMesh(2), hourly(10)
	m.run(3 * time.Second)
	e := m.engines[m.asker()]
	m.allow(t, m.asker(), spec, 1)
	m.deliver()
	idle := e.takeIdleContests(m.clock.Add(e.newsLife()))
	_, hold := m.begin(t, m.asker(), spec, 1)
	e.dropContests(idle)
	m.deliver()
	if len(idle) != 1 || len(e.contests.all) != 1 || e.Cancel(hold) || e.Stats(m.now()).Deadlines != 0 {
		t.Errorf("%d contests were idle and %d are kept; want one, and the home's verdict", len(idle), len(e.contests.all))
	}
}

func TestAKeyInConstantUseForgetsMembersThatHaveGone(t *testing.T) {
	m, spec := newMesh(2), hourly(10)
	i := 1 - m.asker()
	home := m.engines[i]
	m.allow(t, 1-i, spec, 1)
	m.part(i, 1-i)
	home.Joined(m.now(), 99) // or there would be no one to share the key with
	m.allow(t, i, spec, 1)
	for _, c := range home.contests.all[0].home.callers {
		if c.peer.gone {
			t.Errorf("member %d is still a caller", c.peer.id)
		}
	}
}
