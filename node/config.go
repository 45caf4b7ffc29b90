package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// NoHold is the [Config.MaxHold] at which no check waits for peers. The bound on
// overshoot then does not hold.
const NoHold time.Duration = -1

// AutoHold is the [Config.MaxHold] at which a check waits for its home's answer, up to
// [Config.MaxAutoHold]. A client well within its limit still waits for at most 1.8 ms.
const AutoHold time.Duration = -2

// The defaults of [Config].
const (
	DefaultSyncInterval = 200 * time.Millisecond
	DefaultMaxHold      = AutoHold
	DefaultMaxAutoHold  = 250 * time.Millisecond
	DefaultStrictHold   = 250 * time.Millisecond
	DefaultReceiptTTL   = 5 * time.Minute
	DefaultMaxKeys      = 1_000_000

	defaultGossipBind       = "127.0.0.1:7946"
	defaultClusterName      = "gossiplimit"
	defaultReadyTimeout     = 30 * time.Second
	defaultLeaveTimeout     = 5 * time.Second
	defaultSnapshotInterval = 30 * time.Second

	minSyncInterval = 10 * time.Millisecond
	longestHold     = 10 * time.Second
	longestReceipt  = 24 * time.Hour
	mostKeys        = 1 << 30
)

// Config describes a node. A zero field means its default. All members of a
// cluster should have the same intervals and holds.
type Config struct {
	// Local makes the node the only one: it opens no socket, and needs no file. With no
	// policy, requests give their own limits. For a cluster, set GossipJoin in its place.
	Local bool

	// PolicyFile is watched for changes. Give it or Policy, not both. A cluster has
	// one policy, that of the latest change on any member: see [Node.PolicyInfo].
	// For limits that only requests give, a Policy with CallSiteLimits is enough.
	PolicyFile string
	Policy     *policy.Policy
	// AcceptPolicy, if set, may refuse a policy before it takes effect on this node,
	// wherever it comes from. Of the node's methods it may call only Policy and
	// PolicyInfo.
	AcceptPolicy func(*compiled.Policy) error

	// Plans finds the accounts of tokens that the policy does not list. Answers are
	// refreshed after PlanTTL, by default a minute. PlanLookups caps how many a
	// second are made for new tokens, for returning ones and for refreshes, each.
	Plans       policy.Source
	PlanTTL     time.Duration
	PlanLookups int
	// PlanWait is how long a check waits for the lookup of a new token, by default 250 ms,
	// or [NoHold]. The request then goes on as if the token had no account, and is counted.
	PlanWait time.Duration

	// OnNotice is told when usage crosses a mark of notify_at. One member of the cluster
	// is, within a few seconds, and another if that one dies before OnNotice returns. Calls
	// come one at a time, and delay no check. Close waits for one that is under way.
	OnNotice func(Notice)
	// SendNotice is for a receiver that can fail. Until it returns nil the cluster keeps the
	// notice, and some member calls it again: after pauses that grow, and no sooner than
	// retryAfter. Calls run side by side, after any OnNotice. Close cancels their context.
	SendNotice func(context.Context, Notice) (retryAfter time.Duration, err error)

	// ReceiptTTL is how long a [Result.Receipt] holds its slots, if it is not finished.
	ReceiptTTL time.Duration

	// GossipBind is the UDP and TCP address, by default 127.0.0.1:7946. Port 0
	// picks a free one.
	GossipBind string
	// GossipAdvertise is where peers reach the node, if not at the bound address.
	GossipAdvertise string
	// GossipJoin lists peers as host or host:port. A DNS name may have many
	// records, and the list may include this node.
	GossipJoin []string
	// GossipKeyFile holds base64 keys, one a line, of which the first encrypts. It
	// is needed off loopback, unless GossipInsecure is set.
	GossipKeyFile  string
	GossipInsecure bool
	// ClusterName keeps clusters apart that share a network.
	ClusterName string
	// Zone names the node's availability zone. Among nodes that have one, counts cross
	// to each other zone once, and are passed on there.
	Zone string

	// SyncInterval is how often changed counters go out.
	SyncInterval time.Duration
	// MaxHold is the longest that a check waits for its key's home, or [NoHold], or
	// [AutoHold], which is the default.
	MaxHold time.Duration
	// MaxAutoHold caps the hold under [AutoHold].
	MaxAutoHold time.Duration
	// StrictHold is MaxHold for a strict limit, which then refuses.
	StrictHold time.Duration

	// OnPartition applies to limits that set none. ClusterSize is the number of nodes
	// there should be, by which share and deny go. If it is 0 the number is learned.
	OnPartition policy.OnPartition
	ClusterSize int

	// MaxKeys is the size of the key table.
	MaxKeys int
	// State keeps budgets, bans, overrides, undelivered notices and the policy in a database,
	// under ClusterName, so that they outlive a stop of every node. StateDir keeps those and
	// all other usage in a folder. Each is written every SnapshotInterval and by Close. A
	// policy with a budget needs one of them, or a StateDir of [NoStateDir], unless the node is Local.
	State            State
	StateDir         string
	SnapshotInterval time.Duration
	// ReadyTimeout is how long a starting node waits for more of a peer's counts, before it is ready anyway.
	ReadyTimeout time.Duration
	// LeaveTimeout is how long Close may take to hand over and leave.
	LeaveTimeout time.Duration

	// OnDecision, if set, is told of each check that is decided, for the application's own
	// logs and traces. It runs in the check, with its context, so it must be quick.
	OnDecision func(context.Context, Event)

	// Logger is slog.Default() if nil.
	Logger *slog.Logger
	// Registerer takes the node's metrics until Close. If nil there are none.
	Registerer prometheus.Registerer

	reachable func(addr string) bool // injects faults in tests
}

