package shared

import (
	"context"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

const (
	floodLimit = 100
	// floodWorkers lets a flood go on while checks wait or time out.
	floodWorkers = 2000
)

// floodSetup's limit is for an hour, so that no algorithm refills during a flood. Its keys are
// enough for every pair of Gubernator's nodes to have connected.
func floodSetup(victim bool) setup {
	return setup{limit: floodLimit, window: time.Hour, keys: 4000, victim: victim}
}

// BenchmarkFloods gives how many checks of one key are admitted against a limit of 100.
func BenchmarkFloods(b *testing.B) {
	c, ctx := start(b, floodSetup(false)), b.Context()
	steady := load.Open(ctx, 1000, 2*time.Second, floodWorkers, func(i int) (bool, error) { return c.allow(ctx, i, "steady") })
	burst := load.AtOnce(4000, func(i int) (bool, error) { return c.allow(ctx, i, "burst") })
	load.Report(b, map[string]float64{
		"admitted-of-4000-at-once": float64(burst.Admitted),
		"admitted-at-1000/s":       float64(steady.Admitted),
		"errors":                   float64(burst.Failed + steady.Failed),
	})
}

// BenchmarkKill spends half of a limit of 100, sends SIGKILL to the key's owner, to Redis, or to
// any node of ours, and at once floods the others with 2,000 checks in 2 s. Each check has a
// deadline of 1 s.
func BenchmarkKill(b *testing.B) {
	c := start(b, floodSetup(true))
	check := func(i int) (bool, error) {
		ctx, cancel := context.WithTimeout(b.Context(), time.Second)
		defer cancel()
		return c.allow(ctx, i, c.victimsKey)
	}
	before := load.Open(b.Context(), floodLimit/2, time.Second, floodWorkers, check)
	load.Must(b, before.AllAdmitted())
	c.drain()
	c.victim.Kill()
	after := load.Open(b.Context(), 1000, 2*time.Second, floodWorkers, check)
	load.Report(b, map[string]float64{
		"admitted":   float64(before.Admitted + after.Admitted),
		"errors":     float64(after.Failed),
		"slowest-ms": after.Call.Micros(1) / 1000,
	})
}
