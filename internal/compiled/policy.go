package compiled

import (
	"bytes"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/internal/netrange"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Policy is a valid policy, indexed for use on every request.
// Only Marshal, Warnings and CallSiteLimit allocate.
type Policy struct {
	// source is in canonical form, and text is source as YAML.
	source *policy.Policy
	text   []byte

	limits     []*Limit
	byName     map[string]*Limit
	accounts   map[policy.TokenDigest]policy.Account
	proxies    netrange.Set
	exempt     Exemptions
	routes     routes
	priorities priorities
	// plans has each plan that is named anywhere but on a token.
	plans map[string]bool
	// topPriority is the highest that the policy sets anywhere, or unset.
	topPriority policy.Priority
	// These are set if any limit counts by the Host header, and if any goes by the status.
	byHostHeader, watchesStatus bool
}

// NumLimits returns how many limits there are.
func (c *Policy) NumLimits() int { return len(c.limits) }

// Limit returns limit i, in the policy's order.
func (c *Policy) Limit(i int) *Limit { return c.limits[i] }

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

// NumTokens returns how many tokens the policy lists.
func (c *Policy) NumTokens() int { return len(c.accounts) }

// HasClient reports whether a client of that name owns a listed token. It reads them all.
func (c *Policy) HasClient(name string) bool {
	for _, a := range c.accounts {
		if a.Client == name {
			return true
		}
	}
	return false
}

// TokenHeader returns the canonical name of the header that carries the token.
func (c *Policy) TokenHeader() string { return c.source.Clients.TokenHeader }

// AddressHeader returns the canonical name of the header in which a trusted
// proxy gives the client's address.
func (c *Policy) AddressHeader() string { return c.source.Clients.AddressHeader }

// IPv6Prefix returns how many leading bits make one IPv6 client.
func (c *Policy) IPv6Prefix() int { return c.source.Clients.IPv6Prefix }

// DefaultPlan returns the plan of a client that has no other, or "".
func (c *Policy) DefaultPlan() string { return c.source.Clients.DefaultPlan }

// NamesPlan reports whether a plan means anything to the policy: it is the default plan,
// or has terms, a priority or a reservation. So does "", which is no plan.
func (c *Policy) NamesPlan(plan string) bool { return c.plans[plan] }

// TrustsProxies reports whether any proxy is trusted.
func (c *Policy) TrustsProxies() bool { return len(c.proxies) > 0 }

// Trusts reports whether addr is a trusted proxy.
func (c *Policy) Trusts(addr netip.Addr) bool { return c.proxies.Contains(addr) }

// Exempt returns who is exempt from every limit. Exempt paths show in [Policy.Match].
func (c *Policy) Exempt() *Exemptions { return &c.exempt }

// UsesPriority reports whether the policy sets a priority anywhere.
func (c *Policy) UsesPriority() bool { return c.topPriority != 0 }

// TopPriority returns the highest class that the policy can give a request, which
// is at least normal. It is unset if the policy sets no priority.
func (c *Policy) TopPriority() policy.Priority {
	if !c.UsesPriority() {
		return 0
	}
	return max(c.topPriority, policy.PriorityNormal)
}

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
