package adapter

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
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

// try returns the error of a request that names only one limit.
func (g *Gate) try(ctx context.Context, req node.Request, name string) error {
	req.Limits, req.Also = []string{name}, nil
	_, err := g.node.Peek(ctx, req)
	return err
}

// usableTerms returns those of a request's terms or default rates that suit their limits.
func usableTerms[T policy.Terms | policy.Rate](ctx context.Context, g *Gate, req *node.Request, given map[string]T) map[string]T {
	usable := maps.Clone(given)
	for name := range given {
		if err := g.try(ctx, *req, name); errors.Is(err, node.ErrBadTerms) {
			g.node.ReportMistake("unusable_terms", name, "the application gives terms that are not applied: "+err.Error())
			delete(usable, name)
		}
	}
	return usable
}

// usable returns those of some limits that the node can apply to a request.
func (g *Gate) usable(ctx context.Context, req *node.Request, names []string) (usable []string) {
	for _, name := range names {
		if err := g.try(ctx, *req, name); err != nil {
			g.node.ReportMistake("unusable_limit", name, "the application names a limit that does not apply; list it in the "+
				"policy, or give it terms and set call_site_limits: true there: "+err.Error())
			continue
		}
		usable = append(usable, name)
	}
	return usable
}

// Meets reports whether a request names a limit, or matches it.
func (g *Gate) Meets(req *node.Request, name string) bool {
	for l := range LimitsOf(g.node.Policy(), req) {
		if l.Name == name {
			return true
		}
	}
	return slices.Contains(req.Limits, name) || slices.Contains(req.Also, name)
}

// Watcher returns the name of a limit of the request's that has count_status or
// reset_status, or "" if there is none.
func (g *Gate) Watcher(req *node.Request) string {
	p := g.node.Policy()
	if !p.WatchesStatus {
		return ""
	}
	for l := range LimitsOf(p, req) {
		if l.WatchesStatus() {
			return l.Name
		}
	}
	return ""
}

// LimitNames returns the limits that a request names or matches, listed in the policy or not.
func LimitNames(p *compiled.Policy, req *node.Request) []string {
	names := slices.Concat(req.Limits, req.Also)
	if len(req.Limits) == 0 {
		for _, hit := range p.Match(nil, req.Method, req.Host, req.Path).Hits {
			names = append(names, p.Limits[hit.Limit].Name)
		}
	}
	return names
}

// LimitsOf yields the policy's limits that a request names or matches.
func LimitsOf(p *compiled.Policy, req *node.Request) iter.Seq[*compiled.Limit] {
	return func(yield func(*compiled.Limit) bool) {
		for _, names := range [...][]string{req.Limits, req.Also} {
			for _, name := range names {
				if l, listed := p.LimitNamed(name); listed && !yield(l) {
					return
				}
			}
		}
		if len(req.Limits) > 0 {
			return
		}
		var room [8]compiled.Hit
		for _, hit := range p.Match(room[:0], req.Method, req.Host, req.Path).Hits {
			if !yield(p.Limits[hit.Limit]) {
				return
			}
		}
	}
}
