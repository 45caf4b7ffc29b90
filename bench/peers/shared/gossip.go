package shared

import (
	"context"
	"log/slog"
	"time"

	"github.com/gossiplimit/gossiplimit/bench"
	"github.com/gossiplimit/gossiplimit/bench/internal/load"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const limitName = "api"

type gossip struct {
	*bench.Cluster
	apart *process
}

func gossipPolicy(limit int, window time.Duration) *policy.Policy {
	return &policy.Policy{Limits: []policy.Limit{{Name: limitName, Rate: policy.Per(int64(limit), window)}}}
}

func gossipWith(hold time.Duration) func(context.Context, setup) (cluster, error) {
	return func(ctx context.Context, s setup) (cluster, error) {
		c, err := bench.StartCluster(ctx, s.nodesHere(), node.Config{Policy: gossipPolicy(s.limit, s.window), MaxHold: hold})
		if err != nil {
			return nil, err
		}
		g := &gossip{Cluster: c}
		if s.victim {
			g.apart, err = startMember(ctx, memberSpec{
				Peers: c.Config.GossipJoin, KeyFile: c.Config.GossipKeyFile, Limit: s.limit, Window: s.window, Hold: hold,
			})
		}
		if err == nil {
			err = c.WaitMembers(ctx, Nodes)
		}
		if err != nil {
			g.close()
			return nil, err
		}
		return g, nil
	}
}

func gossipMember(ctx context.Context, spec memberSpec) (addr string, err error) {
	n, err := node.Start(ctx, node.Config{
		Policy: gossipPolicy(spec.Limit, spec.Window), MaxHold: spec.Hold, Logger: slog.New(slog.DiscardHandler),
		GossipBind: "127.0.0.1:0", GossipJoin: spec.Peers, GossipKeyFile: spec.KeyFile,
	})
	if err != nil {
		return "", err
	}
	return n.GossipAddr(), n.WaitReady(ctx)
}

func (g *gossip) allow(ctx context.Context, instance int, key string) (bool, error) {
	d, err := g.Nodes[instance%len(g.Nodes)].Allow(ctx, limitName, key)
	return d.Allowed, err
}

func (g *gossip) drain(ctx context.Context) error {
	time.Sleep(node.DefaultSyncInterval) // a change shows as lag only once it has been sent
	return load.Until(ctx, 50*time.Millisecond, patience, g.Synced)
}

// Which node is a key's home is not to be seen from outside, so this is any node.
func (g *gossip) victim(context.Context) (*process, string, error) { return g.apart, "kill", nil }

func (g *gossip) close() {
	g.apart.kill()
	g.Close()
}
