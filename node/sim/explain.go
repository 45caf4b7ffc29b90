package sim

import (
	"context"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Explanation is what one limit makes of a request.
type Explanation struct {
	// Limit is the limit's index in the policy.
	Limit int
	// As is what the request is counted by: the limit's first dimension, or what that
	// falls back on.
	As policy.By
	// Client is the name that is counted, if any. A Key is not repeated, as it may be a secret.
	Client string
	// Addr is the address that is counted, if any, before [Cluster.Group] widens it.
	Addr netip.Addr
	// Tier is the index of the terms, for [compiled.Limit.Tier].
	Tier int
	// Cost is what the request is charged, unless it is exempt or the tier is unlimited.
	Cost int64
	// Exempt says that the client or its address is exempt from the limit.
	Exempt bool
	// Counter is equal for just those requests that the limit counts together. It is a digest.
	Counter [16]byte
	// Missing is the first dimension that the request has no value for, if any.
	Missing policy.By
}

// Explain appends to dst an Explanation for each limit that the request names, or
// else that its route matches. It charges and counts nothing, and the answer
// depends on the policy alone.
func (c *Cluster) Explain(dst []Explanation, req node.Request) ([]Explanation, error) {
	m := c.members[0]
	if m.spare == nil {
		m.spare = new(check)
	}
	err := m.replica.Settings.Decider().Explain(context.Background(), (*decide.Request)(&req), &m.spare.Check, func(e decide.Explanation) {
		dst = append(dst, Explanation(e))
	})
	return dst, err
}

// Group returns the addresses that count as one client with addr: itself, its IPv6
// prefix, or the IPv4 address that it stands for, as behind NAT64.
func (c *Cluster) Group(addr netip.Addr) netip.Prefix {
	return c.members[0].replica.Settings.Decider().Group(addr.Unmap())
}
