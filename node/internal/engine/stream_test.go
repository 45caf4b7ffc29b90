package engine

import (
	"slices"
	"testing"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func hourlyByKey(key int) store.LimitSpec { return hourly(1000 + int64(key)) }

// spend charges 1 to each of the first keys on one member, within its share.
func (m *mesh) spend(t testing.TB, i, keys int, spec func(key int) store.LimitSpec) {
	e := m.engines[i]
	for key := range keys {
		charges := []store.Charge{{Limit: mustLimit(t, e, spec(key)), Key: numbered(key), Cost: 1}}
		if e.Admission.Check(m.now(), charges) != nil || !store.Admitted(charges) {
			t.Fatalf("key %d was not admitted at once", key)
		}
	}
}

func TestAShareIsRenewedOnlyOnceARelayedBatchHasArrived(t *testing.T) {
	// syncs returns how many it takes to confirm a spend.
	syncs := func(lost bool, zones ...string) (n int) {
		m := newZonedMesh(zones...)
		e := m.engines[0]
		m.spend(t, 0, 1, hourlyByKey)
		unconfirmed := func() int64 {
			en := e.Open(&store.Key{}, mustLimit(t, e, hourlyByKey(0)))
			defer e.Release(en)
			return e.Unconfirmed(en)
		}
		e.Sync(m.now())
		if lost {
			m.queue = slices.DeleteFunc(m.queue, func(p mail) bool { return p.kind() == wire.Relay })
		}
		for m.deliver(); unconfirmed() > 0; n++ {
			m.run(store.TendInterval)
		}
		m.wantUsage(t, hourlyByKey(0), numbered(0), 1)
		return n
	}
	direct, relayed, lost := syncs(false, "", "", ""), syncs(false, "a", "b", "b"), syncs(true, "a", "b", "b")
	if relayed != direct || lost <= direct || lost > direct+2 {
		t.Errorf("it takes %d syncs without zones, %d by a relay, and %d if the relay fails", direct, relayed, lost)
	}
}

func TestAPeersKeyTakesOnItsNewRate(t *testing.T) {
	const keys = 40
	m := newMesh(2)
	e := m.engines[1]
	m.spend(t, 0, keys, hourlyByKey)
	m.run(store.TendInterval)
	// One key's rate changes.
	m.spend(t, 0, keys, func(key int) store.LimitSpec { return hourlyByKey(key + key/(keys-1)) })
	m.run(store.TendInterval)
	last := numbered(keys - 1)
	if got := e.LastLimit(&last).Shape.Amount; got != hourlyByKey(keys).Rule.Amount {
		t.Errorf("the last key's amount is %d", got)
	}
	m.wantUsage(t, hourlyByKey(3), numbered(3), 2)
}
