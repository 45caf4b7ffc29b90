// Package adapter is what the HTTP middleware and the gRPC interceptors share, so
// that a client has one identity and one bill under both protocols.
package adapter

import (
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
)

// Gate reads requests under whichever policy a node has in force. It is safe for
// concurrent use.
type Gate struct {
	node     *node.Node
	failures rate.Sometimes
}

// NewGate returns a gate for n.
func NewGate(n *node.Node) *Gate {
	return &Gate{node: n, failures: rate.Sometimes{Interval: time.Minute}}
}

// Describe fills an empty req with what the node is asked about a request. It reads the
// request, and then lets the application amend what was read.
func (g *Gate) Describe(req *node.Request, r *http.Request, route Route, amend func()) {
	p := g.node.Policy()
	fault := describe(p, req, r, route)
	addr := req.Addr
	amend()
	if fault != noFault {
		g.report(fault, p, addr, req.Client != "" || req.Token != "" || req.Key != "")
	}
}

// WarnOpen logs, at most once a minute, that a check failed and its request was let through.
func (g *Gate) WarnOpen(err error) {
	g.failures.Do(func() { g.node.Logger().Warn("requests are passing unlimited", "error", err) })
}

// report tells the node that a request is counted under an address that is not its client's.
func (g *Gate) report(fault addressFault, p *compiled.Policy, addr netip.Addr, named bool) {
	switch fault {
	case untrustedProxy:
		g.node.ReportMistake("untrusted_proxy", addr.String(), "an address that is not trusted forwards requests, so all clients "+
			"behind it share a counter; if it is your proxy, list it under clients.trusted_proxies in the policy")
	case unreadableHeader:
		g.node.ReportMistake("unreadable_address", p.Clients.AddressHeader, "a trusted proxy sends an address that cannot be read, "+
			"so such clients share the proxy's; check what the proxy writes in this header")
	case missingHeader:
		g.node.ReportMistake("missing_address", p.Clients.AddressHeader, "a trusted proxy sends X-Forwarded-For but not the policy's "+
			"clients.address_header, so its clients share its address; have the proxy send this header, or name another")
	case noPeer:
		if !named {
			g.node.ReportMistake("no_peer_address", "", "a peer's address cannot be read, as on a Unix socket, "+
				"so such clients share one counter; name them by token or with WithIdentity")
		}
	}
}
