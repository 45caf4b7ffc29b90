package httplimit

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Limit gives one route a limit of its own, at a rate for each client:
//
//	mux.Handle("POST /export", httplimit.Limit(n, "export", policy.PerMinute(10))(export))
//
// The policy either lists the name as an explicit limit, which then says what to count
// by, or has call_site_limits. In all else it is [Named].
func Limit(n *node.Node, name string, rate policy.Rate, opts ...Option) func(http.Handler) http.Handler {
	routesExist.Store(true)
	l := newLimiter(n, opts)
	l.own = &routeLimit{names: []string{name}}
	if !rate.IsZero() {
		l.own.terms = map[string]policy.Terms{name: {Rate: rate}}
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

// routesExist spares a program that has no route's limit a new context for each request.
var routesExist atomic.Bool

// routeLimit is what [Limit] was given.
type routeLimit struct {
	names []string // the one name, as Request.Limits
	terms map[string]policy.Terms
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

// inherit gives a route's request the client that an earlier limiter has found. A cost
// and a key are not passed on, since they were meant for other limits.
func (a *admission) inherit(req *node.Request, own Identity) {
	cost := req.Cost
	*req = a.request
	req.Cost, req.Key, req.Also = cost, "", nil
	own.layOver(req)
}

// narrow makes a request one for the route's limit. One client's terms beat the route's.
func (own *routeLimit) narrow(req *node.Request) {
	req.Limits = own.names
	name := own.names[0]
	switch {
	case own.terms == nil:
	case len(req.Terms) == 0:
		req.Terms = own.terms
	default:
		req.Terms = maps.Clone(req.Terms)
		req.Terms[name] = req.Terms[name].Or(own.terms[name])
	}
}

// settledBy reports whether an earlier limiter has left the route's limit nothing to do.
func (l *limiter) settledBy(outer *admission) bool {
	name := l.own.names[0]
	for a := outer; a != nil; a = a.outer {
		if a.result == nil {
			return true
		}
		if !l.gate.Meets(&a.request, name) {
			continue
		}
		if l.own.terms != nil || l.identify != nil || l.amend != nil {
			l.node.ReportMistake("route_limit_charged", name, "a route's limit has been charged before the request reaches the "+
				"route, so the route's own rate and options do not apply; give it explicit: true in the policy, or another name")
		}
		return true
	}
	return false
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
