package policy

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// Compiled is a valid policy, indexed for use on every request. It never
// changes. Only Marshal, TrustedProxies, Warnings and CallSiteLimit allocate.
type Compiled struct {
	// source is the policy in canonical form: defaults filled in, tokens hashed.
	source Policy
	text   []byte

	limits     []*CompiledLimit
	byName     map[string]*CompiledLimit
	accounts   map[TokenDigest]Account
	proxies    ranges
	exempt     Exemptions
	routes     router
	priorities priorities
	// kinds has a bit for each DimensionKind in use.
	kinds uint16
}

// NumLimits returns how many limits there are.
func (c *Compiled) NumLimits() int { return len(c.limits) }

// Limit returns limit i, in the policy's order.
func (c *Compiled) Limit(i int) *CompiledLimit { return c.limits[i] }

// LimitNamed returns the limit of that name.
func (c *Compiled) LimitNamed(name string) (*CompiledLimit, bool) {
	l, ok := c.byName[name]
	return l, ok
}

// Account returns the account of the token with this SHA-256 digest. An account
// listed with no plan has the default plan.
func (c *Compiled) Account(token TokenDigest) (Account, bool) {
	a, ok := c.accounts[token]
	return a, ok
}

// NumTokens returns how many tokens the policy lists.
func (c *Compiled) NumTokens() int { return len(c.accounts) }

// HasClient reports whether a client of that name owns a listed token. It reads them all.
func (c *Compiled) HasClient(name string) bool {
	for _, a := range c.accounts {
		if a.Client == name {
			return true
		}
	}
	return false
}

// TokenHeader returns the canonical name of the header that carries the token.
func (c *Compiled) TokenHeader() string { return c.source.Clients.TokenHeader }

// AddressHeader returns the canonical name of the header in which a trusted
// proxy gives the client's address.
func (c *Compiled) AddressHeader() string { return c.source.Clients.AddressHeader }

// IPv6Prefix returns how many leading bits make one IPv6 client.
func (c *Compiled) IPv6Prefix() int { return c.source.Clients.IPv6Prefix }

// DefaultPlan returns the plan of a client that has no other, or "".
func (c *Compiled) DefaultPlan() string { return c.source.Clients.DefaultPlan }

// TrustedProxies returns a copy of the ranges whose forwarded addresses count.
func (c *Compiled) TrustedProxies() []netip.Prefix { return slices.Clone(c.proxies) }

// Trusts reports whether addr is a trusted proxy.
func (c *Compiled) Trusts(addr netip.Addr) bool { return c.proxies.contain(addr) }

// Exempt returns who is exempt from every limit. Exempt paths show in [Compiled.Match].
func (c *Compiled) Exempt() *Exemptions { return &c.exempt }

// UsesPriority reports whether the policy sets a priority anywhere.
func (c *Compiled) UsesPriority() bool { return c.priorities.used }

// TopPriority returns the highest class that the policy can give a request, which
// is at least normal. It is unset if the policy sets no priority.
func (c *Compiled) TopPriority() Priority {
	if !c.priorities.used {
		return 0
	}
	top := PriorityNormal
	for _, r := range c.priorities.rules {
		top = max(top, r.Priority)
	}
	for _, l := range c.limits {
		for _, t := range l.tiers {
			top = max(top, t.Priority)
		}
	}
	return top
}

// Marshal returns canonical YAML that parses to the same policy. Every token
// in it is a digest, and equal policies give equal bytes.
func (c *Compiled) Marshal() []byte { return bytes.Clone(c.text) }

// CompiledLimit is one limit of a [Compiled].
type CompiledLimit struct {
	source Limit
	index  int
	header string
	tiers  []Tier
	// terms holds what each tier was made of, with nothing left to inherit.
	terms      []Terms
	setsAmount []bool // for each tier
	zone       *time.Location
	plans      map[string]int
	exempt     Exemptions

	names      map[string]int
	digests    map[TokenDigest]int
	addresses  map[netip.Addr]int
	ipv6Prefix int

	dimensions []Dimension
	// patterns is set if the limit counts by a wildcard of theirs.
	patterns   []pattern
	exactPaths bool
}

// Tier is the terms of a limit for one group of clients, with nothing left to inherit.
type Tier struct {
	// Plan or Override says whom the tier is for. Both are empty in the default
	// tier. Override gives a token or a header's value as sha256:<hex>.
	Plan, Override string
	// Rule is valid unless Unlimited is set.
	Rule      bucket.Rule
	Unlimited bool
	// Cost is at least 1.
	Cost int64
	// Priority and OnPartition may be unset.
	Priority    Priority
	OnPartition OnPartition
}

