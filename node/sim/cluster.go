// Package sim runs many nodes on a seeded virtual network and clock. Each node's counts,
// settings, decisions and messages are the production code's; only sockets, timers
// and the membership protocol are modelled.
//
// Work takes no virtual time. The same Config and calls give the same run.
//
// A Cluster is not safe for concurrent use.
package sim

import (
	"bytes"
	"cmp"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// warmUp lets the nodes join, catch up and measure their round trips.
const warmUp = 3 * time.Second

// Config describes a cluster. A zero field means its default.
type Config struct {
	// Nodes is how many there are at the start: 1 by default.
	Nodes int
	Seed  uint64
	// Start is the time at which New returns a warm cluster. The default is the
	// first instant of 2026, UTC.
	Start   time.Time
	Network Network
	// NoZoneFlag leaves out -zone. Otherwise each node starts with its zone in Network.
	NoZoneFlag bool

	Policy *policy.Policy
	// These are as in [node.Config].
	SyncInterval, MaxHold, StrictHold time.Duration
	MaxKeys, ClusterSize              int
	OnPartition                       policy.OnPartition

	// Logger takes the nodes' logs. If it is nil they are dropped.
	Logger *slog.Logger

	// equip, if set, adds to each node what a test's application would, such as a plan source.
	equip func(*member, *replica.Config)
}

// Cluster is a simulated cluster. Its nodes are numbered from 0.
type Cluster struct {
	cfg     Config
	policy  *compiled.Policy
	rand    *rand.Rand
	now     int64 // Unix nanoseconds
	events  queue
	tickers int // how many of the events are periodic work
	members []*member
	byID    map[uint64]*member // those that run
	ended   Stats              // of the runs that a restart has replaced
	faults
}

// New returns a cluster whose nodes have all joined and are ready.
func New(cfg Config) (*Cluster, error) {
	cfg.Nodes = cmp.Or(cfg.Nodes, 1)
	cfg.SyncInterval = cmp.Or(cfg.SyncInterval, node.DefaultSyncInterval)
	if cmp.Or(cfg.MaxHold, node.DefaultMaxHold) == node.AutoHold {
		cfg.MaxHold = node.DefaultMaxAutoHold
	}
	cfg.MaxHold = max(0, cfg.MaxHold)
	cfg.StrictHold = cmp.Or(cfg.StrictHold, node.DefaultStrictHold)
	cfg.MaxKeys = cmp.Or(cfg.MaxKeys, node.DefaultMaxKeys)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.Network.Delay = cmp.Or(cfg.Network.Delay, defaultDelay)
	if cfg.Start.IsZero() {
		cfg.Start = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	if cfg.Policy == nil || cfg.Nodes < 0 || cfg.SyncInterval < 0 {
		return nil, errors.New("a simulation needs a policy, and a positive number of nodes and sync interval")
	}
	ready, err := compiled.Compile(cfg.Policy)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		cfg: cfg, policy: ready, rand: rand.New(rand.NewPCG(cfg.Seed, 0)),
		now: cfg.Start.Add(-warmUp).UnixNano(), byID: make(map[uint64]*member),
	}
	for i := range cfg.Nodes {
		m, err := c.newMember(i, ready)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			// This only spares each node from publishing the policy to all the others. It
			// fails for a time before 1970, which no message can carry.
			_ = m.replica.Restore(m.now(), bytes.NewReader(c.Snapshot(0)))
		}
		m.setReady()
		c.members = append(c.members, m)
	}
	for _, m := range c.members {
		for _, peer := range c.members {
			if peer != m {
				m.views = append(m.views, &view{of: peer, live: true})
				m.engine.Joined(m.now(), peer.id)
			}
		}
	}
	c.Run(warmUp)
	return c, nil
}

// Now returns the true time.
func (c *Cluster) Now() time.Time { return time.Unix(0, c.now) }

// Nodes returns how many nodes there are, live or not.
func (c *Cluster) Nodes() int { return len(c.members) }

// After calls do once d has passed. Calls for one instant are made in order.
func (c *Cluster) After(d time.Duration, do func()) { c.events.push(c.now+int64(max(0, d)), do) }

// Run lets time pass.
func (c *Cluster) Run(d time.Duration) {
	end := c.now + int64(max(0, d))
	for c.events.dueBy(end) {
		at, do := c.events.pop()
		c.now = at
		do()
	}
	c.now = end
}

// Skip is Run for long quiet spells. While no node has anything to do, it leaves
// out their periodic work, so that days of sparse traffic take seconds. That work
// includes freeing expired keys and slewing clocks.
func (c *Cluster) Skip(d time.Duration) {
	end := c.now + int64(max(0, d))
	for c.now < end {
		if c.events.len() == c.tickers && !slices.ContainsFunc(c.members, (*member).busy) {
			// Whole intervals only, so that the nodes stay out of step.
			gap := (end - c.now) / int64(c.cfg.SyncInterval) * int64(c.cfg.SyncInterval)
			c.events.postpone(max(0, gap-int64(c.cfg.SyncInterval)))
			c.now += max(0, gap-int64(c.cfg.SyncInterval))
			c.Run(time.Duration(end - c.now))
			return
		}
		c.Run(min(time.Duration(end-c.now), c.cfg.SyncInterval/2))
	}
}
