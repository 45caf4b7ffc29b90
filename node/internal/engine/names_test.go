package engine

import (
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func TestNamesOfGoneReplicasAreReused(t *testing.T) {
	m := newMesh(2)
	e := m.engines[0]
	m.allow(t, 1, hourly(100), 7)
	m.run(time.Second)
	for month := range 3 {
		for i := range 2 * manyNames {
			e.names.name(wire.FirstID + ID(100+month*2*manyNames+i))
		}
		m.run(5 * sweepTime)
	}
	if live, places := len(e.names.byID), len(e.names.holders); live != 2 || places > int(crdt.FirstReplica)+2+2*manyNames {
		t.Errorf("%d names are live in %d places, want the 2 in use and no growth", live, places)
	}
	// Had the peer's name been freed, its count would now be in two columns.
	m.allow(t, 1, hourly(100), 1)
	m.run(time.Second)
	m.wantUsage(t, hourly(100), Key{}, 8)
}
