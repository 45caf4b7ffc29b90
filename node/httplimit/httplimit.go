// Package httplimit applies a node's policy to net/http handlers.
//
// It works out who sent a request, asks the node, and sets the RateLimit headers.
// A refused request gets 429, or 503 if the service is short of capacity. Its body
// is not read, and it never reaches the handler. A fault of the limiter's own, such
// as a closed node, lets requests through.
package httplimit

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/adapter"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Middleware limits requests by whichever policy n has in force when they arrive.
//
// A concurrency slot is freed when the handler returns or panics, or when the
// client goes away, whichever comes first.
func Middleware(n *node.Node, opts ...Option) func(http.Handler) http.Handler {
	l := &limiter{node: n, gate: adapter.NewGate(n), options: options{route: adapter.OwnRoute, refuse: Refuse}}
	for _, opt := range opts {
		opt(&l.options)
	}
	l.cors = newCORS(l.origins, n.Logger())
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.serve(w, r, next) })
	}
}

// Describe reads a request's route, token and client address as [Middleware] does,
// for a caller of [node.Node.Check].
func Describe(p *policy.Compiled, r *http.Request) node.Request { return adapter.Describe(p, r) }

// Token returns the token in a value of the policy's token header, as [Middleware]
// reads it, for a caller that has the value and no request.
func Token(p *policy.Compiled, value string) string { return adapter.Token(p, value) }

// RegisterScheme gives the usual spelling of an authentication scheme, such as MyScheme.
// Every adapter in the process then reads a token of that scheme in this spelling, however
// it was sent. Well-known schemes need no call, unless your tokens spell them otherwise.
func RegisterScheme(spelling string) { adapter.RegisterScheme(spelling) }

// SetCost gives the true cost of the request that ctx belongs to. It replaces what
// was charged on admission, once the handler ends, even if the client has gone by
// then. It may be called again, from any goroutine, and the last cost given for a
// limit counts.
//
// It reports false if the cost cannot be settled: the middleware lacks
// [WithTrueCost] or did not check the request, or the handler has ended.
func SetCost(ctx context.Context, cost node.Cost) bool { return adapter.SetCost(ctx, cost) }

type limiter struct {
	options
	node *node.Node
	gate *adapter.Gate
	cors cors
	// The pool halves a request's garbage.
	exchanges sync.Pool
}

// exchange is the working memory of one request.
type exchange struct {
	result node.Result
	fields fields
}

func (l *limiter) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if l.skip != nil && l.skip(r) {
		next.ServeHTTP(w, r)
		return
	}
	var id Identity
	if l.identify != nil {
		id = l.identify(r)
	}
	req := l.gate.Describe(r, l.route, adapter.Identity(id))
	origin := l.cors.allowedOrigin(r)
	if origin != "" && isPreflight(r, &req) {
		req.Limits = preflightLimits(l.node.Policy(), &req)
		if len(req.Limits) == 0 {
			next.ServeHTTP(w, r)
			return
		}
	}
	ctx := r.Context()
	x, ok := l.exchanges.Get().(*exchange)
	if !ok {
		x = new(exchange)
	}
	res := &x.result
	err := l.node.CheckInto(ctx, req, res)
	switch {
	case err == nil && res.Allowed:
		exposeFields(w.Header(), origin)
		l.admit(w, r, next, x)
	case err == nil:
		x.fields.set(w.Header(), res, time.Now())
		shareRefusal(w.Header(), origin)
		leaveUnread(w, r)
		l.refuse(w, r, res)
		l.exchanges.Put(x)
	case ctx.Err() != nil:
		// The request was not checked, so it is not served. Its client may still be
		// listening, and must not be told 200.
		shareRefusal(w.Header(), origin)
		leaveUnread(w, r)
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		l.gate.WarnOpen(err)
		next.ServeHTTP(w, r)
	}
}

func (l *limiter) admit(w http.ResponseWriter, r *http.Request, next http.Handler, x *exchange) {
	ctx, res := r.Context(), &x.result
	var bill *adapter.Bill
	if l.trueCost {
		ctx, bill = adapter.WithBill(ctx)
		r = r.WithContext(ctx)
	}
	stop := adapter.FreeOnCancel(ctx, res)
	defer func() {
		unshared := stop()
		if bill.Settle(res); unshared {
			l.exchanges.Put(x)
		}
	}()
	x.fields.set(w.Header(), res, time.Now())
	next.ServeHTTP(w, r)
}

// leaveUnread keeps an HTTP/1 server from waiting for the request's body before it
// answers, which it does in order to use the connection again.
func leaveUnread(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		w.Header().Set("Connection", "close")
	}
}
