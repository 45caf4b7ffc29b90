package grpclimit_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/grpclimit"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestTheApplicationGivesLimits(t *testing.T) {
	n := start(t, `limits: [{name: models, by: ["attr:model", "cookie:s"], rate: 1/hour, explicit: true, hidden: true}]`)
	c := serve(t, n, grpclimit.WithRequest(func(ctx context.Context, _ string, req *node.Request) {
		req.Attrs = map[string]string{"model": metadata.ValueFromIncomingContext(ctx, "model")[0]}
		req.Also, req.Terms = []string{"models"}, map[string]policy.Terms{"models": {Rate: policy.PerHour(2)}}
	}))
	for _, md := range [][]string{{"model", "a", "cookie", "s=1"}, {"model", "b", "cookie", "s=1"}, {"model", "a", "cookie", "s=2"}} {
		for _, want := range []codes.Code{codes.OK, codes.OK, codes.ResourceExhausted} {
			if got := call(t, c, md...); got.Code() != want || strings.Contains(got.Proto().String(), "models") {
				t.Errorf("%v: got %v, want %v", md, got.Proto(), want)
			}
		}
	}
}

func TestACodeCountsAsItsHTTPStatus(t *testing.T) {
	intercept := grpclimit.UnaryServerInterceptor(start(t, "limits: [{name: login, by: global, rate: 2/hour, count_status: [401, 403], reset_status: [200]}]"))
	end := func(code codes.Code) codes.Code {
		_, err := intercept(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: "/auth.Auth/Login"},
			func(context.Context, any) (any, error) { return nil, status.Error(code, "") })
		return status.Code(err)
	}
	for i, code := range []codes.Code{
		codes.NotFound, codes.NotFound, codes.Internal, codes.Unauthenticated, codes.OK, codes.Unauthenticated, codes.PermissionDenied,
	} {
		if got := end(code); got != code {
			t.Fatalf("call %d ends with %v, want %v", i, got, code)
		}
	}
	if got := end(codes.OK); got != codes.ResourceExhausted {
		t.Errorf("after two failures a call ends with %v", got)
	}
}
