// Package httplimit applies a node's policy to net/http handlers.
//
// It works out who sent a request, asks the node, and sets the RateLimit headers.
// A refused request gets 429, or 503 if the service is short of capacity. Its body
// is not read, and it never reaches the handler. A fault of the limiter's own, such
// as a closed node, lets requests through.
package httplimit

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/node"
)

// Middleware limits requests by whichever policy n has in force when they arrive.
//
// A concurrency slot is freed when the handler returns or panics, or when the
// client goes away, whichever comes first.
func Middleware(n *node.Node, opts ...Option) func(http.Handler) http.Handler {
	l := &limiter{node: n, options: options{route: ownRoute, refuse: Refuse}, failures: rate.Sometimes{Interval: time.Minute}}
	for _, opt := range opts {
		opt(&l.options)
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.serve(w, r, next) })
	}
}

type limiter struct {
	options
	node     *node.Node
	reader   atomic.Pointer[reader]
	warning  sync.Once
	failures rate.Sometimes
}

func (l *limiter) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if l.skip != nil && l.skip(r) {
		next.ServeHTTP(w, r)
		return
	}
	ctx := r.Context()
	res, err := l.node.Check(ctx, l.describe(r))
	switch {
	case err == nil && res.Allowed:
		l.admit(w, r, next, res)
	case err == nil:
		setHeaders(w.Header(), res, time.Now())
		leaveUnread(w, r)
		l.refuse(w, r, res)
	case ctx.Err() != nil:
		// After a deadline the client is still there, and must not be told 200.
		leaveUnread(w, r)
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		l.failures.Do(func() { l.node.Logger().Warn("requests are passing unlimited", "error", err) })
		next.ServeHTTP(w, r)
	}
}

func (l *limiter) describe(r *http.Request) node.Request {
	x := l.reader.Load()
	if p := l.node.Policy(); x == nil || x.policy != p {
		x = newReader(p, l.warnUntrusted)
		l.reader.Store(x)
	}
	req := x.describe(r, l.route)
	if l.identify != nil {
		id := l.identify(r)
		req.Client, req.Plan, req.Priority = id.Client, id.Plan, id.Priority
		// Any other cost, such as an unknown ContentLength, would be an error, and so pass for free.
		if id.Cost > 0 || id.Cost == node.NoCost {
			req.Cost = id.Cost
		}
	}
	return req
}

func (l *limiter) warnUntrusted(r *http.Request) {
	l.warning.Do(func() {
		l.node.Logger().Warn("forwarded requests arrive but no proxy is trusted, so all clients behind a proxy share its address; "+
			"list the proxy under clients.trusted_proxies in the policy", "peer", r.RemoteAddr)
	})
}

func (l *limiter) admit(w http.ResponseWriter, r *http.Request, next http.Handler, res *node.Result) {
	var costs *bill
	if l.trueCost {
		costs = new(bill)
		r = r.WithContext(context.WithValue(r.Context(), billKey{}, costs))
	}
	defer costs.settle(res)
	if holdsSlot(res) {
		stop := freeOnCancel(r.Context(), res, costs)
		defer stop()
	}
	setHeaders(w.Header(), res, time.Now())
	next.ServeHTTP(w, r)
}

func holdsSlot(res *node.Result) bool {
	for i := range res.Limits {
		if res.Limits[i].Concurrent {
			return true
		}
	}
	return false
}

// freeOnCancel frees the slots of a client that goes away, even if its handler
// takes no notice.
func freeOnCancel(ctx context.Context, res *node.Result, costs *bill) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			costs.settle(res)
		}
	})
}

// leaveUnread keeps an HTTP/1 server from waiting for the request's body before it
// answers, which it does in order to use the connection again.
func leaveUnread(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		w.Header().Set("Connection", "close")
	}
}
