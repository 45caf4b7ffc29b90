// Package policy says what is limited, for whom and by how much.
//
// A [Policy] is plain data, written in code or read from YAML by [Parse] or
// [Load]. [Policy.Compile] validates it and returns a [Compiled], which never
// changes, holds no token in the clear, and is safe for concurrent use.
package policy

import (
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// Policy is a set of limits. Throughout, a zero field means its default.
type Policy struct {
	Clients Clients
	// Exempt names the requests that no limit applies to.
	Exempt Exempt
	// Priorities classes requests. The first rule that matches wins, and beats
	// any priority on a limit, a plan or an override.
	Priorities []PriorityRule
	// Limits holds at least one limit, unless CallSiteLimits is set. Every limit
	// that matches applies.
	Limits []Limit
	// ExactPaths keeps apart paths that differ in letter case or a trailing
	// slash. Without it, /Login/ meets the limits of /login.
	ExactPaths bool
	// CallSiteLimits lets a request name a limit that is not listed, and give its terms.
	CallSiteLimits bool
}

// Clients says how to tell who sent a request.
type Clients struct {
	// TokenHeader carries the token. The default is Authorization.
	TokenHeader string
	// TrustedProxies lists the addresses and CIDR ranges whose AddressHeader is believed.
	TrustedProxies []string
	// AddressHeader is X-Forwarded-For (the default), Forwarded, or a header
	// that holds a single address.
	AddressHeader string
	// IPv6Prefix is how many leading bits make one IPv6 client. The default is 64.
	IPv6Prefix int
	// DefaultPlan is the plan of a client that has no other.
	DefaultPlan string
	// Tokens is keyed by a token, or by "sha256:" and its digest in hex. A token
	// whose Account names no client is a client of its own.
	Tokens map[string]Account
}

// Limit is one rate or one number of concurrent requests, counted by key.
type Limit struct {
	// Name is 1 to 64 printable ASCII characters. Counters belong to it.
	Name  string
	Match Match
	By    By

	// A limit has either a Rate or a Concurrency.
	Rate        Rate
	Concurrency Slots

	Algorithm bucket.Algorithm
	// Burst is the size of a token or leaky bucket.
	Burst int64
	// Queue and MaxDelay size a leaky bucket by how many may wait, and how long.
	Queue    Slots
	MaxDelay time.Duration
	// Timezone is the IANA zone whose midnight ends a fixed day, month or anchored window.
	Timezone string

	// Cost is what a request is charged. The default is 1.
	Cost int64
	// Costs replaces Cost on some routes. The first that matches wins.
	Costs []RouteCost

	// Plans gives other terms to the clients of a plan.
	Plans map[string]Terms
	// Overrides gives other terms to one client name, address, header value or token.
	Overrides map[string]Terms
	Exempt    Exempt
	// Reserved keeps some of Concurrency for a plan or a route.
	Reserved []Reservation

	// Priority is the class of the requests that this limit matches.
	Priority    Priority
	OnPartition OnPartition
	// Strict admits only what the key's home has confirmed.
	Strict bool
	// Shadow counts and reports, and never refuses.
	Shadow bool
	// Explicit applies the limit only to requests that name it.
	Explicit bool
	// Hidden keeps the limit out of the RateLimit response headers.
	Hidden bool

	// Anchor is the day on which fixed windows of a month, a week or several days begin.
	Anchor Anchor
	// NotifyAt lists the percentages of the limit at which a key's usage is announced.
	NotifyAt []int

	// CountStatus lists the HTTP statuses that count. If it has any, a request
	// that ends with another is given back.
	CountStatus []int
	// ResetStatus lists the HTTP statuses that clear the key's count.
	ResetStatus []int
	Ban         Ban
}

// Match selects the requests that meet one entry of each list that is not empty.
type Match struct {
	Methods []string
	// Hosts holds names, and domains written as *.example.com.
	Hosts []string
	// Paths holds [net/http.ServeMux] patterns, which may end in .{format}.
	Paths []string
}

func (m Match) empty() bool { return len(m.Methods)+len(m.Hosts)+len(m.Paths) == 0 }

// Exempt selects the requests that meet any entry.
type Exempt struct {
	// Paths holds [net/http.ServeMux] patterns.
	Paths []string
	// Addresses holds addresses and CIDR ranges.
	Addresses []string
	// Clients holds client names, tokens listed in [Clients], and "sha256:" digests of tokens.
	Clients []string
}

// RouteCost is the cost of the requests that Match selects. A Cost of 0 is free.
type RouteCost struct {
	Match Match
	Cost  int64
}

// Reservation keeps slots for a plan, a route, or a plan on a route.
type Reservation struct {
	Plan  string
	Match Match
	Slots int64
}

// PriorityRule classes a plan, a route, or a plan on a route.
type PriorityRule struct {
	Plan     string
	Match    Match
	Priority Priority
}

// Slots is a number of places. Zero means unset, so "none" is [NoSlots].
type Slots int64

const (
	// NoSlots is what a file writes as 0.
	NoSlots Slots = math.MinInt64
	// UnlimitedSlots is what a file writes as unlimited.
	UnlimitedSlots Slots = math.MaxInt64
)

func (s Slots) count() int64 { return max(0, int64(s)) }
