package httplimit

import (
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/realclientip/realclientip-go"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Describe reads a request's route, token and client address as [Middleware] does,
// for a caller of [node.Node.Check].
func Describe(p *policy.Compiled, r *http.Request) node.Request {
	return (&clients{log: slog.New(slog.DiscardHandler)}).describe(p, r)
}

func (x *clients) describe(p *policy.Compiled, r *http.Request) node.Request {
	return node.Request{
		Method: r.Method, Host: r.Host, Path: r.URL.EscapedPath(),
		Token: token(r.Header[p.TokenHeader()]), Addr: x.addr(p, r), Header: r.Header,
	}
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

// clients finds who sent a request, also behind the policy's trusted proxies.
type clients struct {
	log     *slog.Logger
	current atomic.Pointer[trust]
	warned  atomic.Bool
}

// trust is how one policy reads its address header.
type trust struct {
	policy   *policy.Compiled
	strategy realclientip.Strategy // nil if no proxy is trusted
}

func (x *clients) addr(p *policy.Compiled, r *http.Request) netip.Addr {
	peer, values := parsePeer(r.RemoteAddr), r.Header[p.AddressHeader()]
	if len(values) == 0 {
		return peer
	}
	t := x.current.Load()
	if t == nil || t.policy != p {
		t = &trust{policy: p, strategy: newStrategy(p)}
		x.current.Store(t)
	}
	if t.strategy == nil && !x.warned.Load() && !x.warned.Swap(true) {
		x.log.Warn("forwarded requests arrive but no proxy is trusted, so all clients behind a proxy share its address; "+
			"list the proxy under clients.trusted_proxies in the policy", "header", p.AddressHeader(), "peer", r.RemoteAddr)
	}
	if !p.Trusts(peer) {
		return peer
	}
	if addr, ok := soleAddr(values); ok && p.AddressHeader() != "Forwarded" {
		return addr
	}
	if addr, err := netip.ParseAddr(t.strategy.ClientIP(r.Header, r.RemoteAddr)); err == nil {
		return addr
	}
	return peer
}

// soleAddr reads a header of one bare address, which is what a single proxy
// sends, without the allocations of a strategy.
func soleAddr(values []string) (netip.Addr, bool) {
	if len(values) > 1 || strings.ContainsAny(values[0], ",%") {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(values[0])
	return addr, err == nil && !addr.Unmap().IsUnspecified()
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
