package api

import (
	"math"
	"time"
)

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
const Unlimited int64 = math.MaxInt64

// Reason says why a request was admitted or refused.
type Reason uint8

// The reasons, which package node documents. Those from Limited on are refusals. Members
// send each other the numbers, so they never change.
const (
	Allowed Reason = iota
	Exempt
	Limited
	TooCostly
	Blocked
	Shed
	Unconfirmed
	Partitioned
	Banned
	// Shadowed is only counted: a shadow limit would have refused the request.
	Shadowed
)

// String returns the reason as a metric's label.
func (r Reason) String() string {
	if r > Shadowed {
		return "unknown"
	}
	return [...]string{
		"allowed", "exempt", "limited", "too_costly", "blocked", "shed", "unconfirmed", "partitioned", "banned", "shadowed",
	}[r]
}

// Unavailable reports whether the request was refused for the state of the
// service, not for what the client has used. HTTP answers that with 503, not 429.
func (r Reason) Unavailable() bool { return r == Shed || r == Unconfirmed || r == Partitioned }
