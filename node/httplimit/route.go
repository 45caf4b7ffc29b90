package httplimit

import (
	"context"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Limit gives one route a limit of its own, at a rate for each client:
//
//	mux.Handle("POST /export", httplimit.Limit(n, "export", policy.PerMinute(10))(export))
//
// The policy either lists the name as an explicit limit, which then says what to count
// by, or has call_site_limits. The rate stands in for the limit's own, so a plan, an override,
// the plan source and the request's terms all beat it. In all else it is [Named].
func Limit(n *node.Node, name string, rate policy.Rate, opts ...Option) func(http.Handler) http.Handler {
	l := newLimiter(n, opts)
	l.routesExist.Store(true)
	l.own = &routeLimit{names: []string{name}}
	if !rate.IsZero() {
		l.own.rates = map[string]policy.Rate{name: rate}
	}
	return l.wrap
}

// Named applies one of the policy's limits to one route. Routes that give the same name
// share its counters.
//
// Inside a [Middleware] of the same node, it takes that one's client, plan, priority,
// attributes, terms and refusal. It charges no limit that has been charged already, the
// headers tell of both, and a request that it refuses gets its earlier charges back.
func Named(n *node.Node, name string, opts ...Option) func(http.Handler) http.Handler {
	return Limit(n, name, policy.Rate{}, opts...)
}

// routeFlags has an *atomic.Bool for each live node, which says that a route has a limit
// of its own. Until one has, visits stay out of contexts, and can be used again.
var routeFlags sync.Map

func routeFlag(n *node.Node) *atomic.Bool {
	key := weak.Make(n)
	flag, known := routeFlags.LoadOrStore(key, new(atomic.Bool))
	if !known {
		runtime.AddCleanup(n, func(key weak.Pointer[node.Node]) { routeFlags.Delete(key) }, key)
	}
	return flag.(*atomic.Bool)
}

// routeLimit is what [Limit] was given.
type routeLimit struct {
	names []string               // the one name, as Request.Limits
	rates map[string]policy.Rate // as Request.DefaultRates
}

type visitKey struct{ node *node.Node }

// into tells the limiters that the request meets next of this visit, which must not change afterwards.
func (v *visit) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, visitKey{v.node}, v)
}

// visitIn returns nil if no limiter of the node has admitted the request.
func visitIn(ctx context.Context, n *node.Node) *visit {
	v, _ := ctx.Value(visitKey{n}).(*visit)
	return v
}

// inherit describes a request for a route's limit, from the client that an earlier limiter
// has found. A cost and a key are not passed on, since they were meant for other limits.
func (v *visit) inherit(r *http.Request) {
	req, name := &v.request, v.own.names[0]
	*req = v.outer.request
	req.Cost, req.Key = 0, ""
	req.Also, req.Terms, req.DefaultRates = nil, nil, nil
	for o := v.outer; o != nil && req.Terms == nil; o = o.outer {
		if terms, given := o.request.Terms[name]; given {
			req.Terms = map[string]policy.Terms{name: terms}
		}
	}
	v.tell(r, req)
	req.Also = slices.DeleteFunc(slices.Clone(req.Also), v.outer.charged)
}

// charged reports whether this visit or an earlier one has applied a limit.
func (v *visit) charged(name string) bool {
	var room [adapter.UsualLimits]string
	for ; v != nil; v = v.outer {
		if slices.Contains(adapter.LimitNames(room[:0], v.node.Policy(), &v.request), name) {
			return true
		}
	}
	return false
}

// narrow makes a request one for the route's limit.
func (own *routeLimit) narrow(req *node.Request) {
	req.Limits = own.names
	switch {
	case own.rates == nil:
	case len(req.DefaultRates) == 0:
		req.DefaultRates = own.rates
	default:
		req.DefaultRates = maps.Clone(req.DefaultRates)
		maps.Copy(req.DefaultRates, own.rates)
	}
}

// settledBy reports whether an earlier limiter has left the route's limit nothing to do.
func (l *limiter) settledBy(outer *visit) bool {
	name := l.own.names[0]
	if outer.free {
		return true
	}
	if !outer.charged(name) {
		return false
	}
	if l.own.rates != nil || l.identify != nil || l.amend != nil {
		l.node.ReportMistake("route_limit_charged", name, "a route's limit has been charged before the request reaches the "+
			"route, so the route's own rate and options do not apply; give it explicit: true in the policy, or another name")
	}
	return true
}

// giveBack undoes the charges of a request that a route's limit has refused.
func (v *visit) giveBack() {
	for ; v != nil; v = v.outer {
		v.result.Finish(node.Cost{Units: 0})
	}
}

// overall returns the result together with the earlier ones, for the headers.
func (v *visit) overall() *node.Result {
	if v.outer == nil {
		return &v.result
	}
	all := &node.Result{Decision: v.result.Decision, Limits: v.result.Limits}
	for o := v.outer; o != nil; o = o.outer {
		if all.Allowed && o.result.Remaining < all.Remaining || all.Name == "" {
			all.Decision = o.result.Decision
		}
		all.Limits = slices.Concat(o.result.Limits, all.Limits)
	}
	return all
}

// refusal returns the nearest function given to [WithRefusal], or else [Refuse].
func (v *visit) refusal() func(http.ResponseWriter, *http.Request, *node.Result) {
	for ; v != nil; v = v.outer {
		if v.refuse != nil {
			return v.refuse
		}
	}
	return Refuse
}

// pageOrigin returns the origin that may read a refusal, by the nearest [WithCORS].
func (v *visit) pageOrigin(r *http.Request) string {
	for ; v != nil; v = v.outer {
		if len(v.cors) > 0 {
			return v.cors.allowedOrigin(r)
		}
	}
	return ""
}
