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

func TestWhatOneCounterLeavesAnotherTakes(t *testing.T) {
	var spares Spares
	var c Counter
	// AllocsPerRun does not count its first run.
	if n := testing.AllocsPerRun(5, func() {
		for r := range Replica(20) {
			cell := Cell{Slice: int64(r % 12), Replica: FirstReplica + r, Count: 1}
			spares.Grow(&c, cell)
			c.Merge(cell)
		}
		grown := cap(c.data)
		c.Expire(10)
		spares.Shrink(&c)
		if cap(c.data) >= grown {
			t.Errorf("room for %d bytes has not shrunk from %d", cap(c.data), grown)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
