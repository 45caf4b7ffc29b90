package serve

import (
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

func TestEnvoyServiceSharesTheNodeAndStopsWithIt(t *testing.T) {
	in := start(t, "limits: [{name: site, by: global, rate: 1/hour}]", "-envoy-listen", "127.0.0.1:0", "-shutdown-timeout", "50ms")
	conn, err := grpc.NewClient(in.Envoy, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	res, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), &rls.RateLimitRequest{
		Domain:      "edge",
		Descriptors: []*common.RateLimitDescriptor{{Entries: []*common.RateLimitDescriptor_Entry{{Key: "remote_address", Value: "203.0.113.7"}}}},
	})
	if res.GetOverallCode() != rls.RateLimitResponse_OK {
		t.Fatalf("got %v, %v", res, err)
	}
	get(in.Listen, "/").expect(t, 429)

	// A stream that never ends must not hold up the stop.
	watch, err := grpc_health_v1.NewHealthClient(conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	if err != nil {
		t.Fatal(err)
	}
	_, _ = watch.Recv() // the stream has reached the server, whatever it says
	in.signal()
	if err := in.wait(t); err != nil {
		t.Error(err)
	}
}

func TestEnvoyHealthFailsWhileDraining(t *testing.T) {
	t.Parallel()
	in := start(t, roomy, "-envoy-listen", "127.0.0.1:0", "-drain-delay", "2s")
	conn, err := grpc.NewClient(in.Envoy, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	healthIs := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
		t.Helper()
		eventually(t, "health is "+want.String(), func() bool {
			res, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
			if err != nil {
				t.Fatalf("health never was %v: %v", want, err)
			}
			return res.GetStatus() == want
		})
	}
	healthIs(grpc_health_v1.HealthCheckResponse_SERVING)
	in.signal()
	healthIs(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	res, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), &rls.RateLimitRequest{
		Descriptors: []*common.RateLimitDescriptor{{Entries: []*common.RateLimitDescriptor_Entry{{Key: "api", Value: "alice"}}}},
	})
	if res.GetOverallCode() != rls.RateLimitResponse_OK {
		t.Errorf("while draining, got %v, %v", res, err)
	}
}

func TestANodeForEnvoyOpensNoOtherPort(t *testing.T) {
	cfg, err := parse([]string{"-call-site-limits", "-envoy-listen", "127.0.0.1:0"}, cli.IO{})
	if err != nil || cfg.listen != "" {
		t.Errorf("got %+v, %v", cfg, err)
	}
}
