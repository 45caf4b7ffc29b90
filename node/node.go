package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/internal/statedir"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/transport"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Node is one instance's limiter. It is safe for concurrent use.
type Node struct {
	cfg     Config
	id      engine.ID
	log     *slog.Logger
	started time.Time
	engine  *engine.Engine
	decider atomic.Pointer[decide.Decider]
	calls   sync.Pool
	metrics *metrics
	queues  queues
	hotKeys hotKeys

	settings settings
	file     policyFile

	// The transport delivers before its Start returns. connected is closed then.
	transport *transport.Transport
	connected chan struct{}
	plans     *plancache.Cache // nil without Config.Plans
	stateDir  *statedir.Dir    // nil without Config.StateDir

	wake, changed signal
	ready         chan struct{}
	closed        atomic.Bool
	closing       chan struct{} // closed when Close begins
	stopping      chan struct{} // closed when the node has handed over
	goroutines    sync.WaitGroup
	close         func() error
}

// signal wakes one goroutine, and never blocks.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Start starts a node, which can decide requests at once. It joins its peers and
// catches up in the background: see [Node.Ready]. The context bounds only Start.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	cfg = cfg.withDefaults()
	if err := errors.Join(cfg.validate(), ctx.Err()); err != nil {
		return nil, err
	}
	n := newNode(cfg)
	if err := n.open(ctx); err != nil {
		return nil, errors.Join(err, n.release())
	}
	if len(cfg.GossipJoin) == 0 {
		n.setReady()
	} else {
		n.goroutines.Go(n.catchUp)
	}
	n.goroutines.Go(n.pump)
	n.every(cfg.SyncInterval, func() { n.engine.Sync(n.now()) })
	n.every(engine.TendInterval, func() { n.engine.Tend(n.now(), time.Now().UnixNano()) })
	n.every(watchEvery, (&watcher{node: n}).look)
	n.goroutines.Go(n.followCluster)
	if n.file.watched {
		n.goroutines.Go(n.watchFile)
	}
	if n.stateDir != nil {
		n.every(cfg.SnapshotInterval, n.snapshotter())
		n.goroutines.Go(func() { n.saveChanges(n.snapshotter()) })
	}
	return n, nil
}

func newNode(cfg Config) *Node {
	n := &Node{
		cfg: cfg, id: max(wire.FirstID, rand.Uint64()), log: cfg.Logger, started: time.Now(),
		wake: make(signal, 1), changed: make(signal, 1), connected: make(chan struct{}),
		ready: make(chan struct{}), closing: make(chan struct{}), stopping: make(chan struct{}),
	}
	n.settings.unsaved = make(signal, 1)
	if n.log == nil {
		n.log = slog.Default()
	}
	n.close, n.metrics = sync.OnceValue(n.shutDown), newMetrics(n)
	n.engine = engine.New(engine.Config{
		ID: n.id, SyncInterval: cfg.SyncInterval, MaxHold: max(0, cfg.MaxHold), StrictHold: cfg.StrictHold,
		MaxKeys: cfg.MaxKeys, ClusterSize: cfg.ClusterSize,
		Send: n.send, Wake: n.wake.raise, Changed: n.changed.raise, Zone: time.LoadLocation,
	}, n.now(), time.Now().UnixNano())
	return n
}

// open acquires what the node needs, and starts no goroutine of the node's own.
func (n *Node) open(ctx context.Context) error {
	cfg := &n.cfg
	if cfg.Plans != nil {
		n.plans = plancache.New(cfg.Plans, plancache.Options{TTL: cfg.PlanTTL, PerSecond: cfg.PlanLookups, Logger: n.log})
	}
	if err := n.loadPolicy(); err != nil {
		return err
	}
	if err := n.restore(); err != nil {
		return err
	}
	n.recallOwn()
	n.follow(false)
	var err error
	n.transport, err = transport.Start(ctx, transport.Config{
		ID: n.id, Bind: cfg.GossipBind, Advertise: cfg.GossipAdvertise, Join: cfg.GossipJoin,
		KeyFile: cfg.GossipKeyFile, Insecure: cfg.GossipInsecure, Cluster: cfg.ClusterName,
		Logger: n.log, Reachable: cfg.reachable,
	}, handler{n})
	if err != nil {
		return err
	}
	close(n.connected)
	if cfg.Registerer != nil {
		if err := cfg.Registerer.Register(n.metrics); err != nil {
			return fmt.Errorf("registering metrics (give each node its own Registerer, or wrap it with a label): %w", err)
		}
		n.metrics.registered = true
	}
	return nil
}

// now is the node's monotonic clock, which the engine needs to be positive.
func (n *Node) now() int64 { return int64(time.Since(n.started)) + 1 }

func (n *Node) since(t int64) time.Duration { return time.Duration(n.now() - t) }

// Policy returns the policy in force.
func (n *Node) Policy() *policy.Compiled { return n.decider.Load().Policy() }

// Logger returns the node's logger, for adapters.
func (n *Node) Logger() *slog.Logger { return n.log }

// GossipAddr returns the address that other nodes can join.
func (n *Node) GossipAddr() string { return n.transport.Addr() }

// Members returns how many nodes are live, this one included.
func (n *Node) Members() int { return n.engine.Members() }

// Close hands unsent counts to the peers and leaves the cluster, within
// LeaveTimeout, and then writes a last snapshot. Checks that begin afterwards fail
// with [ErrClosed]. It is safe to repeat, and no goroutine outlives it.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.closed.Store(true)
	close(n.closing)
	ctx, cancel := context.WithTimeout(context.Background(), n.cfg.LeaveTimeout)
	defer cancel()
	n.handOver(ctx)
	close(n.stopping)
	err := n.transport.Close(ctx)
	n.goroutines.Wait()
	if n.stateDir != nil {
		err = errors.Join(err, n.snapshot())
	}
	return errors.Join(err, n.release())
}

// release frees what open has acquired.
func (n *Node) release() (err error) {
	if n.metrics.registered {
		n.cfg.Registerer.Unregister(n.metrics)
	}
	if n.transport != nil {
		err = n.transport.Close(context.Background())
	}
	if n.plans != nil {
		n.plans.Close()
	}
	if n.stateDir != nil {
		err = errors.Join(err, n.stateDir.Close())
	}
	return err
}
