package envoy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
)

type service struct {
	rls.UnimplementedRateLimitServiceServer
	node *node.Node
}

// question is a descriptor that the node is asked about, and the place for its answer.
type question struct {
	*descriptor
	status *rls.RateLimitResponse_DescriptorStatus
}

// ShouldRateLimit gives back the negative hits, and then decides on the other
// descriptors together.
func (s *service) ShouldRateLimit(ctx context.Context, in *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	if len(in.GetDescriptors()) > maxListed {
		return nil, s.fail(codes.InvalidArgument, fmt.Sprintf("a call has too many descriptors: send at most %d", maxListed))
	}
	if slices.ContainsFunc(in.GetDescriptors(), func(d *common.RateLimitDescriptor) bool { return len(d.GetEntries()) > maxListed }) {
		return nil, s.fail(codes.InvalidArgument, fmt.Sprintf("a descriptor has too many entries: send at most %d", maxListed))
	}
	out, p := &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}, s.node.Policy()
	var checks, refunds []question
	descriptors := readCall(p, in)
	for i := range descriptors {
		q := question{&descriptors[i], &rls.RateLimitResponse_DescriptorStatus{Code: rls.RateLimitResponse_OK}}
		out.Statuses = append(out.Statuses, q.status)
		if err := s.refuseSlots(p, q.req.Limits); err != nil {
			return nil, err
		}
		s.audit(p, q.descriptor)
		switch {
		case !q.understood():
		case q.source.GetIsNegativeHits():
			refunds = append(refunds, q)
		default:
			checks = append(checks, q)
		}
	}
	if err := s.refund(ctx, refunds); err != nil {
		return nil, s.statusOf(err)
	}
	decision, err := s.check(ctx, p, checks)
	if err != nil {
		return nil, s.statusOf(err)
	}
	if !decision.Allowed {
		out.OverallCode = rls.RateLimitResponse_OVER_LIMIT
	}
	if decision.RetryAfter > 0 {
		seconds := strconv.FormatInt(int64(wholeSeconds(decision.RetryAfter)/time.Second), 10)
		out.ResponseHeadersToAdd = []*core.HeaderValue{{Key: "retry-after", Value: seconds}}
	}
	return out, nil
}

func (s *service) check(ctx context.Context, p *compiled.Policy, questions []question) (node.Decision, error) {
	reqs := make([]node.Request, len(questions))
	var spent []node.Request
	overdrawn := false
	for i, q := range questions {
		reqs[i] = q.req
		s.learn(p, q.descriptor)
		if s.spent(p, q.descriptor) {
			spent = append(spent, q.req)
			overdrawn = overdrawn || s.exceeds(ctx, q.req, q.req.Cost)
		}
		// No hits ask whether any of a budget is left, but the node admits a cost of
		// nothing until the budget is overdrawn.
		if q.req.Cost == node.NoCost && s.exceeds(ctx, q.req, 1) {
			reqs[i].Cost = 1
		}
	}
	// Hits that are sure to be refused count first, so that the answer's wait allows for them.
	if overdrawn {
		if err := s.node.Charge(ctx, spent...); err != nil {
			return node.Decision{}, err
		}
	}
	result, each, err := s.node.CheckAll(ctx, reqs...)
	if err != nil {
		return node.Decision{}, err
	}
	s.release(result)
	for i, d := range each {
		describe(questions[i].status, d)
	}
	if !result.Allowed && !overdrawn {
		err = s.node.Charge(ctx, spent...)
	}
	return result.Decision, err
}

// exceeds reports whether a cost does not fit one of a request's limits of rate. It
// leaves an error to the check that follows.
func (s *service) exceeds(ctx context.Context, req node.Request, cost int64) bool {
	req.Cost = cost
	d, err := s.node.Peek(ctx, req)
	return err == nil && !d.Concurrent && (d.Reason == node.ReasonLimited || d.Reason == node.ReasonTooCostly || d.Reason == node.ReasonShed)
}

// refund answers OK whatever is left, as envoyproxy/ratelimit does.
func (s *service) refund(ctx context.Context, questions []question) error {
	reqs := make([]node.Request, len(questions))
	for i, q := range questions {
		reqs[i] = q.req
	}
	if err := s.node.Refund(ctx, reqs...); err != nil {
		return err
	}
	for _, q := range questions {
		q.req.Cost = node.NoCost
		after, err := s.node.Peek(ctx, q.req)
		if err != nil {
			return err
		}
		after.Allowed = true
		describe(q.status, after)
	}
	return nil
}

func (s *service) refuseSlots(p *compiled.Policy, names []string) error {
	for _, name := range names {
		if l, listed := p.LimitNamed(name); listed && l.Algorithm == bucket.Concurrency {
			return s.fail(codes.FailedPrecondition,
				fmt.Sprintf("limit %q counts requests in flight, and Envoy does not say when one ends: name a limit of rate", name))
		}
	}
	return nil
}

// release frees slots at once, since Envoy does not say when a request ends. To
// fail the call instead would turn off the request's limits of rate as well.
func (s *service) release(result *node.Result) {
	result.Finish()
	for _, d := range result.Limits {
		if d.Concurrent {
			s.node.ReportMistake(noSlot, d.Name, noSlotAdvice)
		}
	}
}

// fail reports the cause here as well, since Envoy logs none.
func (s *service) fail(code codes.Code, cause string) error {
	s.node.ReportMistake(failedCall, cause, "a call from Envoy fails, and by default Envoy then admits the request; "+cause)
	return status.Error(code, cause)
}

func (s *service) statusOf(err error) error {
	// A limit is unknown if the policy has just changed.
	if errors.Is(err, node.ErrClosed) || errors.Is(err, node.ErrUnknownLimit) {
		return status.Error(codes.Unavailable, err.Error())
	}
	if errors.Is(err, node.ErrBadTerms) {
		return s.fail(codes.InvalidArgument, err.Error())
	}
	return status.FromContextError(err).Err()
}
