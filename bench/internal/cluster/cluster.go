// Package cluster starts real nodes for benchmarks, which gossip on loopback, encrypted.
// It uses only what the docs show, so that it also builds with the last release.
package cluster

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Limit is the name of the limit that benchmarks charge.
const Limit = "api"

// Policy returns a policy with that one limit.
func Policy(amount int, window time.Duration) *policy.Policy {
	return &policy.Policy{Limits: []policy.Limit{{Name: Limit, Rate: policy.Per(int64(amount), window)}}}
}

// Cluster is nodes in this process. They stop when the benchmark ends.
type Cluster struct {
	Nodes []*node.Node
	// Config is what a further node needs in order to join.
	Config node.Config

	tb      testing.TB
	metrics []*prometheus.Registry
}

// Start returns once all nodes are ready and know each other. If cfg has a SnapshotInterval,
// each node gets a state folder.
func Start(tb testing.TB, size int, cfg node.Config) *Cluster {
	cfg.GossipBind = "127.0.0.1:0"
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.GossipKeyFile = filepath.Join(tb.TempDir(), "key")
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	load.Must(tb, os.WriteFile(cfg.GossipKeyFile, base64.StdEncoding.AppendEncode(nil, key), 0o600))

	c := &Cluster{Config: cfg, tb: tb}
	tb.Cleanup(func() {
		var closing sync.WaitGroup
		for _, n := range c.Nodes {
			closing.Go(func() { n.Close() })
		}
		closing.Wait()
	})
	for range size {
		c.Add()
	}
	c.WaitMembers(size)
	return c
}

// Add starts one more node, and waits until it is ready.
func (c *Cluster) Add() {
	cfg, metrics := c.Config, prometheus.NewRegistry()
	cfg.Registerer = metrics
	if cfg.SnapshotInterval > 0 {
		cfg.StateDir = c.tb.TempDir()
	}
	n, err := node.Start(context.Background(), cfg)
	load.Must(c.tb, err)
	c.Nodes = append(c.Nodes, n)
	c.metrics = append(c.metrics, metrics)
	c.Config.GossipJoin = append(c.Config.GossipJoin, n.GossipAddr())
	load.Must(c.tb, n.WaitReady(c.tb.Context()))
}

// WaitMembers waits until every node counts that many members.
func (c *Cluster) WaitMembers(want int) {
	load.Until(c.tb, func() error {
		for i, n := range c.Nodes {
			if got := n.Members(); got != want {
				return fmt.Errorf("node %d counts %d members, want %d", i, got, want)
			}
		}
		return nil
	})
}

// WaitSynced waits until each node has sent its changes, and its peers have acknowledged them.
func (c *Cluster) WaitSynced() {
	time.Sleep(node.DefaultSyncInterval) // a change shows as lag only once it has been sent
	for i := range c.Nodes {
		load.Until(c.tb, func() error {
			if lag := c.Metric(i, "sync_lag_seconds", ""); lag > 0 {
				return fmt.Errorf("node %d has a sync lag of %.2f s", i, lag)
			}
			return nil
		})
	}
}

// Metric is [load.Metric] for one node, without the common prefix.
func (c *Cluster) Metric(number int, name, label string) float64 {
	return load.Metric(c.tb, c.metrics[number], "gossiplimit_"+name, label)
}

// Allow checks a key on one node.
func (c *Cluster) Allow(number int, key string) (bool, error) {
	d, err := c.Nodes[number].Allow(context.Background(), Limit, key)
	return d.Allowed, err
}

// Agree returns an error unless every node has every key's count, once so many checks have
// gone round the keys.
func (c *Cluster) Agree(limit string, keys []string, checks int) error {
	for k, key := range keys {
		want := load.Spent(k, len(keys), checks)
		for i, n := range c.Nodes {
			usage, err := n.Usage(context.Background(), limit, node.Subject{Key: key})
			if err != nil {
				return err
			}
			if got := usage[0].Used; got != int64(want) {
				return fmt.Errorf("node %d counts %d for %s, but %d were admitted", i, got, key, want)
			}
		}
	}
	return nil
}
