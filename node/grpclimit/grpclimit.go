// Package grpclimit applies a node's policy to a gRPC server.
//
// A call meets the limits that match a POST to its full method name, such as
// /shop.Orders/Create, and its metadata serves as headers. A stream is one request,
// checked when it opens. A refused call ends with RESOURCE_EXHAUSTED, or with
// UNAVAILABLE if the service is short of capacity, and never reaches its handler.
// The trailer grpc-retry-pushback-ms tells a client's retry policy how long to wait.
// A fault of the limiter's own, such as a closed node, lets calls through.
package grpclimit

import (
	"context"
	"net/http"
	"net/url"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// UnaryServerInterceptor limits unary calls by whichever policy n has in force.
//
// A concurrency slot is freed when the handler returns or panics, or when the
// client goes away, whichever comes first.
func UnaryServerInterceptor(n *node.Node, opts ...Option) grpc.UnaryServerInterceptor {
	l := newLimiter(n, opts)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
		err = l.serve(ctx, info.FullMethod, func(ctx context.Context) error {
			resp, err = handler(ctx, req)
			return err
		})
		return resp, err
	}
}

// StreamServerInterceptor is [UnaryServerInterceptor] for streams. A stream holds
// its slots for as long as it is open.
func StreamServerInterceptor(n *node.Node, opts ...Option) grpc.StreamServerInterceptor {
	l := newLimiter(n, opts)
	return func(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return l.serve(ss.Context(), info.FullMethod, func(ctx context.Context) error {
			return handler(srv, stream{ServerStream: ss, ctx: ctx})
		})
	}
}

// SetCost gives the true cost of the call that ctx belongs to. It replaces what was
// charged on admission, once the handler ends, even if the client has gone by then.
// It may be called again, from any goroutine, and the last cost given for a limit counts.
//
// It reports false if no interceptor checked the call, or if its handler has ended.
func SetCost(ctx context.Context, cost node.Cost) bool { return adapter.SetCost(ctx, cost) }

type stream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s stream) Context() context.Context { return s.ctx }

type limiter struct {
	options
	gate *adapter.Gate
}

func newLimiter(n *node.Node, opts []Option) *limiter {
	l := &limiter{gate: adapter.NewGate(n), options: options{refuse: Refuse}}
	for _, opt := range opts {
		opt(&l.options)
	}
	return l
}

func (l *limiter) serve(ctx context.Context, method string, handle func(context.Context) error) error {
	if l.skip != nil && l.skip(ctx, method) {
		return handle(ctx)
	}
	req, res := l.describe(ctx, method), new(node.Result)
	err := l.gate.Check(ctx, req, res)
	switch {
	case err != nil && ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case err != nil:
		l.gate.WarnOpen(err)
		return handle(ctx)
	case !res.Allowed:
		return l.reject(ctx, res)
	}
	bill := new(adapter.Bill)
	bill.Open(ctx)
	defer bill.Settle(res, adapter.NoStatus)
	defer adapter.FreeOnCancel(ctx, res)()
	err = handle(bill)
	adapter.SetStatus(bill, httpStatus(err))
	return err
}

// httpStatus returns the status that count_status and reset_status see for a handler's error.
func httpStatus(err error) int {
	st, isStatus := status.FromError(err)
	if !isStatus {
		st = status.FromContextError(err) // as the server does
	}
	return httplimit.StatusOfCode(st.Code())
}

// describe reads a call as the HTTP/2 request that it is, so that a client has one
// identity under both protocols.
func (l *limiter) describe(ctx context.Context, method string) *node.Request {
	md, _ := metadata.FromIncomingContext(ctx)
	r := http.Request{Method: http.MethodPost, URL: &url.URL{Path: method}, Header: make(http.Header, len(md))}
	for key, values := range md {
		r.Header[http.CanonicalHeaderKey(key)] = values
	}
	if authority := md[":authority"]; len(authority) > 0 {
		r.Host = authority[0]
	}
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		r.RemoteAddr = p.Addr.String()
	}
	var req node.Request
	l.gate.Describe(&req, &r, adapter.OwnRoute, func() {
		if l.identify != nil {
			id := l.identify(ctx, method)
			req.Client, req.Plan, req.Priority, req.Cost = id.Client, id.Plan, id.Priority, id.Cost
		}
		if l.amend != nil {
			l.amend(ctx, method, &req)
		}
	})
	return &req
}
