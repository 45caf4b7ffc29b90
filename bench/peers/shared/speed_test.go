package shared

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// BenchmarkSpeed sends checks round 100,000 keys and the instances, far below their limit: first
// a steady 4,000 a second, and then as many as workers can make one after another. Each limiter
// has a number of workers that suits it, so two are tried.
func BenchmarkSpeed(b *testing.B) {
	keys := load.Keys(100_000)
	c := start(b, setup{limit: 1_000_000, window: time.Minute, keys: len(keys)})
	b.Run("steady", func(b *testing.B) {
		run := c.reportRun(b, func() load.Run { return load.Open(b.Context(), 4000, 4*time.Second, 64, c.goRound(keys, 1)) })
		load.Must(b, run.AllAdmitted())
		run.Due.Report(b, "due")
	})
	// With a hundredth of the keys, a node checks each many times between two syncs.
	for _, loop := range []struct{ keys, workers int }{{len(keys), 8}, {len(keys), 128}, {len(keys) / 100, 128}} {
		b.Run(fmt.Sprintf("keys=%d/workers=%d", loop.keys, loop.workers), func(b *testing.B) {
			ctx, cancel := context.WithTimeout(b.Context(), 2*time.Second)
			defer cancel()
			began := time.Now()
			tally := load.Closed(ctx, 1<<30, loop.workers, c.goRound(keys[:loop.keys], 2))
			loaded := time.Since(began)
			load.Must(b, tally.AllAdmitted())
			c.drain() // a limiter that syncs in the background can run up a backlog
			load.Report(b, map[string]float64{
				"checks/s":              float64(tally.Admitted) / loaded.Seconds(),
				"checks/s-until-synced": float64(tally.Admitted) / time.Since(began).Seconds(),
			})
		})
	}
}
