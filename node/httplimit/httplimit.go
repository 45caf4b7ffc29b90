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
	"sync/atomic"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node"
)

// Middleware limits requests by whichever policy n has in force when they arrive.
//
// A concurrency slot is freed when the handler returns or panics, or when the
// client goes away, whichever comes first.
func Middleware(n *node.Node, opts ...Option) func(http.Handler) http.Handler {
	return newLimiter(n, opts).wrap
}

// UsualToken returns the spelling under which a node counts a token, unless a plan source
// or an override has it just as it was sent.
func UsualToken(p *compiled.Policy, token string) string { return scheme.Usual(p, token) }

// RegisterScheme gives the usual spelling of an authentication scheme, such as MyScheme.
// Every node in the process then counts a token of that scheme in this spelling, however
// it was sent. Well-known schemes need no call, unless your tokens spell them otherwise.
func RegisterScheme(spelling string) { scheme.Register(spelling) }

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
	own  *routeLimit // nil for Middleware
	// routesExist is shared by the node's limiters.
	routesExist *atomic.Bool
	// The pool halves a request's garbage.
	exchanges sync.Pool
}

// exchange is the working memory of one request.
type exchange struct {
	result node.Result
	fields fields
}

func newLimiter(n *node.Node, opts []Option) *limiter {
	l := &limiter{node: n, gate: adapter.NewGate(n), routesExist: routeFlag(n), options: options{route: adapter.OwnRoute}}
	for _, opt := range opts {
		opt(&l.options)
	}
	l.cors = newCORS(l.origins, n.Logger())
	return l
}

func (l *limiter) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.serve(w, r, next) })
}

func (l *limiter) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx := r.Context()
	var outer *admission
	if l.own != nil {
		outer = admissionIn(ctx, l.node)
	}
	if l.skip != nil && l.skip(r) || outer != nil && l.settledBy(outer) {
		next.ServeHTTP(w, r)
		return
	}
	var req node.Request
	l.describe(r, &req, outer)
	origin := l.pageOrigin(r, outer)
	if origin != "" && isPreflight(r, &req) {
		req.Limits, req.Also = preflightLimits(l.node.Policy(), &req), nil
		if len(req.Limits) == 0 || l.own != nil {
			next.ServeHTTP(w, r.WithContext((&admission{limiter: l}).into(ctx)))
			return
		}
	}
	x, ok := l.exchanges.Get().(*exchange)
	if !ok {
		x = new(exchange)
	}
	res := &x.result
	err := l.gate.Check(ctx, &req, res)
	switch {
	case err == nil && res.Allowed:
		exposeFields(w.Header(), origin)
		x.fields.set(w.Header(), outer.with(res), time.Now())
		l.admit(w, r, next, x, &req, outer)
	case err == nil:
		outer.giveBack()
		res = outer.with(res)
		x.fields.set(w.Header(), res, time.Now())
		shareRefusal(w.Header(), origin)
		leaveUnread(w, r)
		l.refusal(outer)(w, r, res)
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

func (l *limiter) describe(r *http.Request, req *node.Request, outer *admission) {
	var id Identity
	if l.identify != nil {
		id = l.identify(r)
	}
	var amend func(*node.Request)
	if l.amend != nil {
		amend = func(req *node.Request) { l.amend(r, req) }
	}
	if outer != nil {
		*req = l.describeRoute(id, amend, outer)
	} else {
		l.gate.Describe(req, r, l.route, adapter.Identity(id), amend)
	}
	if l.own != nil {
		l.own.narrow(req)
	}
}

func (l *limiter) admit(w http.ResponseWriter, r *http.Request, next http.Handler, x *exchange, req *node.Request, outer *admission) {
	ctx, res := r.Context(), &x.result
	var bill *adapter.Bill
	if outer != nil {
		bill = adapter.BillIn(ctx)
	}
	ownsBill := l.trueCost && bill == nil
	if ownsBill {
		ctx, bill = adapter.WithBill(ctx)
	}
	// A context may outlive its request, so a Result that is in one is never used again.
	inContext := l.routesExist.Load()
	if inContext {
		ctx = (&admission{limiter: l, request: *req, result: res, outer: outer}).into(ctx)
	}
	if ownsBill || inContext {
		r = r.WithContext(ctx)
	}
	if l.unseenResponse {
		l.reportSlots(res)
	}
	var watch *statusWatch
	stop := adapter.FreeOnCancel(ctx, res)
	defer func() {
		unshared := stop() && !inContext
		if ownsBill {
			bill.Close()
		}
		bill.Settle(res, watch.status())
		if unshared {
			l.exchanges.Put(x)
		}
	}()
	if limit := l.gate.Watcher(req); limit != "" {
		watch = &statusWatch{request: r}
		l.serveWatched(w, next, watch, limit)
		return
	}
	next.ServeHTTP(w, r)
}

func (l *limiter) reportSlots(res *node.Result) {
	for i := range res.Limits {
		if res.Limits[i].Concurrent {
			l.node.ReportMistake("slot_unheld", res.Limits[i].Name, "a gateway does not say when a request ends, so its requests "+
				"hold no concurrency slot; use serve -upstream, the HTTP API or the middleware for this limit")
		}
	}
}

// leaveUnread keeps an HTTP/1 server from waiting for the request's body before it
// answers, which it does in order to use the connection again.
func leaveUnread(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		w.Header().Set("Connection", "close")
	}
}
