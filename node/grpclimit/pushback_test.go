package grpclimit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/grpclimit"
)

const pushbackKey = "grpc-retry-pushback-ms"

// serveRetrying returns a client with a retry policy, and the count of its attempts.
func serveRetrying(t *testing.T, n *node.Node) (healthpb.HealthClient, *atomic.Int32) {
	const config = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5, "initialBackoff": "0.05s",
		"maxBackoff": "1s", "backoffMultiplier": 2, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`
	attempts := new(atomic.Int32)
	count := grpclimit.WithSkip(func(context.Context, string) bool { attempts.Add(1); return false })
	s := grpc.NewServer(grpc.UnaryInterceptor(grpclimit.UnaryServerInterceptor(n, count)),
		grpc.StreamInterceptor(grpclimit.StreamServerInterceptor(n, count)))
	healthpb.RegisterHealthServer(s, health.NewServer())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(s.Stop)
	conn := must(grpc.NewClient(listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultServiceConfig(config)))
	t.Cleanup(func() { conn.Close() })
	return healthpb.NewHealthClient(conn), attempts
}

func TestARetryPolicyWaitsOutTheRefusal(t *testing.T) {
	for name, send := range map[string]func(*testing.T, healthpb.HealthClient) codes.Code{
		"unary":  func(t *testing.T, c healthpb.HealthClient) codes.Code { return call(t, c).Code() },
		"stream": func(t *testing.T, c healthpb.HealthClient) codes.Code { return watch(t.Context(), c) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, attempts := serveRetrying(t, start(t, "limits: [{name: a, rate: 1/2s, algorithm: sliding-log}]"))
			if first, second := send(t, c), send(t, c); first != codes.OK || second != codes.OK || attempts.Load() > 3 {
				t.Errorf("got %v and %v in %d attempts, want both served with one retry", first, second, attempts.Load())
			}
		})
	}
}

func TestAWaitPastTheDeadlineReturnsTheRefusal(t *testing.T) {
	c, attempts := serveRetrying(t, start(t, "limits: [{name: a, rate: 1/hour}]"))
	call(t, c)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := c.Check(ctx, &healthpb.HealthCheckRequest{}); status.Code(err) != codes.ResourceExhausted || attempts.Load() != 2 {
		t.Errorf("got %v after %d attempts in all", err, attempts.Load())
	}
}

func refusal(t *testing.T, c healthpb.HealthClient) (*status.Status, []string) {
	var trailer metadata.MD
	_, err := c.Check(t.Context(), &healthpb.HealthCheckRequest{}, grpc.Trailer(&trailer))
	return status.Convert(err), trailer[pushbackKey]
}

func TestPushbackIsTheWaitRoundedUp(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 1))
	for _, algorithm := range []string{"sliding-window", "sliding-log", "token-bucket"} {
		for range 3 {
			text := fmt.Sprintf("limits: [{name: a, rate: 1/%dms, algorithm: %s}]", 600_000+random.IntN(1e9), algorithm)
			c := serve(t, start(t, text))
			call(t, c)
			st, got := refusal(t, c)
			info, _ := st.Details()[0].(*errdetails.RetryInfo)
			if len(got) != 1 {
				t.Fatalf("%s: the trailer is %q", text, got)
			}
			extra := time.Duration(must(strconv.Atoi(got[0])))*time.Millisecond - info.GetRetryDelay().AsDuration()
			if extra < 0 || extra >= time.Millisecond {
				t.Errorf("%s: the trailer is %q for a wait of %v", text, got, info)
			}
		}
	}
}

func TestPushbackWhereNoWaitIsKnown(t *testing.T) {
	costly := grpclimit.WithIdentity(func(context.Context, string) grpclimit.Identity { return grpclimit.Identity{Cost: 9} })
	for limit, want := range map[string][]string{
		"rate: 0/min": {"-1"}, "rate: 8/min": {"-1"}, "rate: 9/month": {"-1"}, "concurrency: 1": nil,
	} {
		c := serve(t, start(t, "limits: [{name: a, "+limit+"}]"), costly)
		watch(t.Context(), c)
		if st, got := refusal(t, c); st.Code() != codes.ResourceExhausted || !slices.Equal(got, want) {
			t.Errorf("%s: got %v with %q, want %q", limit, st, got, want)
		}
	}
}

func TestAnOwnRefusalHasOnePushback(t *testing.T) {
	n := start(t, "limits: [{name: a, rate: 0/min}]")
	for want, own := range map[string]metadata.MD{"-1": metadata.Pairs("other", "x"), "250": metadata.Pairs(pushbackKey, "250")} {
		c := serve(t, n, grpclimit.WithRefusal(func(ctx context.Context, _ *node.Result) error {
			_ = grpc.SetTrailer(ctx, own)
			return status.Error(codes.Aborted, "no")
		}))
		if _, got := refusal(t, c); !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
