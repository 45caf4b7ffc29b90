package compiled

import (
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/netrange"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Limit is one limit of a [Policy].
type Limit struct {
	// source is in canonical form.
	source policy.Limit
	index  int
	exempt Exemptions

	dimensions []Dimension
	header     string
	// params is empty unless the limit counts by a wildcard.
	params routing.Params

	tiers []Tier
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

// Index returns the limit's position in the policy.
func (l *Limit) Index() int { return l.index }

// Name returns the limit's name.
func (l *Limit) Name() string { return l.source.Name }

// By returns what the limit counts by. It is never empty, and a header's name is canonical.
// A list is as [policy.ByEach] joins it; [Limit.Dimension] takes it apart.
func (l *Limit) By() policy.By { return l.source.By }

// Header returns the canonical name of the header that the limit counts by alone, or "".
func (l *Limit) Header() string { return l.header }

// Algorithm returns the algorithm of every tier.
func (l *Limit) Algorithm() bucket.Algorithm { return l.source.Algorithm }

// Strict reports whether every admission must be confirmed by the key's home.
func (l *Limit) Strict() bool { return l.source.Strict }

// Shadow reports whether the limit only counts.
func (l *Limit) Shadow() bool { return l.source.Shadow }

// Explicit reports whether the limit applies only to requests that name it. [Policy.Match] never finds such a limit.
func (l *Limit) Explicit() bool { return l.source.Explicit }

// Hidden reports whether the limit stays out of the RateLimit response headers.
func (l *Limit) Hidden() bool { return l.source.Hidden }

// MaxDelay returns the longest wait in a leaky bucket, or 0 if only its size bounds the wait.
func (l *Limit) MaxDelay() time.Duration { return l.source.MaxDelay }

// Exempt returns who is exempt from this limit alone.
func (l *Limit) Exempt() *Exemptions { return &l.exempt }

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

// NumReservations returns how many reservations there are: at most 4.
func (l *Limit) NumReservations() int { return len(l.source.Reserved) }

// ReservedSlots returns the size of reservation i.
func (l *Limit) ReservedSlots(i int) int64 { return l.source.Reserved[i].Slots }

// Entitled reports whether a request may use reservation i. A request with no
// route passes the zero Hit.
func (l *Limit) Entitled(i int, hit Hit, plan string) bool {
	r := &l.source.Reserved[i]
	return (r.Plan == "" || r.Plan == plan) && (r.Match.IsZero() || hit.reserved&(1<<i) != 0)
}

// NumNotifications returns how many marks the limit notifies at: at most 8.
func (l *Limit) NumNotifications() int { return len(l.source.NotifyAt) }

// NotifyAt returns mark i, in rising order: its percentage, and the least usage
// that reaches it under a rule of this capacity.
func (l *Limit) NotifyAt(i int, capacity int64) (percent int, used int64) {
	percent = l.source.NotifyAt[i]
	p := int64(percent)
	// In two parts, so that no capacity overflows.
	return percent, capacity/100*p + (capacity%100*p+99)/100
}
