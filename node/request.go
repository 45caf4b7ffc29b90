package node

import (
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Request is what [Node.Check] decides on. Every field is optional. The node keeps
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
	// [ErrBadTerms].
	Terms map[string]policy.Terms
	// Also names limits that apply beside those that match, or that Limits names.
	Also []string
	// DefaultRates gives limits, by name, a rate in place of their own. Unlike Terms it
	// yields to the rate of a plan, an override or the plan source. In all else it is as Terms.
	DefaultRates map[string]policy.Rate
}

// NoCost is the [Request.Cost] that charges nothing. A limit of rate refuses it only
// if it is overdrawn or 0. The true cost can still be given to [Result.Finish]. To ask
// whether one more request would pass, use [Node.Peek].
const NoCost int64 = decide.NoCost

// Decision is the answer of one limit. For a request under several, it is that of
// the limit which asks for the longest wait or, if all admit it, has least left
// and is not Hidden.
type Decision struct {
	Allowed bool
	Reason  Reason
	// Concurrent says that the limit counts requests in flight.
	Concurrent bool
	// Hidden says that response headers must not tell of the limit, but for Retry-After.
	Hidden bool
	// Name is the limit's, or empty if none applies.
	Name string
	// Limit is the amount allowed in each Window, or at once if Concurrent. It and
	// Remaining are [Unlimited] if no limit applies.
	Limit  int64
	Window time.Duration
	// Remaining is what is left after this request, as far as this node knows.
	Remaining int64
	// RetryAfter is how long a refused client must wait to be admitted, if its keys
	// see no other traffic. It is 0 where no wait is known to help.
	RetryAfter time.Duration
	// ResetAfter is how long it takes for Remaining to grow.
	ResetAfter time.Duration
}

// Unlimited is the Limit and Remaining of a request that no limit applies to.
const Unlimited int64 = decide.Unlimited

// Reason says why a request was admitted or refused. Its String method gives the
// name that metrics use. Its Unavailable method reports whether the refusal is the
// service's doing and not the client's, which HTTP answers with 503, not 429.
type Reason = decide.Reason

const (
	// ReasonAllowed admits a request that is within its limits.
	ReasonAllowed Reason = decide.Allowed
	// ReasonExempt admits a request that no limit applies to.
	ReasonExempt Reason = decide.Exempt
	// ReasonLimited refuses a client that has used up a limit.
	ReasonLimited Reason = decide.Limited
	// ReasonTooCostly refuses a cost above the limit or its burst.
	ReasonTooCostly Reason = decide.TooCostly
	// ReasonBlocked refuses a client that an operator has blocked.
	ReasonBlocked Reason = decide.Blocked
	// ReasonShed refuses a request to keep a shared limit for more important ones.
	ReasonShed Reason = decide.Shed
	// ReasonUnconfirmed refuses because the home of a strict limit's key did not answer.
	ReasonUnconfirmed Reason = decide.Unconfirmed
	// ReasonPartitioned refuses on the minority side of a partition, under deny.
	ReasonPartitioned Reason = decide.Partitioned
	// ReasonBanned refuses a key that has used up a limit with a ban, until that ends.
	ReasonBanned Reason = decide.Banned
)
