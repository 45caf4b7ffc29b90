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

// warm starts a cluster that has seen every key, and has opened its connections.
func (c Contender) warm(ctx context.Context, s setup) (cluster, error) {
	cl, err := c.start(ctx, s)
	if err != nil {
		return nil, err
	}
	tally := load.Closed(ctx, s.keys, 64, goRound(ctx, cl, load.Keys(s.keys), 0))
	if err := errors.Join(tally.AllAdmitted(), cl.drain(ctx)); err != nil {
		cl.close()
		return nil, fmt.Errorf("warming up: %w", err)
	}
	return cl, nil
}

// goRound returns checks that go round the keys and the instances, after so many passes.
func goRound(ctx context.Context, cl cluster, keys []string, passes int) load.Check {
	return func(i int) (bool, error) {
		instance, k := load.Spread(i+passes*len(keys), Nodes, len(keys))
		return cl.allow(ctx, instance, keys[k])
	}
}

// onWire gives the bytes on loopback for each check of a run, until the cluster has
// drained. Whatever else the machine sends there is counted too.
func onWire(ctx context.Context, cl cluster, work func() load.Run) (load.Run, bench.Figure, error) {
	before, errBefore := load.LoopbackBytes()
	run := work()
	errDrain := cl.drain(ctx)
	after, errAfter := load.LoopbackBytes()
	bytes := bench.Figure{Name: "B a check on the wire", Value: (after - before) / float64(run.Total())}
	return run, bytes, errors.Join(errBefore, errDrain, errAfter)
}

// floodSetup's keys are for warming up. They are enough for every pair of
// Gubernator's nodes to have connected.
func floodSetup(victim bool) setup {
	return setup{limit: floodLimit, window: time.Hour, keys: 4000, victim: victim}
}

// Floods gives how many checks of one key are admitted against a limit of 100.
func (c Contender) Floods(ctx context.Context) ([]bench.Figure, error) {
	cl, err := c.warm(ctx, floodSetup(false))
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
	cl, err := c.warm(ctx, floodSetup(true))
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
