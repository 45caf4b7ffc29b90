package engine

import (
	"bytes"
	"slices"
	"testing"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func (m *mesh) setZones(zones ...string) {
	for i, e := range m.engines {
		e.cfg.OwnZone = zones[i]
		e.SetReady(m.now()) // it pings
	}
	m.deliver()
}

func hourlyByKey(key int) LimitSpec { return hourly(1000 + int64(key)) }

// spend charges 1 to each of the first keys on one member, within its share.
func (m *mesh) spend(t testing.TB, i, keys int, spec func(key int) LimitSpec) {
	e := m.engines[i]
	for key := range keys {
		charges := []Charge{{Limit: mustLimit(t, e, spec(key)), Key: numbered(key), Cost: 1}}
		if e.Check(m.now(), charges) != nil || !Admitted(charges) {
			t.Fatalf("key %d was not admitted at once", key)
		}
	}
}

// take returns the messages that wait for one member, which it then never gets.
func (m *mesh) take(i int) (taken []wire.Message) {
	m.queue = slices.DeleteFunc(m.queue, func(p mail) bool {
		if p.to != m.engines[i].cfg.ID {
			return false
		}
		var msg wire.Message
		_ = new(wire.Codec).Decode(&msg, p.msg)
		taken = append(taken, msg)
		return true
	})
	return taken
}

// inReleasedForm reports whether a payload is as a writer without short forms makes it.
func inReleasedForm(payload []byte, origin ID) bool {
	records, err := new(wire.Reader).Records(payload, origin)
	var w wire.Writer
	w.Reset(origin)
	for i := range records {
		w.Add(&records[i], wire.MaxMessage)
	}
	return err == nil && bytes.Equal(w.Bytes(), payload)
}

func TestAReleasedPeerIsSentEveryBatchInItsOwnForm(t *testing.T) {
	m := newMesh(4)
	m.setZones("a", "b", "b", "")
	e := m.engines[0]
	e.peers.byID[m.engines[3].cfg.ID].vitals.Protocol = 0
	m.spend(t, 0, 200, hourlyByKey)
	e.Sync(m.now())
	var batches int64
	for _, msg := range m.take(3) {
		if msg.Kind > wire.Release || !inReleasedForm(msg.Payload, e.cfg.ID) {
			t.Errorf("it was sent %+v", msg)
		}
		batches += min(1, msg.Seq)
	}
	if batches < 2 || batches != e.stream.own.have {
		t.Errorf("it was sent %d batches of %d", batches, e.stream.own.have)
	}
}

func TestAReleasedPeerCanMendAGapOfShortBatches(t *testing.T) {
	for keys, wantTransfers := range map[int]uint64{5: 0, 200: 1} {
		m := newMesh(2)
		e, released := m.engines[0], m.engines[1]
		m.spend(t, 0, keys, hourlyByKey)
		e.Sync(m.now())
		if inReleasedForm(m.take(1)[0].Payload, e.cfg.ID) {
			t.Fatal("the batch has no short forms")
		}
		e.peers.list[0].vitals.Protocol = 0
		m.record = func(data []byte) {
			var msg wire.Message
			if new(wire.Codec).Decode(&msg, data) != nil || !inReleasedForm(msg.Payload, e.cfg.ID) {
				t.Errorf("%d keys: it was sent %+v", keys, msg)
			}
		}
		for range 3 { // without Tend, whose pings would tell the true protocol
			m.deliver()
			e.Sync(m.now())
			released.Sync(m.now())
		}
		m.deliver()
		for key := range keys {
			m.wantUsage(t, hourlyByKey(key), numbered(key), 1)
		}
		if got := released.stats.transfers.Load(); got != wantTransfers {
			t.Errorf("%d keys: %d transfers, want %d", keys, got, wantTransfers)
		}
	}
}

func TestAShareIsRenewedOnlyOnceARelayedBatchHasArrived(t *testing.T) {
	// syncs returns how many it takes to confirm a spend.
	syncs := func(lost bool, zones ...string) (n int) {
		m := newMesh(3)
		m.setZones(zones...)
		e := m.engines[0]
		m.spend(t, 0, 1, hourlyByKey)
		epoch := e.epoch.Load()
		e.Sync(m.now())
		if lost {
			m.queue = slices.DeleteFunc(m.queue, func(p mail) bool { return p.kind() == wire.Relay })
		}
		for m.deliver(); e.confirmed.Load() < epoch; n++ {
			m.run(TendInterval)
		}
		m.wantUsage(t, hourlyByKey(0), numbered(0), 1)
		return n
	}
	direct, relayed, lost := syncs(false, "", "", ""), syncs(false, "a", "b", "b"), syncs(true, "a", "b", "b")
	if relayed != direct || lost <= direct || lost > direct+2 {
		t.Errorf("it takes %d syncs without zones, %d by a relay, and %d if the relay fails", direct, relayed, lost)
	}
}

func TestKeysWithRatesOfTheirOwnNeedNoCache(t *testing.T) {
	const keys = 40
	m := newMesh(2)
	e := m.engines[1]
	m.spend(t, 0, keys, hourlyByKey)
	m.run(TendInterval)
	clear(e.limits.byShape)
	// One key's rate changes, and only that has to be looked up.
	m.spend(t, 0, keys, func(key int) LimitSpec { return hourlyByKey(key + key/(keys-1)) })
	m.run(TendInterval)
	last := numbered(keys - 1)
	if got := e.LastLimit(&last).Shape.Amount; len(e.limits.byShape) != 1 || got != hourlyByKey(keys).Rule.Amount {
		t.Errorf("%d limits were made, and the last key's amount is %d", len(e.limits.byShape), got)
	}
	m.wantUsage(t, hourlyByKey(3), numbered(3), 2)
}
