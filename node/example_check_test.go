package node_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func startWith(text string) *node.Node {
	p, err := policy.Parse([]byte(text))
	if err != nil {
		log.Fatal(err)
	}
	n, err := node.Start(context.Background(), node.Config{Policy: p, GossipBind: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	return n
}

func ExampleNode_Check() {
	n := startWith("limits: [{name: inflight, concurrency: 1}]")
	defer n.Close()

	for range 2 {
		res, err := n.Check(context.Background(), node.Request{Client: "alice"})
		if err != nil {
			return
		}
		defer res.Finish()
		fmt.Println(res.Reason)
	}
	// Output:
	// allowed
	// limited
}

func ExampleResult_Finish() {
	n := startWith("limits: [{name: tokens, rate: 10000/hour}]")
	defer n.Close()

	for range 2 {
		res, err := n.Check(context.Background(), node.Request{Client: "alice", Cost: 1000}) // an estimate
		if err != nil {
			return
		}
		fmt.Println(res.Remaining)
		res.Finish(node.Cost{Units: 250})
	}
	// Output:
	// 9000
	// 8750
}

func ExampleNode_Wait() {
	n := startWith("limits: [{name: mail, rate: 100/s, algorithm: leaky-bucket}]")
	defer n.Close()

	for _, to := range []string{"ops@example.com", "sales@example.com"} {
		if err := n.Wait(context.Background(), "mail", "example.com"); err != nil {
			return
		}
		fmt.Println("sent to", to)
	}
	// Output:
	// sent to ops@example.com
	// sent to sales@example.com
}
