package grpclimit_test

import (
	"context"
	"log"

	"google.golang.org/grpc"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/grpclimit"
)

func Example() {
	n, err := node.Start(context.Background(), node.Config{PolicyFile: "policy.yaml"})
	if err != nil {
		log.Fatal(err)
	}
	defer n.Close()

	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpclimit.UnaryServerInterceptor(n)),
		grpc.ChainStreamInterceptor(grpclimit.StreamServerInterceptor(n)),
	)
	defer server.Stop()
}
