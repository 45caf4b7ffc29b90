package bench

import (
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// BenchmarkMemory gives the heap that a key takes on each of twenty simulated nodes. All of
// them spend on a busy key in every slice of its minute.
func BenchmarkMemory(b *testing.B) {
	m := Memory{Nodes: 20, Keys: 100_000, BusyKeys: 4000, PerMinute: 12 * 20}
	once, err := m.Once()
	load.Must(b, err)
	loaded, rested, err := m.Growth()
	load.Must(b, err)
	load.Report(b, map[string]float64{"B/key": once, "B/busy-key": once + rested, "B/busy-key-under-load": once + loaded})
}

// BenchmarkZones gives the bytes that cross between three zones, for twenty simulated nodes at
// 50,000 checks/s over 100,000 keys.
func BenchmarkZones(b *testing.B) {
	t := Traffic{Nodes: 20, Keys: 100_000, Rate: 50_000}
	with, err := t.betweenZones(true)
	load.Must(b, err)
	without, err := t.betweenZones(false)
	load.Must(b, err)
	load.Report(b, map[string]float64{"B/check": with, "B/check-without-zone-flag": without})
}

// betweenZones returns the bytes that cross between three zones for each check, with
// or without -zone.
func (t Traffic) betweenZones(zoneFlag bool) (float64, error) {
	zones := sim.Network{Delay: 150 * time.Microsecond, Jitter: 200 * time.Microsecond, Zones: 3, ZoneDelay: 500 * time.Microsecond}
	before, after, err := t.simulate(sim.Config{Nodes: t.Nodes, Network: zones, NoZoneFlag: !zoneFlag})
	return float64(after.ZoneBytes-before.ZoneBytes) / float64(trafficSeconds*t.Rate), err
}
