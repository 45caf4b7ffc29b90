package grpclimit_test

import (
	"context"
	"log/slog"
	"net"
	"os/exec"
	"strings"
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
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, text string, join ...string) *node.Node {
	n := must(node.Start(t.Context(), node.Config{
		Policy: must(policy.Parse([]byte(text))), GossipBind: "127.0.0.1:0", GossipJoin: join, ClusterName: t.Name(),
		StateDir: node.NoStateDir, MaxHold: 5 * time.Second, StrictHold: 10 * time.Second, Logger: slog.New(slog.DiscardHandler),
	}))
	t.Cleanup(func() { _ = n.Close() })
	return n
}

// serve puts the health service, which has a unary method and a stream, behind the interceptors.
func serve(t *testing.T, n *node.Node, opts ...grpclimit.Option) healthpb.HealthClient {
	s := grpc.NewServer(grpc.UnaryInterceptor(grpclimit.UnaryServerInterceptor(n, opts...)),
		grpc.StreamInterceptor(grpclimit.StreamServerInterceptor(n, opts...)))
	healthpb.RegisterHealthServer(s, health.NewServer())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(s.Stop)
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { conn.Close() })
	return healthpb.NewHealthClient(conn)
}

func call(t *testing.T, c healthpb.HealthClient, md ...string) *status.Status {
	_, err := c.Check(metadata.AppendToOutgoingContext(t.Context(), md...), &healthpb.HealthCheckRequest{})
	return status.Convert(err)
}

func watch(ctx context.Context, c healthpb.HealthClient) codes.Code {
	_, err := must(c.Watch(ctx, &healthpb.HealthCheckRequest{})).Recv()
	return status.Code(err)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}

func TestAClientIsLimitedAcrossNodes(t *testing.T) {
	const text = `
limits:
  - {name: calls, by: token, rate: 6/hour, strict: true, match: {method: POST, path: /grpc.health.v1.Health/Check}}
  - {name: streams, by: ip, concurrency: 1, strict: true, match: {path: /grpc.health.v1.Health/Watch}}`
	a := start(t, text)
	b := start(t, text, a.GossipAddr())
	eventually(t, "the nodes meet", func() bool { return a.Members() == 2 && b.Members() == 2 && b.Ready() })
	clients := []healthpb.HealthClient{serve(t, a), serve(t, b)}

	for i := range 6 {
		if st := call(t, clients[i%2], "authorization", "Bearer one"); st.Code() != codes.OK {
			t.Fatalf("call %d: %v", i, st)
		}
	}
	for _, c := range clients {
		st := call(t, c, "authorization", "Bearer one")
		if st.Code() != codes.ResourceExhausted || len(st.Details()) != 2 {
			t.Fatalf("past the limit: %v", st)
		}
		retry, _ := st.Details()[0].(*errdetails.RetryInfo)
		quota, _ := st.Details()[1].(*errdetails.QuotaFailure)
		if retry.GetRetryDelay().AsDuration() < 50*time.Minute || quota.GetViolations()[0].GetQuotaId() != "calls" {
			t.Errorf("details: %v", st.Details())
		}
	}
	if st := call(t, clients[0], "authorization", "Bearer two"); st.Code() != codes.OK {
		t.Errorf("another token: %v", st)
	}

	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	if first, second := watch(ctx, clients[0]), watch(ctx, clients[1]); first != codes.OK || second != codes.ResourceExhausted {
		t.Fatalf("two streams on one slot: %v and %v", first, second)
	}
	hangUp()
	eventually(t, "the slot is free", func() bool { return watch(t.Context(), clients[1]) == codes.OK })
}

