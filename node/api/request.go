// Package api defines the values that a node takes and gives, and documents their fields.
// Package node has an alias for each, so a program need not import this one.
package api

import (
	"math"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Request is what node.Node.Check decides on. Every field is optional. The node keeps
// none of it.
type Request struct {
	// Limits names the limits to apply, whatever their match says. If it is empty,
	// every limit applies that matches Method, Host and Path. Path is as it was
	// sent, still escaped, without the query.
	Limits             []string
	Method, Host, Path string

	// Key is what each limit counts by, read as the limit's "by" says: a client's
	// name, a token, an address or a value. Under a list it is the first
	// of them. A global limit ignores it. If it is empty,
	// the fields below say who the client is.
	Key string
	// Client is a name that the application has verified.
	Client string
	// Token is as it was sent. TokenDigest may be given in its place.
	Token       string
	TokenDigest *policy.TokenDigest
	// Addr is the client's address, on which every limit falls back.
	Addr netip.Addr
	// Header serves limits by header and by cookie. It may be an http.Header.
	Header map[string][]string

	// Plan, if set, beats the plan of the token's account.
	Plan string
	// Cost, if not 0, replaces the policy's cost under every limit of rate. See
	// also [NoCost].
	Cost int64
	// Priority, if set, beats the policy's.
	Priority policy.Priority

	// Attrs serves limits by attr. Its values are ones that the application has verified, and
	// get the room that is kept for known clients, except under a limit with a ban, count_status
	// or reset_status. For any other limit, give a value that a caller can make up as the Key.
	Attrs map[string]string
	// Query serves limits by query. It is as it was sent, without the "?".
	Query string
	// Terms gives limits, by name, another rate, burst, concurrency or anchor for this
	// client. Only an operator's override beats it. Usage survives a change of amount.
	// If the policy has CallSiteLimits, it may describe a limit that is not listed
	// there, for Limits or Also to name. Terms that do not suit their limit are
	// node.ErrBadTerms.
	Terms map[string]policy.Terms
	// Also names limits that apply beside those that match, or that Limits names.
	Also []string
	// DefaultRates gives limits, by name, a rate in place of their own. Unlike Terms it
	// yields to the rate of a plan, an override or the plan source. In all else it is as Terms.
	DefaultRates map[string]policy.Rate
}

// NoCost is the [Request.Cost] that charges nothing. A limit of rate refuses it only
// if it is overdrawn or 0.
const NoCost int64 = math.MinInt64

// Cost is the true cost of a request, known only once it has been served.
type Cost struct {
	// Limit names the limit to settle. If empty, it is every limit of rate. A
	// name that the policy lacks draws a warning.
	Limit string `json:"limit,omitempty"`
	// Units replaces what was charged. Less gives the difference back. More is
	// counted even past the limit, and delays the client's next request.
	Units int64 `json:"units"`
}
