// Package policy says what is limited, for whom and by how much.
//
// A [Policy] is plain data: a list of [Limit] values, each with a [Rate] or a
// concurrency, and what it counts [By]. Write it in code, or read it from YAML
// with [Parse] or [Load], and give it to a node. Both ways pass the same checks.
//
// To keep clients and their plans outside the policy, as in a database, give the node
// a [Source]. A [ContractSource] also gives each client [Terms] of its own.
package policy

import (
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// Policy is a set of limits. Throughout, a zero field means its default.
type Policy struct {
	Clients Clients `yaml:"clients,omitempty"`
	// ExactPaths keeps apart paths that differ in letter case or a trailing
	// slash. Without it, /Login/ meets the limits of /login.
	ExactPaths bool `yaml:"exact_paths,omitempty"`
	// CallSiteLimits lets a request name a limit that is not listed, and give its terms.
	CallSiteLimits bool `yaml:"call_site_limits,omitempty"`
	// Exempt names the requests that no limit applies to.
	Exempt Exempt `yaml:"exempt,omitempty"`
	// Priorities classes requests. The first rule that matches wins, and beats
	// any priority on a limit, a plan or an override.
	Priorities []PriorityRule `yaml:"priorities,omitempty"`
	// Limits holds at least one limit, unless CallSiteLimits is set. Every limit
	// that matches applies.
	Limits []Limit `yaml:"limits,omitempty"`
}

// The defaults of [Clients].
const (
	DefaultTokenHeader   = "Authorization"
	DefaultAddressHeader = "X-Forwarded-For"
	DefaultIPv6Prefix    = 64
)

// Clients says how to tell who sent a request.
type Clients struct {
	// TokenHeader carries the token. The default is Authorization.
	TokenHeader string `yaml:"token_header,omitempty"`
	// TrustedProxies lists the addresses and CIDR ranges whose AddressHeader is believed.
	TrustedProxies []string `yaml:"trusted_proxies,omitempty,flow"`
	// AddressHeader is X-Forwarded-For (the default), Forwarded, or a header
	// that holds a single address.
	AddressHeader string `yaml:"address_header,omitempty"`
	// IPv6Prefix is how many leading bits make one IPv6 client. The default is 64.
	IPv6Prefix int `yaml:"ipv6_prefix,omitempty"`
	// DefaultPlan is the plan of a client that has no other.
	DefaultPlan string `yaml:"default_plan,omitempty"`
	// Tokens is keyed by a token, or by "sha256:" and its digest in hex. A token
	// whose Account names no client is a client of its own.
	Tokens map[string]Account `yaml:"tokens,omitempty"`
}

// Limit is one rate or one number of concurrent requests, counted by key.
type Limit struct {
	// Name is 1 to 64 printable ASCII characters. Counters belong to it.
	Name  string `yaml:"name,omitempty"`
	Match Match  `yaml:"match,omitempty,flow"`
	By    By     `yaml:"by,omitempty"`

	// A limit has either a Rate or a Concurrency.
	Rate        Rate  `yaml:"rate,omitempty"`
	Concurrency Slots `yaml:"concurrency,omitempty"`

	// Burst is the size of a token or leaky bucket.
	Burst int64 `yaml:"burst,omitempty"`
	// Cost is what a request is charged. The default is 1.
	Cost int64 `yaml:"cost,omitempty"`
	// Priority is the class of the requests that this limit matches.
	Priority    Priority    `yaml:"priority,omitempty"`
	OnPartition OnPartition `yaml:"on_partition,omitempty"`
	// Anchor is the day on which fixed windows of a month, a week or several days begin.
	Anchor Anchor `yaml:"anchor,omitempty"`

	Algorithm bucket.Algorithm `yaml:"algorithm,omitempty"`
	// Queue and MaxDelay size a leaky bucket by how many may wait, and how long.
	Queue    Slots         `yaml:"queue,omitempty"`
	MaxDelay time.Duration `yaml:"max_delay,omitempty"`
	// Timezone is the IANA zone whose midnight ends a fixed day, month or anchored window.
	Timezone string `yaml:"timezone,omitempty"`

	// Strict admits only what the key's home has confirmed.
	Strict bool `yaml:"strict,omitempty"`
	// Shadow counts and reports, and never refuses.
	Shadow bool `yaml:"shadow,omitempty"`
	// Explicit applies the limit only to requests that name it.
	Explicit bool `yaml:"explicit,omitempty"`
	// Hidden keeps the limit out of the RateLimit response headers.
	Hidden bool `yaml:"hidden,omitempty"`

	// NotifyAt lists the percentages of the limit at which a key's usage is announced.
	NotifyAt []int `yaml:"notify_at,omitempty,flow"`
	// CountStatus lists the HTTP statuses that count. If it has any, a request
	// that ends with another is given back.
	CountStatus []int `yaml:"count_status,omitempty,flow"`
	// ResetStatus lists the HTTP statuses that clear the key's count.
	ResetStatus []int `yaml:"reset_status,omitempty,flow"`
	Ban         Ban   `yaml:"ban,omitempty,flow"`

	// Costs replaces Cost on some routes. The first that matches wins.
	Costs []RouteCost `yaml:"costs,omitempty"`
	// Plans gives other terms to the clients of a plan.
	Plans map[string]Terms `yaml:"plans,omitempty"`
	// Overrides gives other terms to one client name, address, header value or token.
	Overrides map[string]Terms `yaml:"overrides,omitempty"`
	// Reserved keeps some of Concurrency for a plan or a route.
	Reserved []Reservation `yaml:"reserved,omitempty"`
	Exempt   Exempt        `yaml:"exempt,omitempty"`
}

// Ban shuts out a key that has used a limit up. The zero Ban is none.
type Ban struct {
	// For is the length of a first ban.
	For time.Duration `yaml:"for,omitempty"`
	// UpTo is the longest ban, and how long one is remembered. The default is For.
	UpTo time.Duration `yaml:"up_to,omitempty"`
}

// Match selects the requests that meet one entry of each list that is not empty.
type Match struct {
	Methods []string `yaml:"methods,omitempty,flow"`
	// Hosts holds names, and domains written as *.example.com.
	Hosts []string `yaml:"hosts,omitempty,flow"`
	// Paths holds [net/http.ServeMux] patterns, which may end in .{format}.
	Paths []string `yaml:"paths,omitempty,flow"`
}

// IsZero reports whether m selects every request.
func (m Match) IsZero() bool { return len(m.Methods)+len(m.Hosts)+len(m.Paths) == 0 }

// Exempt selects the requests that meet any entry.
type Exempt struct {
	// Paths holds [net/http.ServeMux] patterns.
	Paths []string `yaml:"paths,omitempty,flow"`
	// Addresses holds addresses and CIDR ranges.
	Addresses []string `yaml:"addresses,omitempty,flow"`
	// Clients holds client names, tokens listed in [Clients], and "sha256:" digests of tokens.
	Clients []string `yaml:"clients,omitempty,flow"`
}

// RouteCost is the cost of the requests that Match selects. A Cost of 0 is free.
type RouteCost struct {
	Match Match `yaml:"match,omitempty,flow"`
	Cost  int64 `yaml:"cost"`
}

// Reservation keeps slots for a plan, a route, or a plan on a route.
type Reservation struct {
	Plan  string `yaml:"plan,omitempty"`
	Match Match  `yaml:"match,omitempty,flow"`
	Slots int64  `yaml:"slots,omitempty"`
}

// PriorityRule classes a plan, a route, or a plan on a route.
type PriorityRule struct {
	Plan     string   `yaml:"plan,omitempty"`
	Match    Match    `yaml:"match,omitempty,flow"`
	Priority Priority `yaml:"priority,omitempty"`
}

// Slots is a number of places. Zero means unset, so "none" is [NoSlots].
type Slots int64

const (
	// NoSlots is what a file writes as 0.
	NoSlots Slots = math.MinInt64
	// UnlimitedSlots is what a file writes as unlimited.
	UnlimitedSlots Slots = math.MaxInt64
)
