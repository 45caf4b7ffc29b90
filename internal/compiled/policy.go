package compiled

import (
	"bytes"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/internal/netrange"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Policy is a valid policy, indexed for use on every request. Its fields are only to be
// read. Only Marshal, Warnings and CallSiteLimit allocate.
type Policy struct {
	// Limits is in the policy's order.
	Limits []*Limit
	// Clients has its defaults filled in, and the canonical names of its headers.
	Clients policy.Clients
	// Exemptions is who is exempt from every limit. Exempt paths show in [Policy.Match].
	Exemptions Exemptions
	// CallSiteLimits lets a request name a limit that is not listed, and give its terms.
	CallSiteLimits bool
	// TopPriority is the highest class that the policy can give a request, which is at
	// least normal. It is unset if the policy sets no priority.
	TopPriority policy.Priority
	// These are set if any limit counts by header:Host, and if any goes by the status.
	CountsByHostHeader, WatchesStatus bool

	// source is in canonical form, and text is source as YAML.
	source *policy.Policy
	text   []byte

	byName     map[string]*Limit
	accounts   map[policy.TokenDigest]policy.Account
	proxies    netrange.Set
	routes     routes
	priorities priorities
	// plans has each plan that is named anywhere but on a token.
	plans map[string]bool
}

// LimitNamed returns the limit of that name.
func (c *Policy) LimitNamed(name string) (*Limit, bool) {
	l, ok := c.byName[name]
	return l, ok
}

// Account returns the account of the token with this SHA-256 digest. An account
// listed with no plan has the default plan.
func (c *Policy) Account(token policy.TokenDigest) (policy.Account, bool) {
	a, ok := c.accounts[token]
	return a, ok
}

// HasClient reports whether a client of that name owns a listed token. It reads them all.
func (c *Policy) HasClient(name string) bool {
	for _, a := range c.accounts {
		if a.Client == name {
			return true
		}
	}
	return false
}

// NamesPlan reports whether a plan means anything to the policy: it is the default plan,
// or has terms, a priority or a reservation. So does "", which is no plan.
func (c *Policy) NamesPlan(plan string) bool { return c.plans[plan] }

// TrustsProxies reports whether any proxy is trusted.
func (c *Policy) TrustsProxies() bool { return len(c.proxies) > 0 }

// Trusts reports whether addr is a trusted proxy.
func (c *Policy) Trusts(addr netip.Addr) bool { return c.proxies.Contains(addr) }

// Marshal returns canonical YAML that parses to the same policy. Every token
// in it is a digest, and equal policies give equal bytes.
func (c *Policy) Marshal() []byte { return bytes.Clone(c.text) }

// Exemptions is a set of addresses and clients that are not limited.
type Exemptions struct {
	addresses netrange.Set
	names     map[string]bool
	digests   map[policy.TokenDigest]bool
}

func newExemptions(source policy.Exempt) Exemptions {
	e := Exemptions{netrange.NewSet(source.Addresses), map[string]bool{}, map[policy.TokenDigest]bool{}}
	for _, client := range source.Clients {
		if digest, ok := parseDigest(client); ok {
			e.digests[digest] = true
		} else {
			e.names[client] = true
		}
	}
	return e
}

// Empty reports whether no one is exempt.
func (e *Exemptions) Empty() bool { return len(e.addresses)+len(e.names)+len(e.digests) == 0 }

// Address reports whether addr is exempt.
func (e *Exemptions) Address(addr netip.Addr) bool { return e.addresses.Contains(addr) }

// Client reports whether the client of that name is exempt. The name must come
// from an account or the application, never from the request as sent.
func (e *Exemptions) Client(name string) bool { return e.names[name] }

// Token reports whether the token with this SHA-256 digest is exempt.
func (e *Exemptions) Token(token policy.TokenDigest) bool { return e.digests[token] }
