package node

import (
	"context"
	"errors"
	"flag"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestBadConfigNamesTheFlag(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte("not a key\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		want  string
		spoil func(*Config)
	}{
		{"no policy: give a file with -policy", func(c *Config) { c.Policy = nil }},
		{"both -policy and Config.Policy", func(c *Config) { c.PolicyFile = file }},
		{"missing.yaml", func(c *Config) { c.Policy, c.PolicyFile = nil, file+"-missing.yaml" }},
		{"-sync-interval is 1ms", func(c *Config) { c.SyncInterval = time.Millisecond }},
		{"-max-hold is -1s", func(c *Config) { c.MaxHold = -time.Second }},
		{"-max-hold is 1m0s", func(c *Config) { c.MaxHold = time.Minute }},
		{"-strict-hold is -1ns", func(c *Config) { c.StrictHold = NoHold }},
		{"-on-partition is not", func(c *Config) { c.OnPartition = 99 }},
		{"-max-auto-hold is -1s", func(c *Config) { c.MaxAutoHold = -time.Second }},
		{"-cluster-size is -1", func(c *Config) { c.ClusterSize = -1 }},
		{"-max-keys is -1", func(c *Config) { c.MaxKeys = -1 }},
		{"-snapshot-interval is -1ns", func(c *Config) { c.SnapshotInterval = -1 }},
		{"-ready-timeout is -1ns", func(c *Config) { c.ReadyTimeout = -1 }},
		{"-leave-timeout is -1ns", func(c *Config) { c.LeaveTimeout = -1 }},
		{"-plan-ttl is -1ns", func(c *Config) { c.PlanTTL = -1 }},
		{"-plan-lookups is -1", func(c *Config) { c.PlanLookups = -1 }},
		{`-gossip-bind "7946"`, func(c *Config) { c.GossipBind = "7946" }},
		{`-gossip-join "127.0.0.1:x"`, func(c *Config) { c.GossipJoin = []string{"127.0.0.1:x"} }},
		{"-gossip-key-file", func(c *Config) { c.GossipKeyFile = file }},
		{"-cluster-name has 65 bytes", func(c *Config) { c.ClusterName = strings.Repeat("x", 65) }},
		{"-state-dir", func(c *Config) { c.StateDir = file }},
	} {
		_, cfg := newRig(t, Config{})
		c.spoil(&cfg)
		n, err := Start(t.Context(), cfg)
		if err == nil {
			t.Errorf("started, and closed with %v; want an error with %q", n.Close(), c.want)
		} else if strings.Count(err.Error(), c.want) != 1 {
			t.Errorf("got %q, want %q in it once", err, c.want)
		}
	}
}

func TestEveryConfigFaultIsNamedAtOnce(t *testing.T) {
	_, err := Start(t.Context(), Config{MaxKeys: -1, SyncInterval: 1})
	for _, want := range []string{"-policy", "-max-keys", "-sync-interval"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s in it", err, want)
		}
	}
}

func parseNodeFlags(cfg Config, prefix, args string) (Config, error) {
	fs := flag.NewFlagSet("", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	cfg.RegisterFlagsWithPrefix(prefix, fs)
	err := fs.Parse(strings.Fields(args))
	return cfg, err
}

func TestFlagsFillTheConfig(t *testing.T) {
	const args = ` -policy=p.yaml -gossip-bind=127.0.0.1:1 -gossip-advertise=127.0.0.1:2 -gossip-join=a,b, -gossip-join=c
		 -gossip-key-file=keys -gossip-insecure -cluster-name=blue -sync-interval=1s -max-hold=2ms -strict-hold=3s
		 -on-partition=share -cluster-size=4 -max-keys=5 -state-dir=state -snapshot-interval=6s -ready-timeout=7s
		 -leave-timeout=8s -plan-ttl=9s -plan-lookups=10`
	want := Config{
		PolicyFile: "p.yaml", GossipBind: "127.0.0.1:1", GossipAdvertise: "127.0.0.1:2", GossipJoin: []string{"a", "b", "c"},
		GossipKeyFile: "keys", GossipInsecure: true, ClusterName: "blue", SyncInterval: time.Second,
		MaxHold: 2 * time.Millisecond, StrictHold: 3 * time.Second, OnPartition: policy.PartitionShare, ClusterSize: 4,
		MaxKeys: 5, StateDir: "state", SnapshotInterval: 6 * time.Second, ReadyTimeout: 7 * time.Second,
		LeaveTimeout: 8 * time.Second, PlanTTL: 9 * time.Second, PlanLookups: 10,
	}.withDefaults()
	for _, prefix := range []string{"", "limiter."} {
		got, err := parseNodeFlags(Config{GossipJoin: []string{"replaced"}}, prefix, strings.ReplaceAll(args, " -", " -"+prefix))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("with prefix %q: %v\ngot  %+v\nwant %+v", prefix, err, got, want)
		}
	}
	if _, err := parseNodeFlags(Config{}, "limiter.", "-policy=p.yaml"); err == nil {
		t.Error("a flag was accepted without its prefix")
	}
}

