package httplimit

import (
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/realclientip/realclientip-go"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Describe reads a request's route, token and client address as [Middleware] does,
// for a caller of [node.Node.Check].
func Describe(p *policy.Compiled, r *http.Request) node.Request {
	return newReader(p, func(*http.Request) {}).describe(r, ownRoute)
}

func ownRoute(r *http.Request) (method, host, path string) {
	return r.Method, r.Host, r.URL.EscapedPath()
}

// reader reads requests for one policy.
type reader struct {
	policy   *policy.Compiled
	strategy realclientip.Strategy // nil if no proxy is trusted
	// untrusted is told of each forwarded request, if no proxy is trusted.
	untrusted func(*http.Request)
	// byHost says that a limit counts by the Host header, which net/http keeps apart from the rest.
	byHost bool
}

func newReader(p *policy.Compiled, untrusted func(*http.Request)) *reader {
	x := &reader{policy: p, strategy: newStrategy(p), untrusted: untrusted}
	for i := range p.NumLimits() {
		x.byHost = x.byHost || p.Limit(i).Header() == "Host"
	}
	return x
}

func (x *reader) describe(r *http.Request, route func(*http.Request) (method, host, path string)) node.Request {
	req := node.Request{Token: token(r.Header[x.policy.TokenHeader()]), Addr: x.addr(r), Header: r.Header}
	req.Method, req.Host, req.Path = route(r)
	if x.byHost {
		req.Header = make(map[string][]string, len(r.Header)+1)
		maps.Copy(req.Header, r.Header)
		req.Header["Host"] = []string{strings.ToLower(req.Host)}
	}
	return req
}

// token reads the values of the token's header. Any scheme but Bearer stays part
// of the token.
func token(values []string) string {
	if len(values) == 0 {
		return ""
	}
	if scheme, rest, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimLeft(rest, " \t")
	}
	return values[0]
}

func (x *reader) addr(r *http.Request) netip.Addr {
	p := x.policy
	peer, values := parsePeer(r.RemoteAddr), r.Header[p.AddressHeader()]
	if len(values) == 0 {
		return peer
	}
	if x.strategy == nil {
		x.untrusted(r)
	}
	if !p.Trusts(peer) {
		return peer
	}
	if addr, ok := soleAddr(values); ok && p.AddressHeader() != "Forwarded" {
		return addr
	}
	if addr, err := netip.ParseAddr(x.strategy.ClientIP(r.Header, r.RemoteAddr)); err == nil {
		return addr
	}
	return peer
}

// soleAddr reads a header of one bare address, which is what a single proxy
// sends, without the allocations of a strategy.
func soleAddr(values []string) (netip.Addr, bool) {
	if len(values) > 1 || strings.Contains(values[0], ",") {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(values[0])
	return addr, err == nil && addr.Zone() == "" && !addr.Unmap().IsUnspecified()
}

func newStrategy(p *policy.Compiled) realclientip.Strategy {
	var ranges []net.IPNet
	for _, prefix := range p.TrustedProxies() {
		ranges = append(ranges, net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())})
	}
	// The constructors fail only for a header of the other kind.
	switch header := p.AddressHeader(); {
	case len(ranges) == 0:
		return nil
	case header == "X-Forwarded-For" || header == "Forwarded":
		// A client that is itself in a trusted range is the address that the last proxy saw.
		return realclientip.NewChainStrategy(
			realclientip.Must(realclientip.NewRightmostTrustedRangeStrategy(header, ranges)),
			realclientip.Must(realclientip.NewRightmostTrustedCountStrategy(header, 1)))
	default:
		return realclientip.Must(realclientip.NewSingleIPHeaderStrategy(header))
	}
}

// parsePeer reads a RemoteAddr, which other middleware may have left with no port.
// A Unix socket's peer gives the zero address.
func parsePeer(remote string) netip.Addr {
	if peer, err := netip.ParseAddrPort(remote); err == nil {
		return peer.Addr()
	}
	addr, _ := netip.ParseAddr(remote)
	return addr
}
