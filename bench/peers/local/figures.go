package local

import (
	"runtime"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// Cost is what a limiter takes with some number of keys.
type Cost struct {
	// Nanos is the wall time of a run divided by its checks, on 1 and on 2 goroutines.
	Nanos [2]float64
	// Allocs is the most heap objects a check in either run, background work included.
	Allocs float64
	// Bytes is the heap for each key that has been spent on once. It includes the
	// key's 16 bytes of text where the limiter keeps them, and all fixed costs.
	Bytes float64
}

// Measure times each run for about d, and for no less than one pass over the keys.
func (c Contender) Measure(n int, d time.Duration) (cost Cost, err error) {
	keys := load.Keys(n)
	empty := load.Heap()
	l, err := c.Filled(n)
	if err != nil {
		return Cost{}, err
	}
	defer l.Close()
	cost.Bytes = (load.Heap() - empty) / float64(n)
	pass := max(n, 100_000)
	if err := Run(l, keys, 1, pass); err != nil {
		return Cost{}, err
	}
	for i := range cost.Nanos {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		checks, began := 0, time.Now()
		for ; time.Since(began) < d; checks += pass {
			if err := Run(l, keys, i+1, pass); err != nil {
				return Cost{}, err
			}
		}
		cost.Nanos[i] = float64(time.Since(began)) / float64(checks)
		runtime.ReadMemStats(&after)
		cost.Allocs = max(cost.Allocs, float64(after.Mallocs-before.Mallocs)/float64(checks))
	}
	return cost, nil
}
