package httplimit

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Option changes what [Middleware] does.
type Option func(*options)

type options struct {
	identify func(*http.Request) Identity
	amend    func(*http.Request, *node.Request)
	route    func(*http.Request) (method, host, path string)
	skip     func(*http.Request) bool
	refuse   func(http.ResponseWriter, *http.Request, *node.Result)
	origins  []string

	unseenResponse bool
}

// tell adds to req what the application knows.
func (o *options) tell(r *http.Request, req *node.Request) {
	if o.identify != nil {
		id := o.identify(r)
		req.Client = cmp.Or(id.Client, req.Client)
		req.Plan = cmp.Or(id.Plan, req.Plan)
		req.Priority = cmp.Or(id.Priority, req.Priority)
		req.Cost = id.Cost
	}
	if o.amend != nil {
		o.amend(r, req)
	}
}

// Identity is what the application knows of a request. A zero field leaves the
// matter to the policy, so the zero Identity is an anonymous request.
type Identity struct {
	// Client is a name that the application has verified, such as a user's ID.
	// Limits by client count it, in place of the token's account or the address.
	Client string
	// Plan beats the plan of the token's account.
	Plan string
	// Cost, if above 0 or [node.NoCost], replaces the policy's cost under every limit of rate.
	Cost int64
	// Priority beats the policy's.
	Priority policy.Priority
}

// WithIdentity has the application say who sent each request.
func WithIdentity(identify func(*http.Request) Identity) Option {
	return func(o *options) { o.identify = identify }
}

// WithRequest lets the application change what the node is asked, after the middleware
// has read the request. It gives attributes in req.Attrs, one client's terms in req.Terms,
// and explicit limits in req.Also. It may also set all that an [Identity] has.
//
// Any map that req holds already may be shared: replace it, and do not write to it. Do not
// keep req after the call.
func WithRequest(amend func(r *http.Request, req *node.Request)) Option {
	return func(o *options) { o.amend = amend }
}

// WithUnseenResponse is for a handler that only tells a gateway to pass a request on, so
// that its status is not the application's. Every request then counts under a limit with
// count_status or reset_status, and none holds a slot. Both are reported as mistakes.
func WithUnseenResponse() Option {
	return func(o *options) { o.unseenResponse = true }
}

// WithRoute matches limits on another route than the request's own, as when a
// gateway asks about a request that it holds. The path is as it was sent: still
// escaped, and without the query.
func WithRoute(route func(*http.Request) (method, host, path string)) Option {
	return func(o *options) { o.route = route }
}

// WithSkip passes the requests for which skip is true, uncounted and with no headers.
func WithSkip(skip func(*http.Request) bool) Option {
	return func(o *options) { o.skip = skip }
}

// WithRefusal answers refused requests in place of [Refuse]. The RateLimit headers
// and Retry-After are already set, and refuse writes the status and the body.
func WithRefusal(refuse func(http.ResponseWriter, *http.Request, *node.Result)) Option {
	if refuse == nil {
		refuse = Refuse
	}
	// The middleware reuses its Result, and the application may keep the one it is given.
	withCopy := func(w http.ResponseWriter, r *http.Request, res *node.Result) {
		refuse(w, r, &node.Result{Decision: res.Decision, Limits: slices.Clone(res.Limits)})
	}
	return func(o *options) { o.refuse = withCopy }
}

// WithTrueCost does nothing.
//
// Deprecated: [SetCost] needs no option.
func WithTrueCost() Option { return func(*options) {} }

// WithCORS suits the limiter to pages that call from these origins. Each is a scheme, a
// host and any port, such as https://app.example.com, or * for every origin. Their
// preflights meet only the limits that name the method OPTIONS, and they can read
// refusals. The handler still answers preflights, and decides who may read its own responses.
func WithCORS(origins ...string) Option {
	return func(o *options) { o.origins = append(o.origins, origins...) }
}
