package node

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/internal/host"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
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
	clock
	cfg Config
	id  store.ID
	log *slog.Logger

	// The replica decides. The rest gives it time, a network and files, and makes callers wait.
	replica *replica.Replica
	engine  *engine.Engine // the replica's
	// The transport delivers before its Start returns. connected is closed then.
	transport host.Network
	connected chan struct{}

	loops             loops
	flusher, follower waker
	queues            queues
	outbox            outbox
	metrics           *metrics
	file              policyFile
	plans             *plancache.Cache  // nil without Config.Plans
	planCopy          *replica.PlanCopy // nil likewise
	snapshots         *snapshots        // nil without Config.StateDir
	keeper            *keeper           // nil without Config.State
	savers            []*saver          // of those two

	// rejectedAt is when catchUp last found the node rejected, or 0.
	rejectedAt int64

	ready   chan struct{}
	closed  atomic.Bool
	closing chan struct{} // closed when Close begins
	close   func() error
}

// Start starts a node, which can decide requests at once. It joins its peers and
// catches up in the background: see [Node.Ready]. The context bounds only Start.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	cfg = cfg.withDefaults()
	if err := errors.Join(cfg.validate(), ctx.Err()); err != nil {
		return nil, err
	}
	n := newNode(cfg)
	testHost := host.From(ctx)
	if testHost != nil {
		n.source = testHost.Clock
		n.cfg.StateDir = cmp.Or(cfg.StateDir, NoStateDir)
	}
	if err := n.open(ctx, testHost); err != nil {
		return nil, errors.Join(err, n.release())
	}
	n.run()
	if testHost == nil && n.file.regular {
		n.watchFile()
	}
	return n, nil
}

func newNode(cfg Config) *Node {
	n := &Node{
		clock:     clock{source: host.System{Punctual: true}},
		cfg:       cfg,
		id:        max(wire.FirstID, rand.Uint64()),
		log:       cmp.Or(cfg.Logger, slog.Default()),
		connected: make(chan struct{}),
		ready:     make(chan struct{}),
		closing:   make(chan struct{}),
	}
	n.loops.clock = &n.clock
	n.loops.ctx, n.loops.cancel = context.WithCancel(context.Background())
	n.metrics = newMetrics(n)
	n.close = sync.OnceValue(n.shutDown)
	return n
}

// open acquires what the node needs, and starts no goroutine of the node's own.
func (n *Node) open(ctx context.Context, testHost *host.Host) error {
	cfg := &n.cfg
	own, err := n.ownPolicy()
	if err == nil {
		err = cfg.requirePlace(own)
	}
	if err != nil {
		return err
	}
	if cfg.Plans != nil {
		opts := plancache.Options{TTL: cfg.PlanTTL, PerSecond: cfg.PlanLookups, Wait: cfg.PlanWait, Logger: n.log, BadAccount: n.reportBadAccount}
		n.plans = plancache.New(cfg.Plans, opts)
	}
	if err := n.newReplica(own); err != nil {
		return err
	}
	if n.plans != nil {
		n.planCopy = n.replica.SharePlans(n.plans)
	}
	if cfg.hasFolder() {
		dir, err := statedir.Open(cfg.StateDir)
		if err != nil {
			return err
		}
		n.snapshots = &snapshots{saver: n.newSaver(), dir: dir}
		n.snapshots.restore(cfg.StateDir)
	}
	if cfg.State != nil {
		n.keeper = &keeper{saver: n.newSaver(), state: cfg.State, cluster: cfg.ClusterName, interval: cfg.SnapshotInterval}
		n.keeper.restore(ctx)
	}
	if err := n.connect(ctx, testHost); err != nil {
		return err
	}
	close(n.connected)
	return n.metrics.register(cfg.Registerer)
}

func (n *Node) newReplica(own *compiled.Policy) (err error) {
	cfg := replica.Config{
		Engine: engine.Config{
			ID:           n.id,
			SyncInterval: n.cfg.SyncInterval,
			MaxHold:      n.cfg.longestWait(),
			StrictHold:   n.cfg.StrictHold,
			MaxKeys:      n.cfg.MaxKeys,
			ClusterSize:  n.cfg.ClusterSize,
			OwnZone:      n.cfg.Zone,
			Send:         n.send,
			Wake:         n.flusher.wake,
			Changed:      n.follower.wake,
			Zone:         time.LoadLocation,
		},
		SettingsConfig: ops.SettingsConfig{
			Check:   check.Config{OnPartition: n.cfg.OnPartition},
			Own:     own,
			OwnFile: n.cfg.PolicyFile,
			Accept:  n.cfg.AcceptPolicy,
			Logger:  n.log,
			Unsaved: n.saveSoon,
			KeepOwn: n.keepOwnVersion,
		},
		ReceiptTTL: n.cfg.ReceiptTTL,
		Freed:      n.queues.freed,
		KeepsState: n.cfg.keepsState(),
		Placeless:  !n.cfg.placeChosen(),
	}
	_, _ = cryptorand.Read(cfg.Secret[:]) // it never fails
	if n.plans != nil {
		cfg.Check.Accounts = n.plans.Lookup
		cfg.Check.Now = n.now
		_, cfg.Check.Contracts = n.cfg.Plans.(policy.ContractSource)
	}
	if n.cfg.State != nil {
		cfg.Unread = func() bool { return !n.keeper.whole.Load() }
	}
	if n.cfg.takesNotices() {
		cfg.Announce = n.outbox.add
	}
	n.started = n.source.Now()
	if n.replica, err = replica.New(cfg, n.now(), n.wall()); err != nil {
		return err
	}
	n.engine = n.replica.Engine
	return nil
}

func (n *Node) connect(ctx context.Context, testHost *host.Host) error {
	events := handler{clock: &n.clock, engine: n.engine}
	if n.cfg.Local && testHost == nil {
		n.transport = host.NoNetwork{}
		return nil
	}
	if testHost != nil {
		n.transport = testHost.Connect(host.Member{ID: n.id, Handler: events, Idle: n.replica.Idle})
		return nil
	}
	t, err := transport.Start(ctx, transport.Config{
		ID:        n.id,
		Bind:      n.cfg.GossipBind,
		Advertise: n.cfg.GossipAdvertise,
		Join:      n.cfg.GossipJoin,
		KeyFile:   n.cfg.GossipKeyFile,
		Insecure:  n.cfg.GossipInsecure,
		Cluster:   n.cfg.ClusterName,
		Policies:  n.policyVersions,
		Logger:    n.log,
		Reachable: n.cfg.reachable,
	}, events)
	if err != nil {
		return err
	}
	n.transport = t
	return nil
}

// Policy returns the policy in force.
func (n *Node) Policy() *compiled.Policy { return n.rules().Policy() }

func (n *Node) rules() *check.Rules { return n.replica.Settings.Rules() }

// Logger returns the node's logger, for adapters.
func (n *Node) Logger() *slog.Logger { return n.log }

// GossipAddr returns the address that other nodes can join, which is empty for a local node.
func (n *Node) GossipAddr() string { return n.transport.Addr() }

// Members returns how many nodes are live, this one included.
func (n *Node) Members() int { return n.engine.Members() }

// policyVersions lets the transport tell this service from another on the same network.
func (n *Node) policyVersions() []string {
	info := n.replica.Settings.Info()
	return []string{info.OwnVersion, info.Version}
}
