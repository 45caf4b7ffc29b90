package adapter

import (
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"

	"github.com/realclientip/realclientip-go"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Route gives the method, the host and the escaped path that limits match on.
type Route func(*http.Request) (method, host, path string)

// OwnRoute is the route that a request was sent to.
func OwnRoute(r *http.Request) (method, host, path string) {
	return r.Method, r.Host, r.URL.EscapedPath()
}

// Describe reads one request under a policy. A [Gate] prepares the policy once for many.
func Describe(p *policy.Compiled, r *http.Request) node.Request {
	return newReader(p).describe(r, OwnRoute)
}

// reader reads requests for one policy.
type reader struct {
	policy     *policy.Compiled
	trustsNone bool
	// strategy is built for the first request that has come through a chain of proxies.
	strategy func() realclientip.Strategy
	// byHost says that a limit counts by the Host header, which net/http keeps apart from the rest.
	byHost bool
}

func newReader(p *policy.Compiled) *reader {
	x := &reader{
		policy: p, trustsNone: len(p.TrustedProxies()) == 0,
		strategy: sync.OnceValue(func() realclientip.Strategy { return newStrategy(p) }),
	}
	for i := range p.NumLimits() {
		x.byHost = x.byHost || p.Limit(i).Header() == "Host"
	}
	return x
}

func (x *reader) describe(r *http.Request, route Route) node.Request {
	req := node.Request{Token: token(r.Header[x.policy.TokenHeader()]), Addr: x.addr(r), Header: r.Header}
	req.Method, req.Host, req.Path = route(r)
	if x.byHost {
		req.Header = make(map[string][]string, len(r.Header)+1)
		maps.Copy(req.Header, r.Header)
		req.Header["Host"] = []string{hostName(req.Host)}
	}
	return req
}

// hostName drops what routers ignore in a host, or each spelling would have a counter.
func hostName(host string) string {
	return strings.ToLower(strings.TrimRight((&url.URL{Host: host}).Hostname(), "."))
}

// token reads the values of the token's header. Any scheme but Bearer stays part
// of the token. HTTP/2 keeps the space around a value, which the next hop drops.
func token(values []string) string {
	const scheme, space = "Bearer", " \t"
	if len(values) == 0 {
		return ""
	}
	value := strings.TrimSpace(values[0])
	if len(value) >= len(scheme) && strings.EqualFold(value[:len(scheme)], scheme) {
		if rest := value[len(scheme):]; rest == "" || rest[0] == ' ' || rest[0] == '\t' {
			return strings.TrimLeft(rest, space)
		}
	}
	return value
}

func (x *reader) addr(r *http.Request) netip.Addr {
	p := x.policy
	peer, values := parsePeer(r.RemoteAddr), r.Header[p.AddressHeader()]
	if len(values) == 0 || !p.Trusts(peer) {
		return peer
	}
	if addr, ok := soleAddr(values); ok && p.AddressHeader() != "Forwarded" {
		return addr
	}
	if addr, err := netip.ParseAddr(x.strategy().ClientIP(r.Header, r.RemoteAddr)); err == nil {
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
	header := p.AddressHeader()
	if header != "X-Forwarded-For" && header != "Forwarded" {
		return realclientip.Must(realclientip.NewSingleIPHeaderStrategy(header))
	}
	// A client that is itself in a trusted range is the address that the last proxy saw.
	return realclientip.NewChainStrategy(
		realclientip.Must(realclientip.NewRightmostTrustedRangeStrategy(header, ranges)),
		realclientip.Must(realclientip.NewRightmostTrustedCountStrategy(header, 1)))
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
