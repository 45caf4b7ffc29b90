package shared

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bench"
	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// Each contender has a number of workers that suits it, so both are tried.
const (
	FewWorkers  = 8
	ManyWorkers = 128
)

// Load is the traffic that all contenders get, far below its limit. Checks go round
// the keys and the instances.
type Load struct {
	Keys int
	// Rate and Duration are those of the open loop. A closed loop takes half as long.
	Rate     int
	Duration time.Duration
}

func (l Load) setup() setup { return setup{limit: 1_000_000, window: time.Minute, keys: l.Keys} }

// Speed gives the percentiles of [load.Run] and the bytes of an open loop, and then the
// checks a second of closed loops. They share a cluster, since warming one takes longest.
func (c Contender) Speed(ctx context.Context, l Load) ([]bench.Figure, error) {
	cl, err := c.warm(ctx, l.setup())
	if err != nil {
		return nil, err
	}
	defer cl.close()
	keys := load.Keys(l.Keys)
	run, bytes, err := onWire(ctx, cl, func() load.Run { return load.Open(ctx, l.Rate, l.Duration, 64, goRound(ctx, cl, keys, 1)) })
	if err := errors.Join(err, run.AllAdmitted()); err != nil {
		return nil, err
	}
	figures := slices.Concat(bench.Percentiles("call", run.Call), bench.Percentiles("due", run.Due), []bench.Figure{bytes})
	// With a hundredth of the keys, a node checks each many times between two syncs.
	for _, loop := range []struct{ keys, workers int }{{l.Keys, FewWorkers}, {l.Keys, ManyWorkers}, {l.Keys / 100, ManyWorkers}} {
		rates, err := closedLoop(ctx, cl, keys[:loop.keys], loop.workers, l.Duration/2)
		if err != nil {
			return nil, err
		}
		figures = append(figures, rates...)
	}
	return figures, nil
}

// closedLoop gives checks a second. A limiter that syncs in the background can run up
// a backlog, so the second figure counts the time to clear it.
func closedLoop(ctx context.Context, cl cluster, keys []string, workers int, d time.Duration) ([]bench.Figure, error) {
	loadCtx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	began := time.Now()
	tally := load.Closed(loadCtx, 1<<30, workers, goRound(ctx, cl, keys, 2))
	loaded := time.Since(began)
	err := cl.drain(ctx)
	name := RateName(len(keys), workers)
	return []bench.Figure{
		{Name: name, Value: float64(tally.Admitted) / loaded.Seconds()},
		{Name: name + ", until synced", Value: float64(tally.Admitted) / time.Since(began).Seconds()},
	}, errors.Join(err, tally.AllAdmitted())
}

// RateName names the checks a second of a closed loop.
func RateName(keys, workers int) string {
	return fmt.Sprintf("checks/s, %d keys, %d workers", keys, workers)
}
