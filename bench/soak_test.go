package bench

import (
	"flag"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/cluster"
	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

var soakTime = flag.Duration("soak", 10*time.Minute, "how long BenchmarkSoak runs: at least 2m, so that the first keys have gone by its second quarter")

// BenchmarkSoak keeps five nodes busy with keys that come, are spent on by every node, and never
// return. One check in ten goes to a key that lasts, whose count must be right at the end. From the
// second quarter of the run to the last, the heap must not grow by a tenth, nor the goroutines by
// one for each node.
func BenchmarkSoak(b *testing.B) {
	const nodes, rate, samples, window, quota = 5, 10_000, 40, 5 * time.Second, "quota"
	p := cluster.Policy(ample, window)
	p.Limits = append(p.Limits, policy.Limit{Name: quota, Rate: policy.Per(1<<40, max(time.Hour, 2**soakTime))})
	c := cluster.Start(b, nodes, node.Config{Policy: p, SnapshotInterval: window})

	var heap, goroutines []float64
	checks := 0
	for range samples {
		run := load.Open(b.Context(), rate, *soakTime/samples, workers, func(i int) (bool, error) {
			i += checks
			if i%10 == 0 {
				d, err := c.Nodes[i/10%nodes].Allow(b.Context(), quota, load.Key(0))
				return d.Allowed, err
			}
			return c.Allow(i%nodes, load.Key(i/nodes))
		})
		load.Must(b, run.AllAdmitted())
		checks += run.Total()
		heap = append(heap, load.Heap()/1e6)
		goroutines = append(goroutines, float64(runtime.NumGoroutine()))
	}
	load.Until(b, func() error { return c.Agree(quota, []string{load.Key(0)}, load.Spent(0, 10, checks)) })

	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	early := func(values []float64) float64 { return median(values[samples/4 : samples/2]) }
	late := func(values []float64) float64 { return median(values[samples*3/4:]) }
	if late(heap) > 1.1*early(heap) || late(goroutines) >= early(goroutines)+nodes {
		b.Fatalf("the process grew: heap in MB %.1f, goroutines %.0f", heap, goroutines)
	}
	load.Report(b, map[string]float64{"early-heap-MB": early(heap), "late-heap-MB": late(heap)})
}
