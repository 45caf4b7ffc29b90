// Package shared measures limiters that many instances share: gossiplimit, redis_rate
// and Gubernator. Everything listens and dials on loopback.
package shared

import (
	"context"
	"time"

	"github.com/gubernator-io/gubernator/v2"

	"github.com/gossiplimit/gossiplimit/node"
)

// Nodes is how many instances share a limit.
const Nodes = 20

// The names of the contenders that targets refer to.
const (
	Ours       = "gossiplimit"
	Redis      = "redis_rate"
	Gubernator = "Gubernator"
	Global     = "Gubernator GLOBAL"
)

// setup is what a scenario needs of a cluster.
type setup struct {
	limit  int
	window time.Duration
	keys   int
	// victim puts one node in a process of its own, to be killed.
	victim bool
}

// cluster is a running contender.
type cluster interface {
	// allow makes a check at an instance, whose number is taken modulo the
	// instances in this process.
	allow(ctx context.Context, instance int, key string) (bool, error)
	// drain waits for the work that checks have left behind.
	drain(ctx context.Context) error
	// victim returns the process to kill, and a new key that depends on it as much as any.
	victim(ctx context.Context) (p *process, key string, err error)
	// close ends other processes. It leaves the rest to the end of this one, since
	// Gubernator's Close can hang.
	close()
}

// Contender is a limiter with its settings. Each of its scenarios is meant to have a
// process to itself, whose main function hands [MemberCommand] to [Member].
type Contender struct {
	Name  string
	start func(context.Context, setup) (cluster, error)
	// Far and Near say where it is worth measuring: with keys far from their limit, and
	// near it. Some settings make a difference to only one of the two.
	Far, Near bool
}

// Contenders returns ours, and then the peers.
func Contenders() []Contender {
	return []Contender{
		{Name: Ours, start: gossipWith(node.DefaultMaxHold), Far: true, Near: true},
		// Twenty nodes on a few cores cannot answer each other within the default hold.
		{Name: Ours + " 100ms hold", start: gossipWith(100 * time.Millisecond), Near: true},
		{Name: Redis, start: startRedis, Far: true, Near: true},
		{Name: Gubernator, start: gubernatorWith(gubernator.Behavior_BATCHING), Far: true, Near: true},
		{Name: "Gubernator NO_BATCHING", start: gubernatorWith(gubernator.Behavior_NO_BATCHING), Far: true},
		{Name: Global, start: gubernatorWith(gubernator.Behavior_GLOBAL), Far: true, Near: true},
	}
}

func (s setup) nodesHere() int {
	if s.victim {
		return Nodes - 1
	}
	return Nodes
}
