package adapter

import (
	"context"
	"errors"
	"maps"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Check asks the node about a request. Terms and names of the application's that the node
// cannot apply are reported and taken out of req, so that they do not turn its limits off.
func (g *Gate) Check(ctx context.Context, req *node.Request, res *node.Result) error {
	if req.Cost < 0 && req.Cost != node.NoCost {
		req.Cost = 0 // such as an unknown ContentLength, which would be an error, and so pass for free
	}
	err := g.node.CheckInto(ctx, *req, res)
	if !errors.Is(err, node.ErrBadTerms) && !errors.Is(err, node.ErrUnknownLimit) {
		return err
	}
	bare := *req
	bare.Terms = nil // or their faults would be taken for a default rate's
	req.DefaultRates = usableTerms(ctx, g, &bare, req.DefaultRates)
	req.Terms = usableTerms(ctx, g, req, req.Terms)
	limits, also := g.usable(ctx, req, req.Limits), g.usable(ctx, req, req.Also)
	if len(limits) == 0 && len(req.Limits) > 0 {
		// A request that names no limit would meet all those that match.
		limits = also
		if len(limits) == 0 {
			return err
		}
	}
	req.Limits, req.Also = limits, also
	return g.node.CheckInto(ctx, *req, res)
}

// Try returns the error that a request would get if it named only one limit. It charges nothing.
func Try(ctx context.Context, n *node.Node, req node.Request, name string) error {
	req.Limits = []string{name}
	req.Also = nil
	_, err := n.Peek(ctx, req)
	return err
}

// usableTerms returns those of a request's terms or default rates that suit their limits.
func usableTerms[T policy.Terms | policy.Rate](ctx context.Context, g *Gate, req *node.Request, given map[string]T) map[string]T {
	usable := maps.Clone(given)
	for name := range given {
		if err := Try(ctx, g.node, *req, name); errors.Is(err, node.ErrBadTerms) {
			g.node.ReportMistake("unusable_terms", name, "the application gives terms that are not applied: "+err.Error())
			delete(usable, name)
		}
	}
	return usable
}

// usable returns those of some limits that the node can apply to a request.
func (g *Gate) usable(ctx context.Context, req *node.Request, names []string) (usable []string) {
	for _, name := range names {
		if err := Try(ctx, g.node, *req, name); err != nil {
			g.node.ReportMistake("unusable_limit", name, "the application names a limit that does not apply; list it in the "+
				"policy, or give it terms and set call_site_limits: true there: "+err.Error())
			continue
		}
		usable = append(usable, name)
	}
	return usable
}
