package bench

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// api is the limit that the scenarios charge, and ample a rate that they never reach.
	api   = "api"
	ample = 1_000_000
	// workers is how many checks of an open loop may run at once.
	workers = 64
	// patience is how long a scenario waits for something that should take a second.
	patience  = time.Minute
	pollEvery = 20 * time.Millisecond
)

func ampleEvery(window time.Duration) *policy.Policy {
	return &policy.Policy{Limits: []policy.Limit{{Name: api, Rate: policy.Per(ample, window)}}}
}

// Cluster is real nodes in this process, which gossip on loopback, encrypted.
type Cluster struct {
	Nodes []*node.Node
	// Config is what a further node needs in order to join.
	Config node.Config

	metrics []*prometheus.Registry
	dir     string
}

// StartCluster returns once all nodes are ready and know each other. If cfg has a
// SnapshotInterval, each node gets a state folder.
func StartCluster(ctx context.Context, size int, cfg node.Config) (_ *Cluster, err error) {
	c := &Cluster{Config: cfg}
	if c.dir, err = os.MkdirTemp("", "gossiplimit-bench"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	c.Config.GossipBind, c.Config.GossipKeyFile = "127.0.0.1:0", filepath.Join(c.dir, "key")
	c.Config.Logger = slog.New(slog.DiscardHandler)
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	if err := os.WriteFile(c.Config.GossipKeyFile, base64.StdEncoding.AppendEncode(nil, key), 0o600); err != nil {
		return nil, err
	}
	for range size {
		if err := c.add(ctx); err != nil {
			return nil, err
		}
	}
	return c, c.WaitMembers(ctx, size)
}

// add starts one more node, and waits until it is ready.
func (c *Cluster) add(ctx context.Context) error {
	cfg, metrics := c.Config, prometheus.NewRegistry()
	cfg.Registerer = metrics
	if cfg.SnapshotInterval > 0 {
		cfg.StateDir = filepath.Join(c.dir, strconv.Itoa(len(c.Nodes)))
	}
	n, err := node.Start(ctx, cfg)
	if err != nil {
		return err
	}
	c.Nodes, c.metrics = append(c.Nodes, n), append(c.metrics, metrics)
	c.Config.GossipJoin = append(c.Config.GossipJoin, n.GossipAddr())
	return n.WaitReady(ctx)
}

// WaitMembers waits until every node counts that many members.
func (c *Cluster) WaitMembers(ctx context.Context, want int) error {
	return load.Until(ctx, pollEvery, patience, func() error {
		for i, n := range c.Nodes {
			if got := n.Members(); got != want {
				return fmt.Errorf("node %d counts %d members, want %d", i, got, want)
			}
		}
		return nil
	})
}

// Close stops the nodes and removes their files.
func (c *Cluster) Close() {
	var wg sync.WaitGroup
	for _, n := range c.Nodes {
		wg.Go(func() { n.Close() })
	}
	wg.Wait()
	os.RemoveAll(c.dir)
}

// Synced returns an error while some node has sent a change that a peer has not
// acked. It knows nothing of changes that wait for the next sync.
func (c *Cluster) Synced() error {
	for i := range c.Nodes {
		lag, err := c.metric(i, "sync_lag_seconds", "")
		if err != nil {
			return err
		}
		if lag > 0 {
			return fmt.Errorf("node %d has a sync lag of %.2f s", i, lag)
		}
	}
	return nil
}

func (c *Cluster) metric(number int, name, label string) (float64, error) {
	return load.Metric(c.metrics[number], "gossiplimit_"+name, label)
}

func (c *Cluster) allow(number int, key string) (bool, error) {
	d, err := c.Nodes[number].Allow(context.Background(), api, key)
	return d.Allowed, err
}

// fill spends once on each key, on the first node.
func (c *Cluster) fill(ctx context.Context, keys []string) error {
	tally := load.Closed(ctx, len(keys), 1, func(i int) (bool, error) { return c.allow(0, keys[i]) })
	return errors.Join(ctx.Err(), tally.AllAdmitted())
}

// agree returns an error unless every node has that count for the key.
func (c *Cluster) agree(ctx context.Context, limit, key string, want int) error {
	for i, n := range c.Nodes {
		usage, err := n.Usage(ctx, limit, node.Subject{Key: key})
		if err != nil {
			return err
		}
		if got := usage[0].Used; got != int64(want) {
			return fmt.Errorf("node %d counts %d for %s, but %d were admitted", i, got, key, want)
		}
	}
	return nil
}

// agreeOnAll is agree for every key, once so many checks have gone round the keys.
func (c *Cluster) agreeOnAll(ctx context.Context, keys []string, checks int) error {
	for k, key := range keys {
		if err := c.agree(ctx, api, key, spent(k, len(keys), checks)); err != nil {
			return err
		}
	}
	return nil
}

// spent returns how many of the checks that go round the keys fall on one of them.
func spent(key, keys, checks int) int { return (checks + keys - 1 - key) / keys }

// settle waits until the nodes have acked each other's changes, and agree on the
// last checks, which the lag cannot show until they have been sent. It reads too few
// counts for that to take time.
func (c *Cluster) settle(ctx context.Context, keys []string, checks int) error {
	return load.Until(ctx, pollEvery, patience, func() error {
		for i := checks - 1; i >= max(0, checks-3*len(c.Nodes)); i-- {
			k := i % len(keys)
			if err := c.agree(ctx, api, keys[k], spent(k, len(keys), checks)); err != nil {
				return err
			}
		}
		return c.Synced()
	})
}
