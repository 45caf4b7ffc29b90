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

// CatchUp starts a node beside one that has many keys and takes Rate checks a second.
type CatchUp struct{ Keys, Rate int }

// Run times the new node from its start until it is ready, and the donor's checks
// over that span. It fails unless the node has every key by then, and every count
// once the load has ended.
func (s CatchUp) Run(ctx context.Context) ([]Figure, error) {
	keys := load.Keys(s.Keys)
	c, err := filledNode(ctx, keys, node.Config{ReadyTimeout: patience})
	if err != nil {
		return nil, err
	}
	defer c.Close()

	donor := &Cluster{Nodes: c.Nodes[:1]}
	loadCtx, stop := context.WithCancel(ctx)
	defer stop()
	started, ran := make(chan struct{}), make(chan load.Run)
	go func() {
		ran <- load.Open(loadCtx, s.Rate, patience, workers, func(i int) (bool, error) {
			if i == 0 {
				close(started)
			}
			return donor.allow(0, keys[i%s.Keys])
		})
	}()
	<-started
	began := time.Now()
	err = c.add(ctx)
	took := time.Since(began)
	if err == nil {
		err = c.hasKeys(1, s.Keys)
	}
	stop()
	run := <-ran
	if err := errors.Join(err, run.AllAdmitted()); err != nil {
		return nil, err
	}
	checks := s.Keys + run.Total()
	if err := c.settle(ctx, keys, checks); err != nil {
		return nil, err
	}
	figures := []Figure{{"s to catch up", took.Seconds()}}
	return slices.Concat(figures, Percentiles("call", run.Call), Percentiles("due", run.Due)), c.agreeOnAll(ctx, keys, checks)
}

// filledNode returns a cluster of one, which has spent once on each key.
func filledNode(ctx context.Context, keys []string, cfg node.Config) (*Cluster, error) {
	// Keys that clients can make up get only a part of the table.
	cfg.Policy, cfg.MaxKeys = ampleEvery(time.Hour), max(node.DefaultMaxKeys, 2*len(keys))
	c, err := StartCluster(ctx, 1, cfg)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(c.fill(ctx, keys), c.hasKeys(0, len(keys))); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) hasKeys(number, want int) error {
	got, err := c.metric(number, "keys", "")
	if err == nil && int(got) != want {
		err = fmt.Errorf("node %d has %.0f keys, want %d", number, got, want)
	}
	return err
}
