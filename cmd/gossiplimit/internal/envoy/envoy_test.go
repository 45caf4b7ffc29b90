package envoy

import (
	"log/slog"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	ok   = rls.RateLimitResponse_OK
	over = rls.RateLimitResponse_OVER_LIMIT
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type client struct {
	t        *testing.T
	node     *node.Node
	conn     *grpc.ClientConn
	registry *prometheus.Registry
	log      *logBuffer
}

func start(t *testing.T, text string, join ...string) client {
	registry, log := prometheus.NewRegistry(), new(logBuffer)
	n := must(node.Start(t.Context(), node.Config{
		Policy: must(policy.Parse([]byte(text))), GossipBind: "127.0.0.1:0", GossipJoin: join, ClusterName: t.Name(),
		StateDir: node.NoStateDir, StrictHold: 10 * time.Second, Logger: slog.New(slog.NewTextHandler(log, nil)), Registerer: registry,
	}))
	s, listener := NewServer(n, n.Ready), must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = s.Serve(listener) }()
	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() {
		conn.Close()
		s.Stop()
		_ = n.Close()
	})
	return client{t, n, conn, registry, log}
}

// parse reads "key=value,key=value".
func parse(text string) *common.RateLimitDescriptor {
	d := new(common.RateLimitDescriptor)
	for entry := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(entry, "=")
		d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
	}
	return d
}

func (c client) send(hits uint32, descriptors ...*common.RateLimitDescriptor) (*rls.RateLimitResponse, error) {
	return rls.NewRateLimitServiceClient(c.conn).ShouldRateLimit(c.t.Context(),
		&rls.RateLimitRequest{Domain: "edge", HitsAddend: hits, Descriptors: descriptors})
}

func (c client) ask(texts ...string) *rls.RateLimitResponse {
	var descriptors []*common.RateLimitDescriptor
	for _, text := range texts {
		descriptors = append(descriptors, parse(text))
	}
	return must(c.send(0, descriptors...))
}

func TestAClientIsLimitedAcrossNodes(t *testing.T) {
	const text = "limits: [{name: api, rate: 6/hour, strict: true}]"
	a := start(t, text)
	b := start(t, text, a.node.GossipAddr())
	for deadline := time.Now().Add(30 * time.Second); a.node.Members()+b.node.Members() < 4 || !b.node.Ready(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the nodes did not meet")
		}
	}
	for i, c := range slices.Repeat([]client{a, b}, 4) {
		r := c.ask("api=alice")
		st := r.GetStatuses()[0]
		if (r.GetOverallCode() == ok) != (i < 6) || st.GetCode() != r.GetOverallCode() || int(st.GetLimitRemaining()) != max(0, 5-i) {
			t.Errorf("request %d: %v", i, r)
		}
		if l := st.GetCurrentLimit(); l.GetName() != "api" || l.GetRequestsPerUnit() != 6 || l.GetUnit() != rls.RateLimitResponse_RateLimit_HOUR ||
			st.GetDurationUntilReset().AsDuration() < 50*time.Minute || len(r.GetResponseHeadersToAdd()) != i/6 {
			t.Errorf("request %d: %v", i, r)
		}
	}
}

func TestDescriptorsMapToLimits(t *testing.T) {
	c := start(t, `
clients: {tokens: {tok: {client: acme, plan: pro}}}
limits:
  - {name: api, rate: 10/hour, plans: {pro: 100/hour}, match: {path: /api/}}
  - {name: login, by: ip, rate: 5/hour, match: {method: POST, host: example.com, path: /login}}
  - {name: tenant, by: "header:X-Tenant", rate: 20/hour, match: {path: /t}}`)
	for _, tc := range []struct {
		entries, limit string
		remaining      uint32
	}{
		{"api=alice", "api", 9},
		{"limit=api,user=alice", "api", 8},
		{"user=alice,generic_key=api", "api", 7},
		{"limit=api,client=alice", "api", 6},
		{"limit=api,a=ali,b=ce", "api", 9},
		{"api=bob,plan=pro", "api", 99},
		{"path=/api/x?q=1,token=Bearer tok", "api", 99},
		{"limit=api,token=tok", "api", 98},
		{"method=POST,host=example.com:443,path=/login?next=/,remote_address=2001:db8::1", "login", 4},
		{"login=2001:db8::2", "login", 3},
		{"path=/t,header:x-tenant=blue", "tenant", 19},
		{"tenant=blue", "tenant", 18},
		{"method=GET,host=example.com,path=/login", "", 0},
		{"generic_key=other,path=/api/x", "", 0},
		{"unknown=1", "", 0},
	} {
		st := c.ask(tc.entries).GetStatuses()[0]
		if st.GetCode() != ok || st.GetCurrentLimit().GetName() != tc.limit || st.GetLimitRemaining() != tc.remaining {
			t.Errorf("%s: got %v, want %q with %d left", tc.entries, st, tc.limit, tc.remaining)
		}
	}
}

