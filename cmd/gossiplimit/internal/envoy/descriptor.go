package envoy

import (
	"math"
	"net/http"
	"net/netip"
	"strings"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// requestOf reads a descriptor. It is known if it names a limit, or if it does
// nothing but describe a request. The error is a gRPC status.
func requestOf(p *policy.Compiled, d *common.RateLimitDescriptor, hits uint32) (req node.Request, known bool, err error) {
	if d.GetIsNegativeHits() {
		return req, false, status.Error(codes.Unimplemented, "is_negative_hits is not supported")
	}
	req.Cost = int64(hits)
	if own := d.GetHitsAddend(); own != nil {
		if req.Cost = int64(min(own.GetValue(), math.MaxInt64)); req.Cost == 0 {
			req.Cost = node.NoCost
		}
	}
	var keys []string
	for _, e := range d.GetEntries() {
		key, value := e.GetKey(), e.GetValue()
		if fill(&req, key, value) {
			continue
		}
		names := key == "limit" || key == "generic_key"
		l, found := p.LimitNamed(value)
		if !names || !found {
			l, found = p.LimitNamed(key)
			keys = append(keys, value)
		}
		if !found {
			continue
		}
		if l.Algorithm() == bucket.Concurrency {
			return req, false, status.Errorf(codes.FailedPrecondition,
				"limit %q counts requests in flight, and Envoy does not say when one ends: name a limit of rate", l.Name())
		}
		req.Limits = append(req.Limits, l.Name())
	}
	// No header's value holds a NUL, so different lists give different keys.
	req.Key = strings.Join(keys, "\x00")
	return req, len(req.Limits) > 0 || len(keys) == 0 && len(d.GetEntries()) > 0, nil
}

// fill reports whether an entry describes the request, and if so notes it.
func fill(req *node.Request, key, value string) bool {
	switch key {
	case "remote_address":
		req.Addr, _ = netip.ParseAddr(value) // requests with no valid address share one counter
	case "method":
		req.Method = value
	case "host":
		req.Host = value
	case "path":
		req.Path, _, _ = strings.Cut(value, "?")
	case "token":
		if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") {
			value = token
		}
		req.Token = strings.TrimSpace(value)
	case "client":
		req.Client = value
	case "plan":
		req.Plan = value
	default:
		name := policy.By(key).Header()
		if name == "" {
			return false
		}
		if req.Header == nil {
			req.Header = make(http.Header)
		}
		http.Header(req.Header).Add(name, value)
	}
	return true
}
