package node

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/internal/replica"
	"github.com/gossiplimit/gossiplimit/node/internal/statedir"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/transport"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Node is one instance's limiter. It is safe for concurrent use.
type Node struct {
	cfg     Config
	id      store.ID
	log     *slog.Logger
	clock   host.Clock
	started time.Time
	replica *replica.Replica
	engine  *engine.Engine // the replica's
	metrics *metrics
	queues  queues
	outbox  outbox
	file    policyFile

	// The transport delivers before its Start returns. connected is closed then.
	transport host.Network
	connected chan struct{}
	plans     *accounts     // nil without Config.Plans
	stateDir  *statedir.Dir // nil without Config.StateDir

	loops                    []host.Loop
	flusher, follower, saver waker
	unsaved                  atomic.Bool // the settings have changed since the last snapshot
	fileWatcher              sync.WaitGroup

	ready    chan struct{}
	closed   atomic.Bool
	closing  chan struct{} // closed when Close begins
	stopping chan struct{} // closed when the node has handed over
	close    func() error
}

// Start starts a node, which can decide requests at once. It joins its peers and
// catches up in the background: see [Node.Ready]. The context bounds only Start.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	cfg = cfg.withDefaults()
	if err := errors.Join(cfg.validate(), ctx.Err()); err != nil {
		return nil, err
	}
	n, testHost := newNode(cfg), host.From(ctx)
	if testHost != nil {
		n.clock = testHost.Clock
	}
	if err := n.open(ctx, testHost); err != nil {
		return nil, errors.Join(err, n.release())
	}
	n.run()
	if n.file.regular && testHost == nil {
		n.fileWatcher.Go(n.watchFile)
	}
	return n, nil
}

func newNode(cfg Config) *Node {
	n := &Node{
		cfg: cfg, id: max(wire.FirstID, rand.Uint64()), log: cmp.Or(cfg.Logger, slog.Default()), clock: host.System{Punctual: true},
		connected: make(chan struct{}), ready: make(chan struct{}), closing: make(chan struct{}), stopping: make(chan struct{}),
	}
	n.close, n.metrics = sync.OnceValue(n.shutDown), newMetrics(n)
	return n
}

func (n *Node) newReplica() error {
	own, err := n.ownPolicy()
	if err != nil {
		return err
	}
	cfg := replica.Config{
		Engine: engine.Config{
			ID: n.id, SyncInterval: n.cfg.SyncInterval, MaxHold: n.cfg.longestWait(), StrictHold: n.cfg.StrictHold,
			MaxKeys: n.cfg.MaxKeys, ClusterSize: n.cfg.ClusterSize, OwnZone: n.cfg.Zone,
			Send: n.send, Wake: n.flusher.wake, Changed: n.follower.wake, Zone: time.LoadLocation,
		},
		Policy: own, PolicyFile: n.cfg.PolicyFile, AcceptPolicy: n.cfg.AcceptPolicy, OnPartition: n.cfg.OnPartition,
		Logger: n.log, Unsaved: n.saveSoon, KeepOwn: n.keepOwnVersion,
	}
	if n.plans != nil {
		cfg.Accounts, cfg.Now = n.plans.find, n.now
		_, cfg.Contracts = n.cfg.Plans.(policy.ContractSource)
	}
	cfg.ReceiptTTL, cfg.Freed = n.cfg.ReceiptTTL, n.queues.freed
	_, _ = cryptorand.Read(cfg.Secret[:]) // it never fails
	if n.cfg.OnNotice != nil {
		cfg.Announce = n.outbox.add
	}
	n.started = n.clock.Now()
	n.replica, err = replica.New(cfg, n.now(), n.clock.Now().UnixNano())
	if err == nil {
		n.engine = n.replica.Engine
	}
	return err
}

// open acquires what the node needs, and starts no goroutine of the node's own.
func (n *Node) open(ctx context.Context, testHost *host.Host) error {
	cfg := &n.cfg
	if cfg.Plans != nil {
		n.plans = newAccounts(cfg.Plans, plancache.Options{TTL: cfg.PlanTTL, PerSecond: cfg.PlanLookups, Wait: cfg.PlanWait, Logger: n.log})
	}
	if err := n.newReplica(); err != nil {
		return err
	}
	if n.plans != nil {
		n.plans.fromPeers = n.replica.SharePlans(n.plans)
	}
	if err := n.restore(); err != nil {
		return err
	}
	if err := n.connect(ctx, testHost); err != nil {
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

func (n *Node) connect(ctx context.Context, testHost *host.Host) error {
	if testHost != nil {
		n.transport = testHost.Connect(host.Member{ID: n.id, Handler: handler{n}, Idle: n.replica.Idle})
		return nil
	}
	cfg := &n.cfg
	t, err := transport.Start(ctx, transport.Config{
		ID: n.id, Bind: cfg.GossipBind, Advertise: cfg.GossipAdvertise, Join: cfg.GossipJoin,
		KeyFile: cfg.GossipKeyFile, Insecure: cfg.GossipInsecure, Cluster: cfg.ClusterName,
		Limits: n.limitNames, Logger: n.log, Reachable: cfg.reachable,
	}, handler{n})
	if err == nil {
		n.transport = t
	}
	return err
}

// now is the node's monotonic clock, which the engine needs to be positive.
func (n *Node) now() int64 {
	if _, system := n.clock.(host.System); system {
		return int64(time.Since(n.started)) + 1 // it reads one clock, where Now reads two
	}
	return int64(n.clock.Now().Sub(n.started)) + 1
}

// timeAt returns when now will be t.
func (n *Node) timeAt(t int64) time.Time { return n.started.Add(time.Duration(t - 1)) }

func (n *Node) since(t int64) time.Duration { return time.Duration(n.now() - t) }

// Policy returns the policy in force.
func (n *Node) Policy() *compiled.Policy { return n.rules().Policy() }

func (n *Node) rules() *check.Rules { return n.replica.Settings.Rules() }

// Logger returns the node's logger, for adapters.
func (n *Node) Logger() *slog.Logger { return n.log }

// GossipAddr returns the address that other nodes can join.
func (n *Node) GossipAddr() string { return n.transport.Addr() }

// Members returns how many nodes are live, this one included.
func (n *Node) Members() int { return n.engine.Members() }

// Close hands unsent counts to the peers and leaves the cluster, within
// LeaveTimeout, and then writes a last snapshot. Checks that begin afterwards fail
// with [ErrClosed]. It is safe to repeat. No goroutine outlives it, but for
// memberlist's probe of a silent peer, which ends within eight seconds.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.closed.Store(true)
	close(n.closing)
	ctx, cancel := context.WithTimeout(context.Background(), n.cfg.LeaveTimeout)
	defer cancel()
	n.handOver()
	close(n.stopping)
	err := n.transport.Close(ctx)
	for _, l := range n.loops {
		l.Stop()
	}
	n.fileWatcher.Wait()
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

// limitNames lets the transport tell this service from another on the same network.
func (n *Node) limitNames() []string {
	p := n.Policy()
	names := make([]string, p.NumLimits())
	for i := range names {
		names[i] = p.Limit(i).Name()
	}
	return names
}
