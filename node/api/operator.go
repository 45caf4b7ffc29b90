package api

import (
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// Subject says whom an operator means. Its fields are read as those of a [Request]
// are, so give what a limit counts by. For a global limit give nothing. A Client that
// the policy lists as a token is an error, since names are stored and logged.
type Subject struct {
	Client, Token string
	Addr          netip.Addr
	// Key is the key of node.Node.Allow, or the value of a header, an attribute or the like.
	Key string
	// Plan and Terms are for Usage. Where they and the token's account say nothing, it goes by
	// what the subject's last request gave, on any member.
	Plan  string
	Terms map[string]policy.Terms
}

// Usage is how much of a limit a subject has used, under the terms that its requests get.
type Usage struct {
	// Subject is a name, an address or a short digest, and never a secret.
	Subject string
	// Budget says that Used is counted over more than a day. That count goes on in its own
	// period whatever Terms are enforced, so Used and Remaining need not add up to Limit.
	Budget bool
	Used   int64
	// Start and End are the period of Used, under a fixed window. Previous is the total of the
	// period before, if that is a budget's too.
	Start, End time.Time
	Previous   int64
	// Gaps has the times for which a budget's Used or Previous may lack something.
	Gaps []Gap

	// Terms is what is enforced. It is zero if nothing is.
	Terms why.Terms
	// NextAllowed says that one more request would pass, at the policy's usual cost. For
	// a particular request, under all of its limits, see node.Node.Peek.
	NextAllowed bool
	// Decision is what a request that costs nothing would be told.
	Decision
	// LastApplied has the same figures as a [why.Report] gives them. It is zero for a counter
	// that is not in use.
	LastApplied why.Counter
}

// Override blocks a subject, or gives it other terms, for a while. Set one of
// Block, Rate and Concurrency.
type Override struct {
	// Limit names the limit. A block may leave it empty, to mean every limit.
	Limit       string       `json:"limit,omitempty"`
	Block       bool         `json:"block,omitempty"`
	Rate        policy.Rate  `json:"rate,omitzero"`
	Concurrency policy.Slots `json:"concurrency,omitempty"`
	// Burst may go with the Rate of a token bucket or a leaky bucket.
	Burst int64 `json:"burst,omitempty"`
	// Reason is a note for other operators, of up to 200 bytes.
	Reason string `json:"reason,omitempty"`
}

// ActiveOverride is an override that is in force.
type ActiveOverride struct {
	// ID follows from the limit and the subject, so a second override for the
	// same pair replaces the first.
	ID string
	// Subject is a name, an address or a short digest, and never a secret.
	Subject string
	Until   time.Time
	Override
}

// PolicyInfo is the policy in force on a node, and where it came from.
type PolicyInfo struct {
	Policy *compiled.Policy `json:"-"`
	// Version is a digest of the policy's meaning, so comments and layout do not
	// alter it.
	Version string    `json:"version"`
	Source  string    `json:"source"`
	Changed time.Time `json:"changed,omitzero"`
	// OwnVersion is that of the node's own file, or of its policy in code.
	OwnVersion string `json:"own_version"`
}

// LimitStatus is a limit's decisions since the node started, by their result's
// name in the metrics. Results that never came are left out.
type LimitStatus struct {
	Name      string            `json:"name"`
	Decisions map[string]uint64 `json:"decisions"`
}

// Top is the heaviest clients of some limits.
type Top struct {
	// Clients has each limit's in turn, heaviest first.
	Clients []TopClient
	// Unanswered has the gossip address of each member that could not be asked for names.
	Unanswered []string
}

// TopClient is one of them. Its Subject is "unknown" if none of the members that are
// running remembers having served it.
type TopClient struct {
	// Client is the verified name by which it is counted, if any.
	Client string
	Usage
}

// Notice says that a key's usage has crossed one of its limit's notify_at marks.
type Notice struct {
	// ID is the same on every node, so a receiver can drop a repeat.
	ID    string `json:"id"`
	Limit string `json:"limit"`
	// Subject is a name, an address or a short digest, and never a secret.
	Subject string `json:"subject"`
	// Client is the verified name of the client that made the request, if it had one.
	Client string `json:"client,omitempty"`
	// Digest tells which key or value is meant: under a limit by one thing, it is the
	// first 32 hexadecimal digits of its SHA-256.
	Digest string `json:"digest"`
	// Secret says that Digest is of a token or a value, which may be a password. Keep it out
	// of logs, where it would let a reader try guesses.
	Secret bool `json:"secret,omitempty"`
	// Percent is the mark, and Used is how much of Amount had been settled when it was seen.
	// A refusal reaches the mark of 100 in any case, and Used then has the estimates in flight too.
	Percent int   `json:"percent"`
	Used    int64 `json:"used"`
	Amount  int64 `json:"amount"`
	// Time is when that was. WindowStart is set for a fixed window.
	Time        time.Time `json:"time"`
	WindowStart time.Time `json:"window_start,omitzero"`
}