// withDefaults fills in the zero fields.
func (c Config) withDefaults() Config {
	c.GossipBind = cmp.Or(c.GossipBind, defaultGossipBind)
	c.ClusterName = cmp.Or(c.ClusterName, defaultClusterName)
	c.SyncInterval = cmp.Or(c.SyncInterval, DefaultSyncInterval)
	c.MaxHold = cmp.Or(c.MaxHold, DefaultMaxHold)
	c.MaxAutoHold = cmp.Or(c.MaxAutoHold, DefaultMaxAutoHold)
	c.StrictHold = cmp.Or(c.StrictHold, DefaultStrictHold)
	c.OnPartition = cmp.Or(c.OnPartition, policy.PartitionLocal)
	c.MaxKeys = cmp.Or(c.MaxKeys, DefaultMaxKeys)
	c.SnapshotInterval = cmp.Or(c.SnapshotInterval, defaultSnapshotInterval)
	c.ReadyTimeout = cmp.Or(c.ReadyTimeout, defaultReadyTimeout)
	c.LeaveTimeout = cmp.Or(c.LeaveTimeout, defaultLeaveTimeout)
	c.PlanTTL = cmp.Or(c.PlanTTL, plancache.DefaultTTL)
	c.PlanLookups = cmp.Or(c.PlanLookups, plancache.DefaultPerSecond)
	c.PlanWait = cmp.Or(c.PlanWait, plancache.DefaultWait)
	c.ReceiptTTL = cmp.Or(c.ReceiptTTL, DefaultReceiptTTL)
	return c
}

// longestWait returns how long a check may wait for its key's home.
func (c *Config) longestWait() time.Duration {
	if c.MaxHold == AutoHold {
		return c.MaxAutoHold
	}
	return max(0, c.MaxHold)
}

// validate is given a Config with its defaults.
func (c *Config) validate() error {
	var errs []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	require(c.PolicyFile != "" || c.Policy != nil || c.Local,
		"no policy: give a file with -policy, or set Config.Policy; to try one process with limits given in code, set Config.Local (-local)")
	require(!c.Local || len(c.GossipJoin) == 0 && c.ClusterSize <= 1,
		"a node with -local has no peers: leave out either it, or -gossip-join and -cluster-size")
	require(c.PolicyFile == "" || c.Policy == nil, "both -policy and Config.Policy (or -call-site-limits) are set: give one of them")
	require(c.SyncInterval >= minSyncInterval, "-sync-interval is %v: give %v or more", c.SyncInterval, minSyncInterval)
	require(c.MaxHold == NoHold || c.MaxHold == AutoHold || c.MaxHold > 0 && c.MaxHold <= longestHold,
		"-max-hold is %v: give up to %v, or auto, or 0 (node.NoHold in code) never to wait", c.MaxHold, longestHold)
	require(c.MaxAutoHold > 0 && c.MaxAutoHold <= longestHold, "-max-auto-hold is %v: give up to %v", c.MaxAutoHold, longestHold)
	require(c.StrictHold > 0 && c.StrictHold <= longestHold, "-strict-hold is %v: give up to %v", c.StrictHold, longestHold)
	require(c.OnPartition <= policy.PartitionDeny, "-on-partition is not local, share or deny")
	require(c.ClusterSize >= 0, "-cluster-size is %d: give the number of nodes", c.ClusterSize)
	require(len(c.Zone) <= wire.MaxName, "-zone has %d bytes: give up to %d", len(c.Zone), wire.MaxName)
	require(c.MaxKeys > 0 && c.MaxKeys <= mostKeys, "-max-keys is %d: give 1 to %d", c.MaxKeys, mostKeys)
	require(c.SnapshotInterval > 0, "-snapshot-interval is %v: give a positive time", c.SnapshotInterval)
	require(c.ReadyTimeout > 0, "-ready-timeout is %v: give a positive time", c.ReadyTimeout)
	require(c.LeaveTimeout > 0, "-leave-timeout is %v: give a positive time", c.LeaveTimeout)
	require(c.PlanTTL > 0, "-plan-ttl is %v: give a positive time", c.PlanTTL)
	require(c.PlanLookups > 0, "-plan-lookups is %d: give a positive number", c.PlanLookups)
	require(c.PlanWait == NoHold || c.PlanWait > 0 && c.PlanWait <= longestHold,
		"-plan-wait is %v: give up to %v, or 0 (node.NoHold in code) never to wait", c.PlanWait, longestHold)
	require(c.ReceiptTTL > 0 && c.ReceiptTTL <= longestReceipt, "-receipt-ttl is %v: give up to %v", c.ReceiptTTL, longestReceipt)
	return errors.Join(errs...)
}
