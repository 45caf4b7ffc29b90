package httplimit

import (
	"cmp"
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
// of its own. Until one has, requests are spared a new context.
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

// admission is what a limiter tells those that a request meets after it. It never changes.
type admission struct {
	limiter *limiter
	request node.Request
	// result is nil for a preflight that met no limit.
	result *node.Result
	outer  *admission
}

type admissionKey struct{ node *node.Node }

func (a *admission) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, admissionKey{a.limiter.node}, a)
}

// admissionIn returns nil if no limiter of the node has admitted the request.
func admissionIn(ctx context.Context, n *node.Node) *admission {
	a, _ := ctx.Value(admissionKey{n}).(*admission)
	return a
}

// describeRoute reads a request for a route's limit, from the client that an earlier limiter
// has found. A cost and a key are not passed on, since they were meant for other limits.
func (l *limiter) describeRoute(id Identity, amend func(*node.Request), outer *admission) node.Request {
	req, name := outer.request, l.own.names[0]
	req.Cost, req.Key, req.Also, req.Terms, req.DefaultRates = id.Cost, "", nil, nil, nil
	req.Client, req.Plan, req.Priority = cmp.Or(id.Client, req.Client), cmp.Or(id.Plan, req.Plan), cmp.Or(id.Priority, req.Priority)
	for a := outer; a != nil && req.Terms == nil; a = a.outer {
		if terms, given := a.request.Terms[name]; given {
			req.Terms = map[string]policy.Terms{name: terms}
		}
	}
	adapter.Amend(&req, amend)
	req.Also = slices.DeleteFunc(slices.Clone(req.Also), outer.charged)
	return req
}

// charged reports whether this limiter or an earlier one has applied a limit.
func (a *admission) charged(name string) bool {
	return a != nil && (a.limiter.gate.Meets(&a.request, name) || a.outer.charged(name))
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
func (l *limiter) settledBy(outer *admission) bool {
	name := l.own.names[0]
	if outer.result == nil {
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
func (a *admission) giveBack() {
	for ; a != nil; a = a.outer {
		a.result.Finish(node.Cost{Units: 0})
	}
}

// with returns a route's result together with the earlier ones, for the headers.
func (a *admission) with(res *node.Result) *node.Result {
	if a == nil {
		return res
	}
	all := &node.Result{Decision: res.Decision, Limits: res.Limits}
	for ; a != nil; a = a.outer {
		if all.Allowed && a.result.Remaining < all.Remaining || all.Name == "" {
			all.Decision = a.result.Decision
		}
		all.Limits = slices.Concat(a.result.Limits, all.Limits)
	}
	return all
}

// refusal returns the nearest function given to [WithRefusal], or else [Refuse].
func (l *limiter) refusal(outer *admission) func(http.ResponseWriter, *http.Request, *node.Result) {
	switch {
	case l.refuse != nil:
		return l.refuse
	case outer != nil:
		return outer.limiter.refusal(outer.outer)
	}
	return Refuse
}

// pageOrigin returns the origin that may read a refusal, by the nearest [WithCORS].
func (l *limiter) pageOrigin(r *http.Request, outer *admission) string {
	if len(l.cors) == 0 && outer != nil {
		return outer.limiter.pageOrigin(r, outer.outer)
	}
	return l.cors.allowedOrigin(r)
}
