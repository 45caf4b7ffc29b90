package grpclimit

import (
	"context"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// Option changes what an interceptor does. The method that an option's function is
// given is the full name, such as /shop.Orders/Create.
type Option func(*options)

type options struct {
	identify func(ctx context.Context, method string) Identity
	amend    func(ctx context.Context, method string, req *node.Request)
	skip     func(ctx context.Context, method string) bool
	refuse   func(context.Context, *node.Result) error
}

// Identity is what the application knows of a call. A zero field leaves the matter
// to the policy.
type Identity = httplimit.Identity

// WithIdentity has the application say who made each call.
func WithIdentity(identify func(ctx context.Context, method string) Identity) Option {
	return func(o *options) { o.identify = identify }
}

// WithRequest lets the application change what the node is asked, as
// [httplimit.WithRequest] does: it gives attributes, terms and explicit limits. Do not
// keep req after the call.
func WithRequest(amend func(ctx context.Context, method string, req *node.Request)) Option {
	return func(o *options) { o.amend = amend }
}

// WithSkip passes the calls for which skip is true, uncounted.
func WithSkip(skip func(ctx context.Context, method string) bool) Option {
	return func(o *options) { o.skip = skip }
}

// WithRefusal gives the error of a refused call. If it returns nil, [Refuse] does.
func WithRefusal(refuse func(context.Context, *node.Result) error) Option {
	return func(o *options) { o.refuse = refuse }
}
