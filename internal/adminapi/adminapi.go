// Package adminapi has the bodies and answers of the admin API, which package admin
// serves and the command calls. docs/admin.md describes them.
package adminapi

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// MaxClients is the most that a ListBody may name.
const MaxClients = 10_000

// Target is the part of a body that says whom it is about, and under which limit.
type Target struct {
	Limit   string `json:"limit,omitempty"`
	Client  string `json:"client,omitempty"`
	Token   string `json:"token,omitempty"`
	Address string `json:"address,omitempty"`
	Key     string `json:"key,omitempty"`
	Plan    string `json:"plan,omitempty"`
}

// WhyBody is the body of POST /v1/why.
type WhyBody struct {
	Target
	Since string `json:"since"`
}

// UsageBody is the body of POST /v1/usage.
type UsageBody struct {
	Target
	Terms      map[string]policy.Terms `json:"terms,omitempty"`
	AskMembers bool                    `json:"ask_members"`
}

// ListBody is the body of POST /v1/usage/list.
type ListBody struct {
	Limit   string   `json:"limit"`
	Clients []string `json:"clients"`
}

// UsualTop is how many clients of each limit a TopBody asks for, unless it says.
const UsualTop = 20

// TopBody is the body of POST /v1/top.
type TopBody struct {
	Limit string `json:"limit,omitempty"`
	N     *int   `json:"n,omitempty"`
}

// UsageAnswer is the answer of /v1/top, and of every route under /v1/usage.
type UsageAnswer struct {
	Usage []Usage `json:"usage"`
	// Incomplete has the times for which the usage of a budget may be missing.
	Incomplete []api.Gap `json:"incomplete,omitzero"`
	// NeedsKey names the limits by a value or a list that are left out, for want of a key.
	NeedsKey []string `json:"needs_key,omitzero"`
	// The rest is as in a why.Report, and is there only if the members were asked.
	Refusing   []why.Counter  `json:"refusing,omitzero"`
	Overrides  []why.Override `json:"overrides,omitzero"`
	Unanswered []string       `json:"unanswered,omitzero"`
}

// Usage is how one counter stands.
type Usage struct {
	// Client is set in the answer for a list, and for a named client in that of /v1/top.
	Client  string `json:"client,omitempty"`
	Limit   string `json:"limit"`
	Subject string `json:"subject"`
	// These are as in a node.Usage. PreviousUsed is there for a budget with a fixed window.
	Budget       bool      `json:"budget,omitempty"`
	Used         int64     `json:"used"`
	PeriodStart  time.Time `json:"period_start,omitzero"`
	PeriodEnd    time.Time `json:"period_end,omitzero"`
	PreviousUsed *int64    `json:"previous_used,omitempty"`
	Terms        why.Terms `json:"terms,omitzero"`
	// Amount and Remaining are null where the limit does not apply.
	Amount            *int64      `json:"amount"`
	Remaining         *int64      `json:"remaining"`
	WindowSeconds     float64     `json:"window_seconds"`
	ResetAfterSeconds float64     `json:"reset_after_seconds"`
	Blocked           bool        `json:"blocked"`
	NextAllowed       bool        `json:"next_allowed"`
	LastApplied       why.Counter `json:"last_applied,omitzero"`
	// CallSite says that requests give the limit's terms, so an idle counter has none.
	CallSite bool `json:"call_site,omitempty"`
}

// Terms is what an override does. Concurrency is a pointer, since 0 is a value.
type Terms struct {
	Block       bool        `json:"block,omitempty"`
	Rate        policy.Rate `json:"rate,omitzero"`
	Concurrency *int64      `json:"concurrency,omitempty"`
	Burst       int64       `json:"burst,omitempty"`
	Reason      string      `json:"reason,omitempty"`
}

// OverrideBody is the body of POST /v1/overrides.
type OverrideBody struct {
	Target
	Terms
	For string `json:"for"`
}

// Override is an override or a block that is in force.
type Override struct {
	ID      string `json:"id"`
	Limit   string `json:"limit,omitempty"`
	Subject string `json:"subject"`
	Terms
	Until time.Time `json:"until"`
	// Warning is only in the answer to setting one.
	Warning string `json:"warning,omitempty"`
}

// OverridesAnswer is the answer to listing overrides, or removing one.
type OverridesAnswer struct {
	Overrides []Override `json:"overrides"`
}