// Index returns the limit's position in the policy.
func (l *CompiledLimit) Index() int { return l.index }

// Name returns the limit's name.
func (l *CompiledLimit) Name() string { return l.source.Name }

// By returns what the limit counts by. It is never empty, and a header's name is canonical.
// A list is as [ByEach] joins it; [CompiledLimit.Dimension] takes it apart.
func (l *CompiledLimit) By() By { return l.source.By }

// Header returns the canonical name of the header that the limit counts by alone, or "".
func (l *CompiledLimit) Header() string { return l.header }

// Algorithm returns the algorithm of every tier.
func (l *CompiledLimit) Algorithm() bucket.Algorithm { return l.source.Algorithm }

// Strict reports whether every admission must be confirmed by the key's home.
func (l *CompiledLimit) Strict() bool { return l.source.Strict }

// Shadow reports whether the limit only counts.
func (l *CompiledLimit) Shadow() bool { return l.source.Shadow }

// Explicit reports whether the limit applies only to requests that name it. [Compiled.Match] never finds such a limit.
func (l *CompiledLimit) Explicit() bool { return l.source.Explicit }

// Hidden reports whether the limit stays out of the RateLimit response headers.
func (l *CompiledLimit) Hidden() bool { return l.source.Hidden }

// MaxDelay returns the longest wait in a leaky bucket, or 0 if only its size bounds the wait.
func (l *CompiledLimit) MaxDelay() time.Duration { return l.source.MaxDelay }

// Exempt returns who is exempt from this limit alone.
func (l *CompiledLimit) Exempt() *Exemptions { return &l.exempt }

// NumTiers returns how many tiers there are: the default, then the plans, then the overrides.
func (l *CompiledLimit) NumTiers() int { return len(l.tiers) }

// Tier returns tier i. Tier 0 is the default.
func (l *CompiledLimit) Tier(i int) Tier { return l.tiers[i] }

// PlanTier returns the index of a plan's tier, or 0 if the limit does not name the plan.
func (l *CompiledLimit) PlanTier(plan string) int { return l.plans[plan] }

// KeyOverride returns the index of the tier that overrides a key as it was
// sent: a client's name, the token of a limit by token, or the value of a header,
// attribute, query parameter, cookie, wildcard or clean host.
func (l *CompiledLimit) KeyOverride(key string) (int, bool) {
	if i, ok := l.names[key]; ok || len(l.digests) == 0 {
		return i, ok
	}
	return l.TokenOverride(DigestToken(key))
}

// TokenOverride returns the index of the tier that overrides the token with this SHA-256 digest.
func (l *CompiledLimit) TokenOverride(token TokenDigest) (int, bool) {
	i, ok := l.digests[token]
	return i, ok
}

// AddressOverride returns the index of the tier that overrides addr, or its IPv6 prefix.
func (l *CompiledLimit) AddressOverride(addr netip.Addr) (int, bool) {
	if len(l.addresses) == 0 {
		return 0, false
	}
	i, ok := l.addresses[groupOf(addr, l.ipv6Prefix).Addr()]
	return i, ok
}

// NumReservations returns how many reservations there are: at most 4.
func (l *CompiledLimit) NumReservations() int { return len(l.source.Reserved) }

// ReservedSlots returns the size of reservation i.
func (l *CompiledLimit) ReservedSlots(i int) int64 { return l.source.Reserved[i].Slots }

// Entitled reports whether a request may use reservation i. A request with no
// route passes the zero Hit.
func (l *CompiledLimit) Entitled(i int, hit Hit, plan string) bool {
	r := &l.source.Reserved[i]
	return (r.Plan == "" || r.Plan == plan) && (r.Match.empty() || hit.reserved&(1<<i) != 0)
}

// Exemptions is a set of addresses and clients that are not limited.
type Exemptions struct {
	addresses ranges
	names     map[string]bool
	digests   map[TokenDigest]bool
}

// Empty reports whether no one is exempt.
func (e *Exemptions) Empty() bool { return len(e.addresses)+len(e.names)+len(e.digests) == 0 }

// Address reports whether addr is exempt.
func (e *Exemptions) Address(addr netip.Addr) bool { return e.addresses.contain(addr) }

// Client reports whether the client of that name is exempt. The name must come
// from an account or the application, never from the request as sent.
func (e *Exemptions) Client(name string) bool { return e.names[name] }

// Token reports whether the token with this SHA-256 digest is exempt.
func (e *Exemptions) Token(token TokenDigest) bool { return e.digests[token] }
