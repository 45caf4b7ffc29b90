package node_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func ExampleStart() {
	ctx := context.Background()
	n, err := node.Start(ctx, node.Config{
		GossipBind: "127.0.0.1:0",
		Policy:     &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerMinute(2)}}},
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer n.Close()

	for range 3 {
		d, err := n.Allow(ctx, "api", "alice")
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(d.Allowed, d.Reason, d.Remaining)
	}
	// Output:
	// true allowed 1
	// true allowed 0
	// false limited 0
}

// A node that joins a cluster learns what its clients have already used.
func ExampleNode_WaitReady() {
	ctx := context.Background()
	cfg := node.Config{
		GossipBind: "127.0.0.1:0",
		Policy:     &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerHour(100)}}},
	}
	first, err := node.Start(ctx, cfg)
	if err != nil {
		log.Print(err)
		return
	}
	defer first.Close()
	d, err := first.Allow(ctx, "api", "alice")
	fmt.Println(d.Remaining, err)

	cfg.GossipJoin = []string{first.GossipAddr()}
	second, err := node.Start(ctx, cfg)
	if err != nil {
		log.Print(err)
		return
	}
	defer second.Close()
	if err := second.WaitReady(ctx); err != nil {
		log.Print(err)
		return
	}
	d, err = second.Allow(ctx, "api", "alice")
	fmt.Println(d.Remaining, err)
	// Output:
	// 99 <nil>
	// 98 <nil>
}
