package sim

import (
	"context"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
)

// Explanation is what one limit makes of a request: whom it counts, on which terms and at what cost.
type Explanation = check.Explanation

// Explain appends to dst an Explanation for each limit that the request names, or
// else that its route matches. It charges and counts nothing, and the answer
// depends on the policy alone.
func (c *Cluster) Explain(dst []Explanation, req node.Request) ([]Explanation, error) {
	return c.members[0].replica.Settings.Rules().Explain(context.Background(), dst, &req)
}

// Group returns the addresses that count as one client with addr: itself, its IPv6
// prefix, or the IPv4 address that it stands for, as behind NAT64.
func (c *Cluster) Group(addr netip.Addr) netip.Prefix {
	return c.members[0].replica.Settings.Rules().Group(addr.Unmap())
}
