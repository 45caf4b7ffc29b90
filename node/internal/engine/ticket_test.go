package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// inKeyOrder returns the members of a mesh of three, as key 0 ranks them.
func (m *mesh) inKeyOrder() (first, second, third int) {
	e := m.engines[0]
	home := e.first(&Key{}, func(*peer) bool { return false })
	deputy := e.first(&Key{}, func(p *peer) bool { return p == home })
	first, second = int(home.id-wire.FirstID), int(deputy.id-wire.FirstID)
	return first, second, 3 - first - second
}

// askAndDelayRuling begins a check, and keeps back the ruling that follows its home's recall.
func (m *mesh) askAndDelayRuling(t *testing.T, asker int, spec LimitSpec) (*Hold, []mail) {
	_, hold := m.begin(t, asker, spec, 1)
	for range 3 {
		m.pass()
	}
	return hold, m.holdBack()
}

// moveKey has the asker learn of the key's new home, and take its ticket there.
func (m *mesh) moveKey(asker, newHome int) {
	m.meet(asker, newHome)
	m.pass()
	m.pass()
	m.engines[asker].Flush(m.now())
}

func TestATicketWhoseKeyMovesTakesTheOldHomesAnswer(t *testing.T) {
	m, spec := newMesh(3), hourly(10)
	m.run(3 * time.Second)
	newHome, oldHome, asker := m.inKeyOrder()
	if !m.allow(t, oldHome, spec, 10) { // and the asker does not hear of it
		t.Fatal("the limit was not there to be used up")
	}
	m.part(asker, newHome)
	hold, refusal := m.askAndDelayRuling(t, asker, spec)
	m.clock.Store(hold.Deadline - 1)
	m.moveKey(asker, newHome)
	m.queue = refusal // the new home is not reached in time
	m.pass()
	m.engines[asker].Flush(m.clock.Add(1))
	if m.engines[asker].Waiting() > 0 || Admitted(hold.Charges) {
		t.Error("the check was not refused")
	}
}

// The new home has yet to learn the old one's protocol, and so sends it an Ask.
func TestATicketWhoseKeyMovesIsNotRefusedForItsOwnReservation(t *testing.T) {
	m := newMesh(3)
	newHome, oldHome, asker := m.inKeyOrder()
	m.part(newHome, oldHome)
	m.part(oldHome, newHome)
	m.part(asker, newHome)
	m.run(time.Second) // the new home has only lately become ready, and so will recall the key
	hold, grant := m.askAndDelayRuling(t, asker, hourly(1))
	m.meet(oldHome, newHome)
	m.moveKey(asker, newHome)
	ticket := m.holdBack()
	m.meet(newHome, oldHome)
	m.queue = slices.Concat(ticket, grant, m.queue)
	m.await(asker)
	if !Admitted(hold.Charges) {
		t.Errorf("the key's only request was refused: %+v", hold.Charges[0].Verdict)
	}
}

func TestALeavingHomeIsNotAskedAboutSlotsThatItNoLongerHearsOf(t *testing.T) {
	for _, strict := range []bool{false, true} {
		m := newMesh(3)
		m.run(3 * time.Second)
		leaver, holder, asker := m.inKeyOrder()
		spec := LimitSpec{Name: "slots", Rule: bucket.Rule{Algorithm: bucket.Concurrency, Amount: 1, Window: time.Hour}, Strict: strict}
		_, hold := m.begin(t, holder, spec, 1)
		m.deliver()
		slot := hold.Charges[0].Receipt()

		// Only the holder lets the leaver go: the asker misses all but the Leave itself.
		m.engines[leaver].Leave(m.clock.Add(int64(100 * time.Millisecond)))
		m.queue = slices.DeleteFunc(m.queue, func(p mail) bool { return p.to == m.engines[asker].cfg.ID && p.kind() != wire.Leave })
		m.deliver()
		m.engines[holder].Settle(m.now(), &slot, 0)
		if !m.allow(t, asker, spec, 1) {
			t.Errorf("strict %v: refused a slot that had been freed", strict)
		}
	}
}

func TestAStrictCheckIsNotLimitedByAGrantThatMayBeLost(t *testing.T) {
	m, spec := newMesh(3), hourly(1)
	spec.Strict = true
	m.run(3 * time.Second)
	home, _, asker := m.inKeyOrder()
	m.begin(t, asker, spec, 1)
	m.cut = true // the ticket is on its way, and its grant is lost
	m.deliver()
	_, hold := m.begin(t, home, spec, 1)
	for m.engines[home].Waiting() > 0 {
		m.run(10 * time.Millisecond)
	}
	if c := hold.Charges[0]; !c.Unconfirmed {
		t.Errorf("got %+v, want it unconfirmed", c.Verdict)
	}
}
