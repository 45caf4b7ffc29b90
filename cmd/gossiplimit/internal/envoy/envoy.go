// Package envoy serves Envoy's rate limit service, version 3.
package envoy

import (
	"context"
	"errors"
	"math"
	"strconv"
	"sync"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node"
)

const (
	maxDescriptors = 64
	maxMessage     = 256 << 10
	maxStreams     = 4096 // on one connection
)

// NewServer returns a server of the rate limit service and of gRPC health, which
// follows ready. It believes what its callers say, so only the gateway should be
// able to reach it.
func NewServer(n *node.Node, ready func() bool) *grpc.Server {
	s := grpc.NewServer(grpc.MaxRecvMsgSize(maxMessage), grpc.MaxConcurrentStreams(maxStreams))
	rls.RegisterRateLimitServiceServer(s, &service{node: n})
	health.RegisterHealthServer(s, readiness{ready: ready})
	return s
}

type service struct {
	rls.UnimplementedRateLimitServiceServer
	node      *node.Node
	warnSlots sync.Once
}

// ShouldRateLimit charges the limits of all of the descriptors, or of none.
func (s *service) ShouldRateLimit(ctx context.Context, in *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	if count := len(in.GetDescriptors()); count > maxDescriptors {
		return nil, status.Errorf(codes.InvalidArgument, "the request has %d descriptors: send at most %d", count, maxDescriptors)
	}
	out, policy := &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}, s.node.Policy()
	var reqs []node.Request
	var statuses []*rls.RateLimitResponse_DescriptorStatus // of reqs
	for _, descriptor := range in.GetDescriptors() {
		st := &rls.RateLimitResponse_DescriptorStatus{Code: rls.RateLimitResponse_OK}
		out.Statuses = append(out.Statuses, st)
		req, known, err := requestOf(policy, descriptor, in.GetHitsAddend())
		if err != nil {
			return nil, err
		}
		if known {
			reqs, statuses = append(reqs, req), append(statuses, st)
		}
	}
	result, each, err := s.node.CheckAll(ctx, reqs...)
	switch {
	case errors.Is(err, node.ErrClosed), errors.Is(err, node.ErrUnknownLimit): // the policy has just changed
		return nil, status.Error(codes.Unavailable, err.Error())
	case err != nil:
		return nil, status.FromContextError(err).Err()
	}
	s.release(result)
	for i, d := range each {
		describe(statuses[i], d)
	}
	if !result.Allowed {
		out.OverallCode = rls.RateLimitResponse_OVER_LIMIT
	}
	if result.RetryAfter > 0 {
		seconds := strconv.FormatInt(int64(wholeSeconds(result.RetryAfter)/time.Second), 10)
		out.ResponseHeadersToAdd = []*core.HeaderValue{{Key: "retry-after", Value: seconds}}
	}
	return out, nil
}

// release frees slots at once, since Envoy does not say when a request ends. To
// fail the call instead would turn off the request's limits of rate as well.
func (s *service) release(result *node.Result) {
	result.Finish()
	for _, d := range result.Limits {
		if d.Concurrent {
			s.warnSlots.Do(func() {
				s.node.Logger().Warn("requests from Envoy hold no concurrency slot, as it does not say when they end; "+
					"use serve -upstream or the middleware for this limit", "limit", d.Name)
			})
		}
	}
}

func describe(st *rls.RateLimitResponse_DescriptorStatus, d node.Decision) {
	if !d.Allowed {
		st.Code = rls.RateLimitResponse_OVER_LIMIT
	}
	if d.Name == "" || d.Concurrent {
		return
	}
	st.CurrentLimit, st.LimitRemaining = currentLimit(d), saturate(d.Remaining)
	// Envoy drops the fraction, and would tell a client to return too soon.
	st.DurationUntilReset = durationpb.New(wholeSeconds(max(d.ResetAfter, d.RetryAfter)))
}

func wholeSeconds(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }

func saturate(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }

// currentLimit gives a window in the longest unit that divides it. One that is no
// whole number of seconds has no unit.
func currentLimit(d node.Decision) *rls.RateLimitResponse_RateLimit {
	limit := &rls.RateLimitResponse_RateLimit{Name: d.Name, RequestsPerUnit: saturate(d.Limit)}
	for _, u := range [...]struct {
		length time.Duration
		unit   rls.RateLimitResponse_RateLimit_Unit
	}{
		{365 * bucket.Day, rls.RateLimitResponse_RateLimit_YEAR},
		{bucket.Month, rls.RateLimitResponse_RateLimit_MONTH},
		{7 * bucket.Day, rls.RateLimitResponse_RateLimit_WEEK},
		{bucket.Day, rls.RateLimitResponse_RateLimit_DAY},
		{time.Hour, rls.RateLimitResponse_RateLimit_HOUR},
		{time.Minute, rls.RateLimitResponse_RateLimit_MINUTE},
		{time.Second, rls.RateLimitResponse_RateLimit_SECOND},
	} {
		if d.Window >= u.length && d.Window%u.length == 0 {
			if limit.Unit = u.unit; d.Window > u.length {
				limit.UnitMultiplier = wrapperspb.UInt32(uint32(d.Window / u.length))
			}
			break
		}
	}
	return limit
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
