package node

import "github.com/gossiplimit/gossiplimit/node/api"

// Request is what [Node.Check] decides on: the limits or the route, who the client is, and
// the cost. Every field is optional. See [api.Request] for them.
type Request = api.Request

// Decision is a limit's answer: whether the request is Allowed, what is Remaining, and the
// RetryAfter of a refusal. See [api.Decision] for its fields.
type Decision = api.Decision

// Cost is the true cost of a request, for [Result.Finish]: its Units under one Limit, or all.
type Cost = api.Cost

// NoCost is the Cost of a [Request] that charges nothing. A limit of rate refuses it only
// if it is overdrawn or 0. The true cost can still be given to [Result.Finish]. To ask
// whether one more request would pass, use [Node.Peek].
const NoCost = api.NoCost

// Unlimited is the Limit and Remaining of a request that no limit applies to.
const Unlimited = api.Unlimited

// Reason says why a request was admitted or refused. Its String method gives the
// name that metrics use. Its Unavailable method reports whether the refusal is the
// service's doing and not the client's, which HTTP answers with 503, not 429.
type Reason = api.Reason

const (
	// ReasonAllowed admits a request that is within its limits.
	ReasonAllowed Reason = api.Allowed
	// ReasonExempt admits a request that no limit applies to.
	ReasonExempt Reason = api.Exempt
	// ReasonLimited refuses a client that has used up a limit.
	ReasonLimited Reason = api.Limited
	// ReasonTooCostly refuses a cost above the limit or its burst.
	ReasonTooCostly Reason = api.TooCostly
	// ReasonBlocked refuses a client that an operator has blocked.
	ReasonBlocked Reason = api.Blocked
	// ReasonShed refuses a request to keep a shared limit for more important ones.
	ReasonShed Reason = api.Shed
	// ReasonUnconfirmed refuses because the home of a strict limit's key did not answer.
	ReasonUnconfirmed Reason = api.Unconfirmed
	// ReasonPartitioned refuses on the minority side of a partition, under deny.
	ReasonPartitioned Reason = api.Partitioned
	// ReasonBanned refuses a key that has used up a limit with a ban, until that ends.
	ReasonBanned Reason = api.Banned
)

// Subject says whom an operator means: a Client, a Token, an Addr or a Key. See [api.Subject].
type Subject = api.Subject

// Usage is how much of a limit a subject has used. See [api.Usage].
type Usage = api.Usage

// Override blocks a subject, or gives it other terms, for a while. See [api.Override].
type Override = api.Override

// ActiveOverride is an override that is in force. See [api.ActiveOverride].
type ActiveOverride = api.ActiveOverride

// PolicyInfo is the policy in force on a node, and where it came from. See [api.PolicyInfo].
type PolicyInfo = api.PolicyInfo

// Notice says that a key's usage has crossed one of its limit's notify_at marks. See [api.Notice].
type Notice = api.Notice

// LimitStatus is a limit's decisions since the node started. See [api.LimitStatus].
type LimitStatus = api.LimitStatus

// Gap is a time from which usage may be missing. See [api.Gap].
type Gap = api.Gap

// Problem is something that an operator should change. It has a Kind, that kind's Advice,
// and perhaps a Detail with this node's figures. See [api.Problem].
type Problem = api.Problem

// ProblemKind is the label of a problem in the metric gossiplimit_problem. Its Advice
// method says what is wrong and what to change.
type ProblemKind = api.ProblemKind
