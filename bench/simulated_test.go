package bench

import (
	"testing"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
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
	with, err := t.BetweenZones(true)
	load.Must(b, err)
	without, err := t.BetweenZones(false)
	load.Must(b, err)
	load.Report(b, map[string]float64{"B/check": with, "B/check-without-zone-flag": without})
}
