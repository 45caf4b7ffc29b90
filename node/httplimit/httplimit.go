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
// It reports false if the cost cannot be settled: the middleware did not check the
// request, or the handler has ended.
func SetCost(ctx context.Context, cost node.Cost) bool { return adapter.SetCost(ctx, cost) }

// limiter is one use of [Middleware] or [Limit].
type limiter struct {
	options
	node *node.Node
	gate *adapter.Gate
	cors cors
	own  *routeLimit // nil for Middleware
	// routesExist is shared by the node's limiters.
	routesExist *atomic.Bool
	// visits has those that are over. The pool halves a request's garbage.
	visits sync.Pool
}

// visit is one request's way through one limiter.
type visit struct {
	*limiter
	// outer is the request's visit to an earlier limiter of the node, if this one is a route's.
	outer   *visit
	request node.Request
	result  node.Result
	// free marks a preflight that met no limit, and so has no result.
	free   bool
	fields fields
}

func newLimiter(n *node.Node, opts []Option) *limiter {
	l := &limiter{node: n, gate: adapter.NewGate(n), routesExist: routeFlag(n), options: options{route: adapter.OwnRoute}}
	for _, opt := range opts {
		opt(&l.options)
	}
	l.cors = newCORS(l.origins, n.Logger())
	l.visits.New = func() any { return &visit{limiter: l} }
	return l
}

func (l *limiter) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var outer *visit
		if l.own != nil {
			outer = visitIn(r.Context(), l.node)
		}
		if l.skip != nil && l.skip(r) || outer != nil && l.settledBy(outer) {
			next.ServeHTTP(w, r)
			return
		}
		v := l.visits.Get().(*visit)
		v.outer = outer
		v.serve(w, r, next)
	})
}

// recycle is for a visit that nothing else refers to. No token outlives its request.
func (v *visit) recycle() {
	v.request = node.Request{}
	v.outer = nil
	v.visits.Put(v)
}

func (v *visit) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx, req := r.Context(), &v.request
	v.describe(r)
	origin := v.pageOrigin(r)
	if origin != "" && isPreflight(r, req) {
		req.Limits = preflightLimits(v.node.Policy(), req)
		req.Also = nil
		if len(req.Limits) == 0 || v.own != nil {
			v.free = true
			next.ServeHTTP(w, r.WithContext(v.into(ctx)))
			return
		}
	}
	switch err := v.gate.Check(ctx, req, &v.result); {
	case err == nil && v.result.Allowed:
		exposeFields(w.Header(), origin)
		v.fields.set(w.Header(), v.overall(), time.Now())
		v.admit(w, r, next)
	case err == nil:
		v.outer.giveBack()
		res := v.overall()
		v.fields.set(w.Header(), res, time.Now())
		turnAway(w, r, origin)
		v.refusal()(w, r, res)
		v.recycle()
	case ctx.Err() != nil:
		// The request was not checked, so it is not served. Its client may still be
		// listening, and must not be told 200.
		turnAway(w, r, origin)
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		v.gate.WarnOpen(err)
		next.ServeHTTP(w, r)
	}
}

func (v *visit) describe(r *http.Request) {
	if v.outer != nil {
		v.inherit(r)
	} else {
		v.gate.Describe(&v.request, r, v.route, func() { v.tell(r, &v.request) })
	}
	if v.own != nil {
		v.own.narrow(&v.request)
	}
}

// admitted is a request as its handler gets it, and its context, in one allocation.
type admitted struct {
	request http.Request
	bill    adapter.Bill
}

// admit runs the handler, and settles the request when it ends.
func (v *visit) admit(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx := r.Context()
	// A context may outlive its request, so a visit that is in one is never used again.
	inContext := v.routesExist.Load()
	if inContext {
		ctx = v.into(ctx)
	}
	a := new(admitted)
	a.bill.Open(ctx)
	a.request = *r.WithContext(&a.bill)
	if v.unseenResponse {
		v.reportSlots(&v.result)
	}
	var watch *statusWatch
	stop := adapter.FreeOnCancel(ctx, &v.result)
	defer func() {
		unshared := stop() && !inContext
		a.bill.Settle(&v.result, watch.status())
		if unshared {
			v.recycle()
		}
		a.handBack(r)
	}()
	if limit := v.watcher(); limit != "" {
		watch = &statusWatch{request: &a.request, header: w.Header()}
		v.serveWatched(w, next, watch, limit)
		return
	}
	next.ServeHTTP(w, &a.request)
}

// handBack gives the original request what a handler leaves for its callers: tracing
// reads the pattern, and the server deletes the form's temporary files.
func (a *admitted) handBack(r *http.Request) {
	if r.Pattern != a.request.Pattern {
		r.Pattern = a.request.Pattern
	}
	if r.MultipartForm != a.request.MultipartForm {
		r.MultipartForm = a.request.MultipartForm
	}
}

func (l *limiter) reportSlots(res *node.Result) {
	for i := range res.Limits {
		if res.Limits[i].Concurrent {
			l.node.ReportMistake("slot_unheld", res.Limits[i].Name, "a gateway does not say when a request ends, so its requests "+
				"hold no concurrency slot; use serve -upstream, the HTTP API or the middleware for this limit")
		}
	}
}

// turnAway prepares the response to a request that will not reach the handler.
func turnAway(w http.ResponseWriter, r *http.Request, origin string) {
	shareRefusal(w.Header(), origin)
	// An HTTP/1 server would wait for the body before it answers, to use the connection again.
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		w.Header().Set("Connection", "close")
	}
}
