package store

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func TestNamesOfGoneReplicasAreReused(t *testing.T) {
	s := newStore(10)
	l := mustLimit(t, s, 100, time.Hour)
	now := int64(1)
	peerHas := func(count int64) {
		cell := wire.Cell{Slice: l.Slice(s.Time(1)), Replica: wire.FirstID + 1, Count: count}
		if err := s.Merge(now, []wire.Record{{Shape: &l.Shape, Cells: []wire.Cell{cell}}}, false); err != nil {
			t.Fatal(err)
		}
	}
	peerHas(7)
	for month := range 3 {
		for i := range 2 * manyNames {
			s.names.name(wire.FirstID + ID(100+month*2*manyNames+i))
		}
		for range 5 * sweepTime / TendInterval {
			now += int64(TendInterval)
			s.Tend(now)
		}
	}
	if live, places := len(s.names.byID), len(s.names.holders); live != 3 || places > int(crdt.FirstReplica)+3+2*manyNames {
		t.Errorf("%d names are live in %d places, want its own two and the peer's, and no growth", live, places)
	}
	// Had the peer's name been freed, its count would now be in two columns.
	peerHas(8)
	if used, _ := s.Usage(now, l, Key{}); used != 8 {
		t.Errorf("%d used, want 8", used)
	}
}

// BenchmarkMerge shows what merging in groups gains in a table larger than the caches.
func BenchmarkMerge(b *testing.B) {
	const keys = 1_000_000
	s := newStore(2 * keys)
	l := mustLimit(b, s, 600, time.Minute)
	cells := []wire.Cell{{Slice: l.Slice(s.Time(1)), Replica: wire.FirstID + 1, Count: 1}}
	records := make([]wire.Record, keys)
	r := rand.New(rand.NewPCG(1, 2))
	for i := range records {
		records[i] = wire.Record{Shape: &l.Shape, Cells: cells}
		binary.LittleEndian.PutUint64(records[i].Key[:], r.Uint64())
	}
	if err := s.Merge(1, records, false); err != nil {
		b.Fatal(err)
	}
	r.Shuffle(keys, func(i, j int) { records[i], records[j] = records[j], records[i] })
	for _, size := range []int{1, groupSize} {
		b.Run(fmt.Sprint("group=", size), func(b *testing.B) {
			m := merger{Store: s, now: 1, clock: s.Time(1)}
			for b.Loop() {
				cells[0].Count++
				for group := range slices.Chunk(records, size) {
					m.mergeGroup(group)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/keys, "ns/record")
		})
	}
}

// BenchmarkTakeChanges gives what a sync takes for each changed key, in a table larger than the caches.
func BenchmarkTakeChanges(b *testing.B) {
	const keys = 500_000
	s := newStore(2 * keys)
	charges := []Charge{{Limit: mustLimit(b, s, 1_000_000, time.Minute), Cost: 1}}
	r := rand.New(rand.NewPCG(1, 2))
	for b.Loop() {
		b.StopTimer()
		for _, key := range r.Perm(keys) {
			var locks Locks
			binary.LittleEndian.PutUint64(charges[0].Key[:], uint64(key)*0x9e3779b97f4a7c15)
			s.Lock(1, charges, &locks)
			s.Conclude(charges)
			s.Unlock(charges, &locks)
		}
		b.StartTimer()
		s.TakeChanges(func(*wire.Record) {})
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/keys, "ns/key")
}
