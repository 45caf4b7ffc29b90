package adapter

import (
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node"
)

// UsualLimits is room enough for the limits of most requests, so that they can be listed on the stack.
const UsualLimits = 8

// LimitNames appends to dst the limits that a request names or matches, listed in the policy or not.
func LimitNames(dst []string, p *compiled.Policy, req *node.Request) []string {
	dst = append(dst, req.Limits...)
	dst = append(dst, req.Also...)
	if len(req.Limits) > 0 {
		return dst
	}
	var room [UsualLimits]compiled.Hit
	for _, hit := range p.Match(room[:0], req.Method, req.Host, req.Path).Hits {
		dst = append(dst, p.Limits[hit.Limit].Name)
	}
	return dst
}

// TellsApart reports whether a request is sure to have a counter of its own under a limit.
// One that a node is only told of, as by Envoy or the HTTP API, may leave out what the
// limit counts by. The node itself reports a value that is missing, but for a lone header's.
func TellsApart(p *compiled.Policy, l *compiled.Limit, req *node.Request) bool {
	if req.Addr.IsValid() {
		return true
	}
	for i, d := range l.Dimensions {
		if (i > 0 || req.Key == "") && !gives(p, d, req) {
			return false
		}
	}
	return true
}

// gives reports whether a request with no address has a value for a dimension.
func gives(p *compiled.Policy, d compiled.Dimension, req *node.Request) bool {
	switch d.Kind {
	case compiled.DimensionIP:
		return false
	case compiled.DimensionToken:
		return req.Token != "" || req.TokenDigest != nil || req.Client != ""
	case compiled.DimensionClient:
		return req.Client != "" || hasAccount(p, req)
	case compiled.DimensionHeader:
		return len(req.Header[d.Name]) > 0 && req.Header[d.Name][0] != ""
	}
	return true
}

func hasAccount(p *compiled.Policy, req *node.Request) (listed bool) {
	if req.TokenDigest != nil {
		_, listed = p.Account(*req.TokenDigest)
		return listed
	}
	_, listed = p.Account(scheme.Digest(p, req.Token))
	return listed
}
