package bench

import (
	"context"
	"errors"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
)

const stall = 2 * time.Millisecond

// Stalls times every check of a node with many keys, while it sweeps its table,
// syncs with a peer, and writes snapshots. A sweep takes 8 s.
type Stalls struct {
	Keys, Rate int
	Duration   time.Duration
}

// Run sends as many checks to a control: a node in the same process, with one key,
// no peer and no snapshots. Its stalls are those of the machine, the scheduler and
// the collector, which the other's figures include too.
func (s Stalls) Run(ctx context.Context) ([]Figure, error) {
	keys := load.Keys(s.Keys)
	c, err := filledNode(ctx, keys, node.Config{SnapshotInterval: s.Duration / 4, ReadyTimeout: patience})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	// The peer's snapshots would only take a core from the node that is measured.
	c.Config.SnapshotInterval = 0
	if err := c.add(ctx); err != nil {
		return nil, err
	}
	control, err := StartCluster(ctx, 1, node.Config{Policy: ampleEvery(time.Second)})
	if err != nil {
		return nil, err
	}
	defer control.Close()

	before, errBefore := c.metric(0, "snapshots_total", "written")
	run := load.Open(ctx, 2*s.Rate, s.Duration, workers, func(i int) (bool, error) {
		if i%2 == 1 {
			return control.allow(0, keys[0])
		}
		return c.allow(0, keys[i/2%s.Keys])
	})
	after, errAfter := c.metric(0, "snapshots_total", "written")
	if err := errors.Join(errBefore, errAfter, run.AllAdmitted()); err != nil {
		return nil, err
	}
	if after == before {
		return nil, errors.New("no snapshot was written during the load")
	}
	var times [2]load.Times
	for i, t := range run.Call {
		times[i%2] = append(times[i%2], t)
	}
	checks := s.Keys + len(times[0])
	if err := c.settle(ctx, keys, checks); err != nil {
		return nil, err
	}
	figures := append(stallsOf("", times[0]), stallsOf("control's ", times[1])...)
	return append(figures, Figure{"snapshots", after - before}), c.agreeOnAll(ctx, keys, checks)
}

func stallsOf(prefix string, times load.Times) []Figure {
	stalled := 0.0
	for _, t := range times {
		if t >= stall {
			stalled++
		}
	}
	return []Figure{
		{prefix + "p99.99 µs", times.Micros(0.9999)},
		{prefix + "slowest µs", times.Micros(1)},
		{prefix + "checks over 2 ms", stalled},
	}
}
