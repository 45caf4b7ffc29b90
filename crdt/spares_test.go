package crdt

import (
	"maps"
	"math/rand/v2"
	"testing"
)

// Counters pass memory to each other through the spares, and their twins allocate.
func TestSparesStandInForEveryAllocation(t *testing.T) {
	var (
		spares          Spares
		counters, twins [50]Counter
	)
	rng := rand.New(rand.NewPCG(1, 2))
	for step := range int64(20_000) {
		i, now := rng.IntN(len(counters)), step/150
		c, twin := &counters[i], &twins[i]
		if rng.IntN(8) == 0 {
			for _, each := range []*Counter{c, twin} {
				each.Expire(now - 12)
				each.Compact()
			}
			spares.Shrink(c)
		}
		cell := Cell{Slice: now - rng.Int64N(2), Replica: FirstReplica + Replica(rng.IntN(20)), Count: 1 + rng.Int64N(9)}
		before := cap(c.data)
		spares.Grow(c, cell)
		spares.Refill()
		room := cap(c.data)
		c.Merge(cell)
		twin.Merge(cell)
		if cap(c.data) != room || room != max(before, roomFor(len(c.data))) {
			t.Fatalf("step %d: room for %d bytes went from %d to %d, and to %d in the merge", step, len(c.data), before, room, cap(c.data))
		}
	}
	for i := range counters {
		if !maps.Equal(modelOf(&counters[i]), modelOf(&twins[i])) {
			t.Errorf("counter %d has %v, want %v", i, modelOf(&counters[i]), modelOf(&twins[i]))
		}
	}
}

func TestOnlyRefillAllocates(t *testing.T) {
	var spares Spares
	counters := make([]Counter, 1+fewestSpares)
	grow := func(counters []Counter) {
		for i := range counters {
			for r := range Replica(20) {
				cell := Cell{Slice: int64(r % 12), Replica: FirstReplica + r, Count: 1}
				spares.Grow(&counters[i], cell)
				counters[i].Merge(cell)
			}
		}
	}
	grow(counters[:1])
	spares.Refill()
	rest := counters[1:]
	// AllocsPerRun runs it twice, and counts the second.
	if n := testing.AllocsPerRun(1, func() { grow(rest[:fewestSpares/2]); rest = rest[fewestSpares/2:] }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