func TestWhoTheClientIs(t *testing.T) {
	for _, tc := range []struct {
		name, text, key string
		second          codes.Code
	}{
		{"untrusted", "limits: [{name: a, by: ip, rate: 1/hour}]", "x-forwarded-for", codes.ResourceExhausted},
		{"trusted", "clients: {trusted_proxies: [127.0.0.1]}\nlimits: [{name: a, by: ip, rate: 1/hour}]", "x-forwarded-for", codes.OK},
		{"header", `limits: [{name: a, by: "header:X-Tenant", rate: 1/hour}]`, "x-tenant", codes.OK},
		{"token", "clients: {token_header: X-Api-Key}\nlimits: [{name: a, by: token, rate: 1/hour}]", "x-api-key", codes.OK},
		{"host", "limits: [{name: a, rate: 1/hour, match: {host: 127.0.0.1}}]", "x-other", codes.ResourceExhausted},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := serve(t, start(t, tc.text))
			got := [...]codes.Code{
				call(t, c, tc.key, "203.0.113.1").Code(), call(t, c, tc.key, "203.0.113.2").Code(), call(t, c, tc.key, "203.0.113.1").Code(),
			}
			if want := [...]codes.Code{codes.OK, tc.second, codes.ResourceExhausted}; got != want {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestOptions(t *testing.T) {
	n := start(t, "limits: [{name: site, by: global, rate: 10/hour}]")
	low := serve(t, n, grpclimit.WithIdentity(func(context.Context, string) grpclimit.Identity {
		return grpclimit.Identity{Cost: 5, Priority: policy.PriorityLow}
	}))
	if first, second := call(t, low).Code(), call(t, low).Code(); first != codes.OK || second != codes.Unavailable {
		t.Errorf("a low class filling the limit: %v, then %v", first, second)
	}

	n = start(t, "limits: [{name: none, rate: 0/hour}]")
	if st := call(t, serve(t, n, grpclimit.WithSkip(func(_ context.Context, m string) bool { return strings.HasSuffix(m, "/Check") }))); st.Code() != codes.OK {
		t.Errorf("skipped: %v", st)
	}
	for own, want := range map[codes.Code]codes.Code{codes.Aborted: codes.Aborted, codes.OK: codes.ResourceExhausted} {
		c := serve(t, n, grpclimit.WithRefusal(func(context.Context, *node.Result) error { return status.Error(own, "no") }))
		if st := call(t, c); st.Code() != want {
			t.Errorf("a refusal with %v gave %v", own, st)
		}
	}
	c := serve(t, n)
	if st := call(t, c); st.Code() != codes.ResourceExhausted || len(st.Details()) != 1 {
		t.Errorf("a limit of 0 has no RetryInfo, but got %v", st.Proto())
	}
	if _ = n.Close(); call(t, c).Code() != codes.OK {
		t.Error("a closed node stopped a call")
	}
}

func TestAPanicFreesTheSlotAndSettlesTheCost(t *testing.T) {
	n := start(t, "limits: [{name: slots, concurrency: 1}, {name: units, rate: 100/hour}]")
	var kept context.Context
	func() {
		defer func() { _ = recover() }()
		_, _ = grpclimit.UnaryServerInterceptor(n)(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: "/a.B/C"},
			func(ctx context.Context, _ any) (any, error) {
				kept = ctx
				grpclimit.SetCost(ctx, node.Cost{Units: 40})
				panic("in the handler")
			})
	}()
	if res := must(n.Check(t.Context(), node.Request{})); !res.Allowed || res.Limits[1].Remaining != 59 {
		t.Errorf("after the panic: %+v", res.Limits)
	}
	if grpclimit.SetCost(kept, node.Cost{}) || grpclimit.SetCost(t.Context(), node.Cost{}) {
		t.Error("SetCost claimed to settle a finished or unchecked call")
	}
}

func TestHangingUpFreesTheSlotAndStillPays(t *testing.T) {
	n := start(t, "limits: [{name: slots, by: global, concurrency: 1}, {name: units, by: global, rate: 100/hour}]")
	used := func(limit string) int64 { return must(n.Usage(t.Context(), limit, node.Subject{}))[0].Used }
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	_, _ = grpclimit.UnaryServerInterceptor(n)(ctx, nil, &grpc.UnaryServerInfo{FullMethod: "/a.B/C"},
		func(ctx context.Context, _ any) (any, error) {
			hangUp()
			eventually(t, "the slot is free", func() bool { return used("slots") == 0 })
			grpclimit.SetCost(ctx, node.Cost{Units: 70})
			return nil, ctx.Err()
		})
	if got := used("units"); got != 70 {
		t.Errorf("%d units are used, want 70", got)
	}
}

func TestIdentityCost(t *testing.T) {
	for cost, second := range map[int64]codes.Code{node.NoCost: codes.OK, -1: codes.ResourceExhausted} {
		c := serve(t, start(t, "limits: [{name: a, rate: 1/hour}]"),
			grpclimit.WithIdentity(func(context.Context, string) grpclimit.Identity { return grpclimit.Identity{Cost: cost} }))
		if got := [...]codes.Code{call(t, c).Code(), call(t, c).Code()}; got != [...]codes.Code{codes.OK, second} {
			t.Errorf("two calls at a cost of %d: %v", cost, got)
		}
	}
}

func TestAMethodWithNoSlashMeetsItsLimit(t *testing.T) {
	n := start(t, "limits: [{name: a, rate: 0/hour, match: {path: /a.B/C}}]")
	_, err := grpclimit.UnaryServerInterceptor(n)(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: "a.B/C"},
		func(ctx context.Context, _ any) (any, error) { return nil, ctx.Err() })
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("got %v", err)
	}
}

func TestNodeLinksNoHeavyDependency(t *testing.T) {
	out := must(exec.CommandContext(t.Context(), "go", "list", "-deps", "..", "../httplimit").Output())
	if !strings.Contains(string(out), "hashicorp/memberlist") {
		t.Fatalf("not the dependencies of node:\n%s", out)
	}
	for dep := range strings.FieldsSeq(string(out)) {
		for _, heavy := range []string{"grpc", "genproto", "envoyproxy", "jackc", "sqlplans", "gonum", "vegeta"} {
			if strings.Contains(dep, heavy) || dep == "database/sql" {
				t.Errorf("node links %s", dep)
			}
		}
	}
}
