package decide

import (
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Request is node.Request, which documents it.
type Request struct {
	Limits             []string
	Method, Host, Path string
	Key                string
	Client             string
	Token              string
	TokenDigest        *policy.TokenDigest
	Addr               netip.Addr
	Header             map[string][]string
	Plan               string
	Cost               int64
	Priority           policy.Priority
	Attrs              map[string]string
	Query              string
	Terms              map[string]policy.Terms
	Also               []string
	DefaultRates       map[string]policy.Rate
}

// names reports whether the request asks for a limit by name.
func (r *Request) names(limit string) bool {
	return slices.Contains(r.Limits, limit) || slices.Contains(r.Also, limit)
}

// Decision is node.Decision, which documents it.
type Decision struct {
	Allowed    bool
	Reason     Reason
	Concurrent bool
	Hidden     bool
	Name       string
	Limit      int64
	Window     time.Duration
	Remaining  int64
	RetryAfter time.Duration
	ResetAfter time.Duration
}

// Unlimited is the Limit and Remaining of a request that no limit applies to.
const Unlimited = math.MaxInt64

// NoCost is node.NoCost, which documents it.
const NoCost = math.MinInt64

// Reason says why a request was admitted or refused.
type Reason uint8

// The reasons, which package node documents. Those from Limited on are refusals.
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
	// Reasons is how many reasons there are.
	Reasons
)

// String returns the reason as a metric's label.
func (r Reason) String() string {
	if r >= Reasons {
		return "unknown"
	}
	return [...]string{
		"allowed", "exempt", "limited", "too_costly", "blocked", "shed", "unconfirmed", "partitioned", "banned", "shadowed",
	}[r]
}

// Unavailable reports whether the request was refused for the state of the
// service, not for what the client has used. HTTP answers that with 503.
func (r Reason) Unavailable() bool { return r == Shed || r == Unconfirmed || r == Partitioned }