func TestFlagDefaults(t *testing.T) {
	cfg := Config{StateDir: "set in code"}
	fs := flag.NewFlagSet("", flag.ContinueOnError)
	cfg.RegisterFlags(fs)
	for name, want := range map[string]string{
		"gossip-bind": "127.0.0.1:7946", "cluster-name": "gossiplimit", "sync-interval": "200ms", "max-hold": "auto", "max-auto-hold": "250ms",
		"on-partition": "local", "max-keys": "1000000", "state-dir": "set in code",
	} {
		if got := fs.Lookup(name).DefValue; got != want {
			t.Errorf("-%s defaults to %q, want %q", name, got, want)
		}
	}
}

func TestMaxHoldZeroNeverWaits(t *testing.T) {
	t.Parallel()
	cfg, err := parseNodeFlags(Config{}, "", "-max-hold 0 -gossip-bind 127.0.0.1:0")
	if err != nil || cfg.MaxHold != NoHold {
		t.Fatalf("MaxHold is %v, with error %v; want NoHold", cfg.MaxHold, err)
	}
	r := startRigs(t, 2, cfg)[0]
	if admitted, holds := r.spend("api", "alice", 150), r.metric("holds_total", ""); admitted != 100 || holds != 0 {
		t.Errorf("%d admitted, and %v held; want 100 and 0", admitted, holds)
	}
}

func TestBadFlagsSayWhatToGive(t *testing.T) {
	for args, want := range map[string]string{
		"-max-hold 5":        "-max-hold: give a time with its unit",
		"-max-hold -1ns":     "-max-hold: give a positive time",
		"-sync-interval 0":   "-sync-interval: give a positive time",
		"-on-partition open": "local",
	} {
		if _, err := parseNodeFlags(Config{}, "", args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

// refusingRegisterer fails the last step of Start, when all else has been acquired.
type refusingRegisterer struct {
	prometheus.Registerer
	gossipAddr string
}

func (r *refusingRegisterer) Register(c prometheus.Collector) error {
	if m, ok := c.(*metrics); ok {
		r.gossipAddr = m.node.GossipAddr()
	}
	return errors.New("refused")
}

func TestFailedStartLeaksNothing(t *testing.T) {
	running := startRig(t, Config{})
	running.awaitReady()
	dir, registerer := t.TempDir(), new(refusingRegisterer)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	before := goleak.IgnoreCurrent()
	for name, c := range map[string]struct {
		ctx context.Context
		cfg Config
	}{
		"-gossip-bind":        {t.Context(), Config{StateDir: dir, GossipBind: running.GossipAddr()}},
		"registering metrics": {t.Context(), Config{StateDir: dir, Registerer: registerer}},
		"context canceled":    {ended, Config{StateDir: dir}},
	} {
		_, cfg := newRig(t, c.cfg)
		if n, err := Start(c.ctx, cfg); n != nil || err == nil || !strings.Contains(err.Error(), name) {
			t.Fatalf("got %v, want an error with %q", err, name)
		}
	}
	running.mustClose()
	goleak.VerifyNone(t, before)
	if conn, err := net.ListenPacket("udp", registerer.gossipAddr); err != nil || registerer.gossipAddr == "" {
		t.Errorf("the gossip port %q was not freed: %v", registerer.gossipAddr, err)
	} else {
		conn.Close()
	}
	if _, err := os.Stat(filepath.Join(dir, "snapshot")); err == nil {
		t.Error("a node that never ran wrote a snapshot")
	}
	startRig(t, Config{StateDir: dir}) // fails if the folder is still locked
}
