package shared

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/bench"
	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

const (
	patience = 2 * time.Minute
	// A flood's limit is for an hour, so that no algorithm refills during one.
	floodLimit = 100
	floodRate  = 1000
	floodTime  = 2 * time.Second
	floodBurst = 4000
	// floodWorkers lets a flood go on while checks wait or time out.
	floodWorkers = 2000
)

// Load is the traffic that all contenders get, far below its limit. Checks go round
// the keys and the instances.
type Load struct {
	Keys int
	// Rate is that of the open loop.
	Rate     int
	Duration time.Duration
}

// warm starts a cluster that has seen every key, and has opened its connections.
func (c Contender) warm(ctx context.Context, s setup) (cluster, load.Check, error) {
	cl, err := c.start(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	keys := load.Keys(s.keys)
	check := func(i int) (bool, error) {
		instance, k := load.Spread(i, Nodes, len(keys))
		return cl.allow(ctx, instance, keys[k])
	}
	if err := errors.Join(load.Closed(ctx, len(keys), 16, check).AllAdmitted(), cl.drain(ctx)); err != nil {
		cl.close()
		return nil, nil, fmt.Errorf("warming up: %w", err)
	}
	return cl, func(i int) (bool, error) { return check(i + len(keys)) }, nil
}

func (l Load) setup() setup { return setup{limit: 1_000_000, window: time.Minute, keys: l.Keys} }

// Latency gives the percentiles of [load.Run] under an open loop.
func (c Contender) Latency(ctx context.Context, l Load) ([]bench.Figure, error) {
	cl, check, err := c.warm(ctx, l.setup())
	if err != nil {
		return nil, err
	}
	defer cl.close()
	run := load.Open(ctx, l.Rate, l.Duration, 64, check)
	return append(bench.Percentiles("call", run.Call), bench.Percentiles("due", run.Due)...), run.AllAdmitted()
}

// Rate gives the checks a second of a closed loop. A limiter that syncs in the
// background can run up a backlog, so the second figure counts the time to clear it.
func (c Contender) Rate(ctx context.Context, l Load, workers int) ([]bench.Figure, error) {
	cl, check, err := c.warm(ctx, l.setup())
	if err != nil {
		return nil, err
	}
	defer cl.close()
	loadCtx, cancel := context.WithTimeout(ctx, l.Duration/2)
	defer cancel()
	began := time.Now()
	tally := load.Closed(loadCtx, 1<<30, workers, check)
	loaded := time.Since(began)
	err = cl.drain(ctx)
	return []bench.Figure{
		{Name: RateName(l.Keys, workers), Value: float64(tally.Admitted) / loaded.Seconds()},
		{Name: RateName(l.Keys, workers) + ", until synced", Value: float64(tally.Admitted) / time.Since(began).Seconds()},
	}, errors.Join(err, tally.AllAdmitted())
}

// RateName names the first figure of [Contender.Rate].
func RateName(keys, workers int) string {
	return fmt.Sprintf("checks/s, %d keys, %d workers", keys, workers)
}

// floodSetup's keys are for warming up. They are enough for every pair of
// Gubernator's nodes to have connected.
func floodSetup(victim bool) setup {
	return setup{limit: floodLimit, window: time.Hour, keys: 4000, victim: victim}
}

// Floods gives how many checks of one key are admitted against a limit of 100.
func (c Contender) Floods(ctx context.Context) ([]bench.Figure, error) {
	cl, _, err := c.warm(ctx, floodSetup(false))
	if err != nil {
		return nil, err
	}
	defer cl.close()
	rest()
	steady := load.Open(ctx, floodRate, floodTime, floodWorkers, func(i int) (bool, error) { return cl.allow(ctx, i, "steady") })
	burst := load.AtOnce(floodBurst, func(i int) (bool, error) { return cl.allow(ctx, i, "burst") })
	return []bench.Figure{
		{Name: "admitted of 100, 4,000 at once", Value: float64(burst.Admitted)},
		{Name: "admitted of 100, 1,000/s", Value: float64(steady.Admitted)},
		{Name: "errors in those floods", Value: float64(burst.Failed + steady.Failed)},
	}, nil
}

// Kill spends half of a limit of 100, sends SIGKILL to the key's owner, to Redis, or
// to any node of ours, and at once floods the others with 2,000 checks in 2 s. Each
// check has a deadline of 1 s.
func (c Contender) Kill(ctx context.Context) ([]bench.Figure, error) {
	cl, _, err := c.warm(ctx, floodSetup(true))
	if err != nil {
		return nil, err
	}
	defer cl.close()
	victim, key, err := cl.victim(ctx)
	if err != nil {
		return nil, err
	}
	check := func(i int) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return cl.allow(ctx, i, key)
	}
	rest()
	before := load.Open(ctx, floodLimit/2, time.Second, floodWorkers, check)
	if err := errors.Join(before.AllAdmitted(), cl.drain(ctx)); err != nil {
		return nil, fmt.Errorf("before the kill: %w", err)
	}
	victim.kill()
	after := load.Open(ctx, floodRate, floodTime, floodWorkers, check)
	return []bench.Figure{
		{Name: "kill: admitted of 100", Value: float64(before.Admitted + after.Admitted)},
		{Name: "kill: errors of 2,000", Value: float64(after.Failed)},
		{Name: "kill: slowest check ms", Value: after.Call.Micros(1) / 1000},
	}, nil
}

// rest lets a new cluster measure its round trips.
func rest() { time.Sleep(2 * time.Second) }
