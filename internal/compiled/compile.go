// Package compiled indexes a valid policy for use on every request.
//
// A [Policy] never changes, holds no token in the clear, and is safe for concurrent
// use. Validation belongs to package policy: everything here is built from a policy's
// canonical form, and so takes its patterns, ranges, digests and zones on trust.
package compiled

import (
	"cmp"
	"encoding/hex"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/netrange"
	"github.com/gossiplimit/gossiplimit/internal/routing"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Parse is [Compile] for a policy's text.
func Parse(text []byte) (*Policy, error) {
	p, err := policy.Parse(text)
	if err != nil {
		return nil, err
	}
	return Compile(p)
}

// Compile validates p and indexes it. The result shares no memory with p that
// could change. An error is a [*policy.Error].
func Compile(p *policy.Policy) (*Policy, error) {
	source, err := p.Canonical()
	if err != nil {
		return nil, err
	}
	text, err := source.Marshal()
	if err != nil {
		return nil, err
	}
	c := &Policy{
		Clients:        source.Clients,
		Exemptions:     newExemptions(source.Exempt),
		CallSiteLimits: source.CallSiteLimits,

		source:     source,
		text:       text,
		byName:     map[string]*Limit{},
		accounts:   map[policy.TokenDigest]policy.Account{},
		plans:      map[string]bool{"": true, source.Clients.DefaultPlan: true},
		proxies:    netrange.NewSet(source.Clients.TrustedProxies),
		routes:     newRoutes(source),
		priorities: newPriorities(source.Priorities),
	}
	for token, account := range source.Clients.Tokens {
		digest, _ := parseDigest(token)
		account.Plan = cmp.Or(account.Plan, source.Clients.DefaultPlan)
		c.accounts[digest] = account
	}
	for _, r := range source.Priorities {
		c.notePriority(r.Priority)
		c.plans[r.Plan] = true
	}
	for i := range source.Limits {
		c.add(newLimit(source, i))
	}
	return c, nil
}

func (c *Policy) add(l *Limit) {
	c.Limits = append(c.Limits, l)
	c.byName[l.Name] = l
	for _, d := range l.Dimensions {
		c.CountsByHostHeader = c.CountsByHostHeader || d == Dimension{DimensionHeader, "Host"}
	}
	c.WatchesStatus = c.WatchesStatus || l.WatchesStatus()
	for _, t := range l.Tiers {
		c.notePriority(t.Priority)
		c.plans[t.Plan] = true
	}
	for _, r := range l.Reserved {
		c.plans[r.Plan] = true
	}
}

func (c *Policy) notePriority(p policy.Priority) {
	if p != 0 {
		c.TopPriority = max(c.TopPriority, p, policy.PriorityNormal)
	}
}

// newLimit indexes limit i of a canonical policy.
func newLimit(p *policy.Policy, i int) *Limit {
	source := &p.Limits[i]
	l := &Limit{
		Limit:      *source,
		Index:      i,
		Dimensions: dimensionsOf(source.By),
		Header:     HeaderOf(source.By),
		Exemptions: newExemptions(source.Exempt),
		ipv6Prefix: p.Clients.IPv6Prefix,
		plans:      map[string]int{},
		names:      map[string]int{},
		digests:    map[policy.TokenDigest]int{},
		addresses:  map[netip.Addr]int{},
	}
	if source.Timezone != "" {
		l.zone, _ = time.LoadLocation(source.Timezone)
	}
	if slices.ContainsFunc(l.Dimensions, func(d Dimension) bool { return d.Kind == DimensionParam }) {
		l.params = routing.NewParams(patternsOf(source.Match.Paths), p.ExactPaths)
	}
	// Tiers follow the sorted keys, so that every node numbers them alike.
	l.addTier(policy.Terms{}, "", "")
	for _, plan := range sortedKeys(source.Plans) {
		l.plans[plan] = l.addTier(source.Plans[plan], plan, "")
	}
	for _, key := range sortedKeys(source.Overrides) {
		l.addOverride(key, l.addTier(source.Overrides[key], "", key))
	}
	return l
}

// addOverride files a tier under whatever its key stands for.
func (l *Limit) addOverride(key string, tier int) {
	if digest, ok := parseDigest(key); ok {
		l.digests[digest] = tier
		return
	}
	client, isAddress := netrange.Parse(key)
	if isAddress {
		l.addresses[client.Addr()] = tier
	}
	// Under a limit by ip, a request's key may be an address too.
	if !isAddress || l.Dimensions[0].Kind == DimensionIP {
		l.names[key] = tier
	}
}

func patternsOf(paths []string) []*routing.Pattern {
	patterns := make([]*routing.Pattern, len(paths))
	for i, path := range paths {
		patterns[i], _ = routing.Parse(path)
	}
	return patterns
}

// parseDigest reads a key of a canonical policy, and reports whether it is a digest.
func parseDigest(key string) (d policy.TokenDigest, ok bool) {
	digits, ok := strings.CutPrefix(key, "sha256:")
	if ok {
		_, _ = hex.Decode(d[:], []byte(digits))
	}
	return d, ok
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
