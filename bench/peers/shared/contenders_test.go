// Package shared measures limiters that many instances share: gossiplimit, redis_rate and
// Gubernator. Everything listens and dials on loopback. BENCH_LIMITER chooses one, as bench/run
// does for each in turn. Each benchmark is meant to have a process to itself, since Gubernator's
// Close can hang and is never called.
package shared

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gubernator-io/gubernator/v2"

	"github.com/gossiplimit/gossiplimit/bench/internal/cluster"
	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/bench/peers/internal/child"
	"github.com/gossiplimit/gossiplimit/node"
)

func TestMain(m *testing.M) {
	child.Serve(func(spec child.Spec) (string, error) {
		if spec.Policy == "" {
			return gubernatorMember(spec.Peers)
		}
		return child.Node(spec)
	})
	m.Run()
}

// instances is how many share a limit.
const instances = 20

// setup is what a benchmark needs of a contender.
type setup struct {
	limit  int
	window time.Duration
	keys   int // to warm up with
	// victim puts one instance in a process of its own, to be killed.
	victim bool
}

func (s setup) instancesHere() int {
	if s.victim {
		return instances - 1
	}
	return instances
}

// contender is a running limiter.
type contender struct {
	// allow makes a check at an instance, whose number is taken modulo those in this process.
	allow func(ctx context.Context, instance int, key string) (bool, error)
	// drain waits for the work that checks have left behind.
	drain func()
	// victim is the process to kill, and victimsKey a new key that depends on it as much as any.
	victim     *child.Process
	victimsKey string
}

func chosen() string { return cmp.Or(os.Getenv("BENCH_LIMITER"), "gossiplimit") }

// start returns the chosen limiter, once it has seen every key and opened its connections.
func start(b *testing.B, s setup) (c contender) {
	switch chosen() {
	case "gossiplimit":
		c = startGossip(b, s)
	case "redis_rate":
		c = startRedis(b, s)
	case "gubernator":
		c = startGubernators(b, s, gubernator.Behavior_BATCHING)
	case "gubernator-no-batching":
		c = startGubernators(b, s, gubernator.Behavior_NO_BATCHING)
	case "gubernator-global":
		c = startGubernators(b, s, gubernator.Behavior_GLOBAL)
	default:
		b.Fatalf("BENCH_LIMITER: there is no %q", chosen())
	}
	load.Must(b, load.Closed(b.Context(), s.keys, 64, c.goRound(load.Keys(s.keys), 0)).AllAdmitted())
	c.drain()
	time.Sleep(2 * time.Second) // a new cluster measures its round trips
	return c
}

// goRound returns checks that go round the keys and the instances, after so many passes.
func (c contender) goRound(keys []string, passes int) load.Check {
	return func(i int) (bool, error) {
		instance, k := load.Spread(i+passes*len(keys), instances, len(keys))
		return c.allow(context.Background(), instance, keys[k])
	}
}

// reportRun gives the times of a run's checks, and their bytes on loopback until the limiter has
// drained, with headers and acks. Whatever else the machine sends there is counted too.
func (c contender) reportRun(b *testing.B, work func() load.Run) load.Run {
	before := loopbackBytes(b)
	run := work()
	c.drain()
	load.Report(b, map[string]float64{"wire-B/check": (loopbackBytes(b) - before) / float64(run.Total())})
	run.Call.Report(b, "call")
	return run
}

func loopbackBytes(b *testing.B) float64 {
	text, err := os.ReadFile("/sys/class/net/lo/statistics/tx_bytes") // only Linux tells
	load.Must(b, err)
	bytes, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	load.Must(b, err)
	return bytes
}

func startGossip(b *testing.B, s setup) contender {
	nodes := cluster.Start(b, s.instancesHere(), node.Config{Policy: cluster.Policy(s.limit, s.window)})
	c := contender{
		allow: func(ctx context.Context, instance int, key string) (bool, error) {
			d, err := nodes.Nodes[instance%len(nodes.Nodes)].Allow(ctx, cluster.Limit, key)
			return d.Allowed, err
		},
		drain:      nodes.WaitSynced,
		victimsKey: "kill", // which node is a key's home is not to be seen from outside
	}
	if s.victim {
		c.victim = child.Start(b, child.Spec{
			Policy: fmt.Sprintf("limits: [{name: %s, rate: %d/%.0fs}]", cluster.Limit, s.limit, s.window.Seconds()),
			Peers:  nodes.Config.GossipJoin, KeyFile: nodes.Config.GossipKeyFile,
		})
		nodes.WaitMembers(instances)
	}
	return c
}
