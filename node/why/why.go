// Package why has the types in which a node tells an operator why a client was refused.
// They are also the admin API's JSON. None holds a token.
package why

import (
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Report is what the members know of one client's refusals.
type Report struct {
	// Refusals is in order of time.
	Refusals []Count `json:"refusals"`
	// Counters is how each counter that refused stands now.
	Counters []Counter `json:"counters"`
	// Overrides is those in force for the client, or for one of the counters.
	Overrides []Override `json:"overrides"`
	// Members is how many were asked. Unanswered has the gossip address of each whose
	// refusals are missing.
	Members    int      `json:"members"`
	Unanswered []string `json:"unanswered"`
	// Since is set if a member has gone, or all have started, within the time asked about.
	// A member's refusals end with it, so earlier ones may be missing.
	Since time.Time `json:"since,omitzero"`
	// NoLookup counts other refusals, whose requests went without their plan lookup. Nobody
	// knew whose they were, so some may be the client's.
	NoLookup int64 `json:"no_lookup,omitempty"`
	// These are set if some member has had to drop a part of the time asked about. The
	// first is from when the counts of known clients are whole. The second is the same for
	// addresses, keys and tokens with no account, which a stranger can make up.
	KnownSince     time.Time `json:"known_since,omitzero"`
	StrangersSince time.Time `json:"strangers_since,omitzero"`
}

// Refusal is one limit's refusal of a request.
type Refusal struct {
	Limit string `json:"limit"`
	// Subject is whom the limit counted: a name, an address or a short digest.
	Subject string `json:"subject"`
	// Reason is a node.Reason, by its name in the metrics.
	Reason string `json:"reason"`
	// Shadow says that the limit would have refused, and did not.
	Shadow bool  `json:"shadow"`
	Terms  Terms `json:"terms"`
	// From is where the terms came from: "limit", "plan" and its name, "policy override",
	// "plan source", "request", "operator" or "no plan lookup".
	From string `json:"from"`
}

// Count is the refusals of one kind in one minute, on all members that answered.
type Count struct {
	Minute time.Time `json:"minute"`
	Refusal
	Count int64 `json:"count"`
	// Members is how many members they were on.
	Members int `json:"members"`
}

// Counter is a subject's usage of a limit, under the terms that its requests get.
// A budget's Used is that of its own period, whatever Terms are enforced.
type Counter struct {
	Limit             string  `json:"limit"`
	Subject           string  `json:"subject"`
	Terms             Terms   `json:"terms"`
	Used              int64   `json:"used"`
	Remaining         int64   `json:"remaining"`
	ResetAfterSeconds float64 `json:"reset_after_seconds"`
	// BannedForSeconds is what is left of a ban. The count starts afresh after one, so a
	// banned counter may have no Terms.
	BannedForSeconds float64 `json:"banned_for_seconds,omitempty"`
}

// Override is an operator's override or block.
type Override struct {
	ID      string    `json:"id"`
	Limit   string    `json:"limit,omitempty"`
	Subject string    `json:"subject"`
	Block   bool      `json:"block"`
	Reason  string    `json:"reason,omitempty"`
	Until   time.Time `json:"until"`
}

// Terms is how much a limit allows a subject.
type Terms struct {
	Algorithm string `json:"algorithm"`
	// Rate is set unless the limit is of concurrency.
	Rate policy.Rate `json:"rate,omitzero"`
	// Amount is the rate's, or the number of slots.
	Amount int64 `json:"amount"`
	// Burst is set for a bucket.
	Burst int64 `json:"burst,omitempty"`
	// Anchor is as in a bucket.Rule.
	Anchor int `json:"anchor,omitempty"`
}

// String returns a form such as "100/min token-bucket, burst 20", or "" for zero Terms.
func (t Terms) String() string {
	switch text := fmt.Sprintf("%v %s", t.Rate, t.Algorithm); {
	case t == Terms{}:
		return ""
	case t.Rate.IsZero():
		return fmt.Sprintf("%d at once", t.Amount)
	case t.Burst != 0:
		return fmt.Sprintf("%s, burst %d", text, t.Burst)
	case t.Anchor == 0:
		return text
	case t.Rate == policy.PerMonth(t.Amount):
		return fmt.Sprintf("%s, from day %d", text, t.Anchor)
	case t.Rate.Window() == 7*bucket.Day:
		return fmt.Sprintf("%s, from %v", text, time.Unix(0, 0).UTC().AddDate(0, 0, t.Anchor).Weekday())
	default:
		return text + ", anchored"
	}
}
