// Package adapter is what the HTTP middleware and the gRPC interceptors share, so
// that a client has one identity and one bill under both protocols.
package adapter

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Gate reads requests under whichever policy a node has in force. It is safe for
// concurrent use.
type Gate struct {
	node     *node.Node
	reader   atomic.Pointer[reader]
	warned   [noPeer + 1]sync.Once
	failures rate.Sometimes
}

// NewGate returns a gate for n.
func NewGate(n *node.Node) *Gate {
	return &Gate{node: n, failures: rate.Sometimes{Interval: time.Minute}}
}

// Identity has the fields of httplimit.Identity, which documents them.
type Identity struct {
	Client, Plan string
	Cost         int64
	Priority     policy.Priority
}

// Describe returns what the node is asked about a request.
func (g *Gate) Describe(r *http.Request, route Route, id Identity) node.Request {
	x := g.reader.Load()
	if p := g.node.Policy(); x == nil || x.policy != p {
		x = newReader(p)
		g.reader.Store(x)
	}
	req, fault := x.describe(r, route)
	if fault != noFault {
		g.warnOfAddress(fault, r, x.policy, id.Client != "" || req.Token != "")
	}
	req.Client, req.Plan, req.Priority = id.Client, id.Plan, id.Priority
	// Any other cost, such as an unknown ContentLength, would be an error, and so pass for free.
	if id.Cost > 0 || id.Cost == node.NoCost {
		req.Cost = id.Cost
	}
	return req
}

// WarnOpen logs, at most once a minute, that a check failed and its request was let through.
func (g *Gate) WarnOpen(err error) {
	g.failures.Do(func() { g.node.Logger().Warn("requests are passing unlimited", "error", err) })
}

// warnOfAddress reports that a request is counted under an address that is not its client's.
func (g *Gate) warnOfAddress(fault addressFault, r *http.Request, p *policy.Compiled, named bool) {
	if fault == noPeer && named {
		return
	}
	g.warned[fault].Do(func() {
		g.node.Logger().Warn(fault.advice(), "header", p.AddressHeader(), "peer", r.RemoteAddr)
	})
}
