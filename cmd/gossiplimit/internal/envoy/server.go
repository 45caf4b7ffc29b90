// Package envoy serves Envoy's rate limit service, version 3.
package envoy

import (
	"context"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/gossiplimit/gossiplimit/node"
)

const (
	// maxListed caps the descriptors of a call, and the entries of a descriptor.
	maxListed = 64
	// maxMessage lets every descriptor repeat the 60 KiB of headers that Envoy takes by
	// default. With less, a client could fail its own call, and so be admitted.
	maxMessage = 4 << 20
	maxStreams = 4096 // on one connection
)

// NewServer returns a server of the rate limit service and of gRPC health, which
// follows ready. It believes what its callers say, so only the gateway should be
// able to reach it.
func NewServer(n *node.Node, ready func() bool) *grpc.Server {
	s := grpc.NewServer(grpc.MaxRecvMsgSize(maxMessage), grpc.MaxConcurrentStreams(maxStreams),
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(proto.Name)}))
	rls.RegisterRateLimitServiceServer(s, &service{node: n})
	health.RegisterHealthServer(s, readiness{ready: ready})
	return s
}

// readiness answers health checks as /readyz does.
type readiness struct {
	health.UnimplementedHealthServer
	ready func() bool
}

// Check knows the server as a whole, and the rate limit service by its name.
func (r readiness) Check(_ context.Context, in *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	if name := in.GetService(); name != "" && name != rls.RateLimitService_ServiceDesc.ServiceName {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	if r.ready() {
		return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, nil
	}
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_NOT_SERVING}, nil
}
