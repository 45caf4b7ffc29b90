// Package nodetest gives a test real nodes with no socket, and a clock that the test
// moves. A node from here works wherever one from [node.Start] does.
//
// The clock stands still but for [Cluster.Advance], and for the moments that a node
// spends waiting on its peers. Messages between the nodes take no time.
package nodetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	// warmUp lets the nodes hear of each other's readiness and policies.
	warmUp = 3 * time.Second
	// joinStep is the pace at which a new node is watched as it catches up.
	joinStep = 10 * time.Millisecond
)

// Config describes a cluster. A zero field means its default.
type Config struct {
	// Policy is YAML or JSON. Give it, or a policy in Node.
	Policy string
	// Nodes is how many there are at the start: 1 by default.
	Nodes int
	// Node is the configuration of each. Its addresses and gossip key are not used, its
	// PolicyFile is read only at the start and by ReloadPolicy, and with no Logger
	// nothing is logged. Nodes that each need a Registerer or a StateDir come from Add.
	Node node.Config
	// Start is the time once the cluster has formed. The default is the first instant of
	// 2026, UTC.
	Start time.Time
	// Synctest makes the clock that of package time, for a test inside testing/synctest.
	// Then time.Sleep moves it too, and so does a Wait that nothing else can end.
	// Start is not used.
	Synctest bool
}

// Cluster is one node or several. It is safe for concurrent use.
type Cluster struct {
	clock   host.Clock
	advance func(time.Duration)
	machine *machine
	network *network

	mu    sync.Mutex
	nodes []*node.Node
}

// New is Start for a test, which it fails on an error. The cluster is closed when the
// test ends.
func New(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	c, err := Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Start returns a cluster whose nodes have all joined and are ready. Close it afterwards.
func Start(cfg Config) (*Cluster, error) {
	each, err := cfg.nodeConfig()
	if err != nil {
		return nil, err
	}
	c := newCluster(cfg)
	for range max(1, cfg.Nodes) {
		if _, err := c.Add(each); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	if cfg.Nodes > 1 {
		c.Advance(warmUp)
	}
	if !cfg.Synctest {
		c.Advance(cfg.start().Sub(c.Now()))
	}
	return c, nil
}

func (cfg Config) start() time.Time {
	if cfg.Start.IsZero() {
		return time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return cfg.Start.Round(0)
}

func (cfg Config) nodeConfig() (each node.Config, err error) {
	each = cfg.Node
	inNode := each.Policy != nil || each.PolicyFile != ""
	switch {
	case cfg.Nodes < 0:
		err = errors.New("Config.Nodes cannot be negative")
	case inNode == (cfg.Policy != ""):
		err = errors.New("give one policy: as text in Config.Policy, or in Config.Node")
	case !inNode:
		each.Policy, err = policy.Parse([]byte(cfg.Policy))
	}
	return each, err
}

func newCluster(cfg Config) *Cluster {
	// The clock begins early enough for every node to join.
	m := newMachine(cfg.start().Add(-warmUp * time.Duration(cfg.Nodes+1)))
	c := &Cluster{clock: m, advance: m.advance, machine: m, network: &network{machine: m}}
	c.network.ports.Store(new([]*port))
	m.idle = c.network.idle
	if cfg.Synctest {
		c.clock, c.advance = host.System{}, time.Sleep
	}
	return c
}

// Add starts one more node, with a configuration and a policy of its own, and moves the
// clock until it is ready. To take a node away, close it.
func (c *Cluster) Add(cfg node.Config) (*node.Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.GossipJoin = c.network.addrs()
	joining := &port{network: c.network, addr: fmt.Sprintf("node-%d", len(c.nodes)), joined: make(chan struct{})}
	ctx := host.With(context.Background(), &host.Host{Clock: c.clock, Connect: func(m host.Member) host.Network {
		joining.Member = m
		return joining
	}})
	n, err := node.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	joining.join()
	for !n.Ready() {
		c.Advance(joinStep)
	}
	c.nodes = append(c.nodes, n)
	return n, nil
}

// Node returns a node by its number, which counts from 0 in the order of starting.
func (c *Cluster) Node(number int) *node.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[number]
}

// Now returns the time on the nodes' clock.
func (c *Cluster) Now() time.Time { return c.clock.Now() }

// Advance moves the clock, and returns once the nodes have done the work that fell due.
// A second is enough for every node to learn of the others' counts and settings.
//
// It does not wait for the caller's goroutines, such as one in Wait. To see exactly
// when those end, set [Config.Synctest].
func (c *Cluster) Advance(d time.Duration) { c.advance(max(0, d)) }

// Close closes the nodes. It is safe to repeat, and no goroutine outlives it.
func (c *Cluster) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range slices.Backward(c.nodes) {
		err = errors.Join(err, n.Close())
	}
	c.machine.stop()
	return err
}
