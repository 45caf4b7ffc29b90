package bench

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	soakSamples = 40
	soakWindow  = 5 * time.Second
	// In a shorter soak, the second quarter begins before the first keys have gone.
	shortestJudgedSoak = 2 * time.Minute
)

// Soak keeps a cluster busy with keys that come, are spent on by every node, and
// never return. One check in ten goes to a key that lasts for the whole run.
type Soak struct {
	Nodes, Rate int
	Duration    time.Duration
}

// Run compares the medians of the last quarter of the run with those of the second.
// From two minutes up, it fails if the heap has grown by a tenth, or the goroutines
// by one for each node. It always fails if the lasting key's count is wrong.
func (s Soak) Run(ctx context.Context) ([]Figure, error) {
	const quota = "quota"
	p := ampleEvery(soakWindow)
	p.Limits = append(p.Limits, policy.Limit{Name: quota, Rate: policy.Per(1<<40, max(time.Hour, 2*s.Duration))})
	c, err := StartCluster(ctx, s.Nodes, node.Config{Policy: p, SnapshotInterval: soakWindow})
	if err != nil {
		return nil, err
	}
	defer c.Close()

	var heap, goroutines, keys []float64
	checks := 0
	for range soakSamples {
		run := load.Open(ctx, s.Rate, s.Duration/soakSamples, workers, func(i int) (bool, error) {
			i += checks
			if i%10 == 0 {
				d, err := c.Nodes[i/10%s.Nodes].Allow(ctx, quota, load.Key(0))
				return d.Allowed, err
			}
			return c.allow(i%s.Nodes, load.Key(i/s.Nodes))
		})
		if err := run.AllAdmitted(); err != nil {
			return nil, err
		}
		checks += run.Total()
		live, err := c.metric(0, "keys", "")
		if err != nil {
			return nil, err
		}
		heap, keys = append(heap, load.Heap()/1e6), append(keys, live)
		goroutines = append(goroutines, float64(runtime.NumGoroutine()))
	}
	err = load.Until(ctx, pollEvery, patience, func() error { return c.agree(ctx, quota, load.Key(0), spent(0, 10, checks)) })
	if err != nil {
		return nil, err
	}

	early := func(samples []float64) float64 { return Median(samples[soakSamples/4 : soakSamples/2]) }
	late := func(samples []float64) float64 { return Median(samples[soakSamples*3/4:]) }
	if s.Duration >= shortestJudgedSoak && (late(heap) > 1.1*early(heap) || late(goroutines) >= early(goroutines)+float64(s.Nodes)) {
		return nil, fmt.Errorf("the process grew: heap in MB %.1f, goroutines %.0f", heap, goroutines)
	}
	return []Figure{
		{"keys made", float64(checks / s.Nodes)},
		{"early keys", early(keys)}, {"late keys", late(keys)},
		{"early heap MB", early(heap)}, {"late heap MB", late(heap)},
		{"early goroutines", early(goroutines)}, {"late goroutines", late(goroutines)},
	}, nil
}

// Median returns the middle one of some values, or the mean of the middle two.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