func TestDescriptorsAreChargedAllOrNone(t *testing.T) {
	c := start(t, "limits: [{name: wide, rate: 10/hour}, {name: narrow, rate: 1/hour}]")
	c.ask("narrow=a")
	r := c.ask("wide=a", "unknown=a", "narrow=a", "wide=b")
	var got []rls.RateLimitResponse_Code
	for _, st := range r.GetStatuses() {
		got = append(got, st.GetCode())
	}
	if r.GetOverallCode() != over || !slices.Equal(got, []rls.RateLimitResponse_Code{ok, ok, over, ok}) {
		t.Errorf("got %v", r)
	}
	for _, st := range c.ask("wide=a", "wide=b", "limit=wide,user=a").GetStatuses() {
		if st.GetLimitRemaining() != 9 {
			t.Errorf("each counter should have been charged once, but got %v", st)
		}
	}
}

func TestHitsAsAPrice(t *testing.T) {
	c := start(t, "limits: [{name: api, rate: 100/90s, cost: 2}]")
	for _, tc := range []struct {
		request   uint32
		own       *wrapperspb.UInt64Value
		code      rls.RateLimitResponse_Code
		remaining uint32
	}{
		{0, nil, ok, 98}, {8, nil, ok, 90}, {8, wrapperspb.UInt64(30), ok, 60}, {8, wrapperspb.UInt64(0), ok, 60},
		{61, nil, over, 60}, {0, wrapperspb.UInt64(math.MaxUint64), over, 60},
	} {
		d := parse("api=a,charge=if_admitted")
		d.HitsAddend = tc.own
		st := must(c.send(tc.request, d)).GetStatuses()[0]
		if st.GetCode() != tc.code || st.GetLimitRemaining() != tc.remaining || st.GetCurrentLimit().GetUnitMultiplier().GetValue() != 90 {
			t.Errorf("%+v: got %v", tc, st)
		}
	}
}

func TestWhatCannotBeServed(t *testing.T) {
	c := start(t, "limits: [{name: slots, concurrency: 1}, {name: api, rate: 2/hour}]")
	for i, want := range []rls.RateLimitResponse_Code{ok, ok, over} {
		if r := c.ask("remote_address=203.0.113.1"); r.GetOverallCode() != want {
			t.Errorf("request %d, which should hold no slot and meet the rate: %v", i, r)
		}
	}
	for _, call := range []struct {
		want        codes.Code
		descriptors []*common.RateLimitDescriptor
	}{
		{codes.FailedPrecondition, []*common.RateLimitDescriptor{parse("slots=a")}},
		{codes.InvalidArgument, []*common.RateLimitDescriptor{parse(strings.Repeat("a=b,", maxListed) + "api=a")}},
		{codes.InvalidArgument, slices.Repeat([]*common.RateLimitDescriptor{parse("api=a")}, maxListed+1)},
		{codes.ResourceExhausted, []*common.RateLimitDescriptor{parse("api=" + strings.Repeat("a", maxMessage))}},
		{codes.OK, []*common.RateLimitDescriptor{{}}},
	} {
		if _, err := c.send(0, call.descriptors...); status.Code(err) != call.want {
			t.Errorf("got %v, want %v", err, call.want)
		}
	}
	if got := c.mistakes(); got[noSlot] != 3 || got[failedCall] != 3 {
		t.Errorf("the mistakes counted are %v", got)
	}
}

func TestHealthFollowsTheNode(t *testing.T) {
	c := start(t, "limits: [{name: api, rate: 2/hour}]")
	check := func() health.HealthCheckResponse_ServingStatus {
		return must(health.NewHealthClient(c.conn).Check(t.Context(), &health.HealthCheckRequest{})).GetStatus()
	}
	before := check()
	_ = c.node.Close()
	_, err := c.send(0, parse("api=a"))
	if after := check(); before != health.HealthCheckResponse_SERVING || after != health.HealthCheckResponse_NOT_SERVING || status.Code(err) != codes.Unavailable {
		t.Errorf("%v, and once closed %v and %v", before, after, err)
	}
}
