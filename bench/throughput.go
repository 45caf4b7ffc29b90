package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
)

// Throughput puts an open-loop load on a cluster, and then compares every node's
// count of every key with what was admitted.
type Throughput struct {
	Nodes, Keys, Rate int
	Duration          time.Duration
}

// Run gives figures for each node as the mean of all. Bytes are those of sync
// messages sent, before encryption and headers. CPU is that of the whole process,
// with the checks and the making of the load.
func (s Throughput) Run(ctx context.Context) ([]Figure, error) {
	// No count may leave its window before it has been compared.
	window := max(time.Minute, 2*s.Duration)
	c, err := StartCluster(ctx, s.Nodes, node.Config{Policy: ampleEvery(window)})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	keys := load.Keys(s.Keys)

	var run load.Run
	var ended time.Time
	began := time.Now()
	busy, err := c.cost("", func() {
		run = load.Open(ctx, s.Rate, s.Duration, workers, func(i int) (bool, error) {
			n, k := load.Spread(i, s.Nodes, s.Keys)
			return c.allow(n, keys[k])
		})
		ended = time.Now()
	})
	if err := errors.Join(err, run.AllAdmitted()); err != nil {
		return nil, err
	}
	if err := c.settle(ctx, keys, run.Total()); err != nil {
		return nil, err
	}
	lag := time.Since(ended)
	// A wrong count fails at once: waiting for it would hide lag.
	if err := c.agreeOnAll(ctx, keys, run.Total()); err != nil {
		return nil, fmt.Errorf("%.0f s into a window of %v, with no lag: %w", time.Since(began).Seconds(), window, err)
	}
	idle, err := c.cost("idle ", func() { time.Sleep(s.Duration / 6) })
	return slices.Concat(
		[]Figure{{"checks/s", float64(run.Total()) / ended.Sub(began).Seconds()}, {"s to agree", lag.Seconds()}},
		Percentiles("call", run.Call), Percentiles("due", run.Due), busy, idle,
	), err
}

// cost returns what a node sends and computes while some work goes on.
func (c *Cluster) cost(prefix string, work func()) ([]Figure, error) {
	bytes0, cpu0, err0 := c.totals()
	began := time.Now()
	work()
	nodeSeconds := time.Since(began).Seconds() * float64(len(c.Nodes))
	bytes, cpu, err := c.totals()
	return []Figure{
		{prefix + "sync KB/s a node", (bytes - bytes0) / 1000 / nodeSeconds},
		{prefix + "% of a core a node", (cpu - cpu0) * 100 / nodeSeconds},
	}, errors.Join(err0, err)
}

func (c *Cluster) totals() (bytes, cpu float64, err error) {
	for i := range c.Nodes {
		sent, err := c.metric(i, "sync_bytes_total", "sent")
		if err != nil {
			return 0, 0, err
		}
		bytes += sent
	}
	cpu, err = load.CPU()
	return bytes, cpu, err
}
