package compiled

import (
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/netrange"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Limit is one limit of a [Policy].
type Limit struct {
	// Limit is in canonical form. Its rate, burst and cost are as written: a check goes by a [Tier].
	policy.Limit
	// Index is the limit's position in the policy.
	Index int
	// Exemptions is who is exempt from this limit alone.
	Exemptions Exemptions

	// Dimensions is By taken apart: 1 to 8, in the order written. Overrides name values of the first.
	Dimensions []Dimension
	// Header is the canonical name of the header that the limit counts by alone, or "".
	Header string
	// params is empty unless the limit counts by a wildcard.
	params routing.Params

	// Tiers has the default tier, then those of the plans, and then those of the overrides.
	Tiers []Tier
	// terms holds, for each tier, what it changes in the limit's own terms.
	terms []policy.Terms
	// zone is nil for UTC.
	zone *time.Location

	// These give the index of the tier for a plan, and for each kind of override.
	plans     map[string]int
	names     map[string]int
	digests   map[policy.TokenDigest]int
	addresses map[netip.Addr]int
	// ipv6Prefix is the length to which the IPv6 keys of addresses are masked.
	ipv6Prefix int
}

// PlanTier returns the index of a plan's tier, or 0 if the limit does not name the plan.
func (l *Limit) PlanTier(plan string) int { return l.plans[plan] }

// KeyOverride returns the index of the tier that overrides a key as it was
// sent: a client's name, the token of a limit by token, or the value of a header,
// attribute, query parameter, cookie, wildcard or clean host.
func (l *Limit) KeyOverride(key string) (int, bool) {
	if i, ok := l.names[key]; ok || len(l.digests) == 0 {
		return i, ok
	}
	return l.TokenOverride(policy.DigestToken(key))
}

// TokenOverride returns the index of the tier that overrides the token with this SHA-256 digest.
func (l *Limit) TokenOverride(token policy.TokenDigest) (int, bool) {
	i, ok := l.digests[token]
	return i, ok
}

// AddressOverride returns the index of the tier that overrides addr, or its IPv6 prefix.
func (l *Limit) AddressOverride(addr netip.Addr) (int, bool) {
	if len(l.addresses) == 0 {
		return 0, false
	}
	i, ok := l.addresses[netrange.Client(addr, l.ipv6Prefix).Addr()]
	return i, ok
}

// Entitled reports whether a request may use reservation i. A request with no
// route passes the zero Hit.
func (l *Limit) Entitled(i int, hit Hit, plan string) bool {
	r := &l.Reserved[i]
	return (r.Plan == "" || r.Plan == plan) && (r.Match.IsZero() || hit.reserved&(1<<i) != 0)
}

// UsageAt returns the least usage that reaches a mark of NotifyAt, under a rule of this capacity.
func UsageAt(percent int, capacity int64) int64 {
	p := int64(percent)
	// In two parts, so that no capacity overflows.
	return capacity/100*p + (capacity%100*p+99)/100
}
