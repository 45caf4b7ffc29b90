package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/decide"
	"github.com/gossiplimit/gossiplimit/node/why"
)

const (
	maxClients = 10_000
	// lately is how far back usage looks for the counters that have refused a client.
	lately = 24 * time.Hour
)

type whyBody struct {
	target
	Since string `json:"since"`
}

func (a api) why(w http.ResponseWriter, r *http.Request) (why.Report, error) {
	body, err := decode[whyBody](w, r)
	if err != nil {
		return why.Report{}, err
	}
	s, err := a.subject(body.target)
	if err != nil {
		return why.Report{}, err
	}
	since, ok := parseTime(cmp.Or(body.Since, "1h"))
	if !ok {
		return why.Report{}, errors.New(`since: say how far back, in s, m, h or d, such as "since": "1h"`)
	}
	return a.node.Why(r.Context(), body.Limit, s, since)
}

type usageBody struct {
	target
	AskMembers bool `json:"ask_members"`
}

type usageAnswer struct {
	Usage []usage `json:"usage"`
	// NeedsKey names the limits by a value or a list that are left out, for want of a key.
	NeedsKey []string `json:"needs_key,omitzero"`
	// The rest is as in a why.Report, and is there only if the members were asked.
	Refusing   []why.Counter  `json:"refusing,omitzero"`
	Overrides  []why.Override `json:"overrides,omitzero"`
	Unanswered []string       `json:"unanswered,omitzero"`
}

type usage struct {
	// Client is set in the answer for a list.
	Client  string `json:"client,omitempty"`
	Limit   string `json:"limit"`
	Subject string `json:"subject"`
	Used    int64  `json:"used"`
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

func (a api) usage(w http.ResponseWriter, r *http.Request) (usageAnswer, error) {
	body, err := decode[usageBody](w, r)
	if err != nil {
		return usageAnswer{}, err
	}
	s, err := a.subject(body.target)
	if err != nil {
		return usageAnswer{}, err
	}
	var report why.Report
	if body.AskMembers && namesClient(s) {
		if report, err = a.node.Why(r.Context(), body.Limit, s, lately); err != nil {
			return usageAnswer{}, err
		}
	}
	return a.answerUsage(r.Context(), body.Limit, s, &report)
}

func namesClient(s node.Subject) bool { return s != node.Subject{Plan: s.Plan} }

func (a api) resetUsage(w http.ResponseWriter, r *http.Request) (usageAnswer, error) {
	t, err := decode[target](w, r)
	if err != nil {
		return usageAnswer{}, err
	}
	s, err := a.subject(t)
	if err != nil {
		return usageAnswer{}, err
	}
	report, err := a.node.Reset(r.Context(), t.Limit, s)
	if err != nil {
		return usageAnswer{}, err
	}
	return a.answerUsage(r.Context(), t.Limit, s, &report)
}

func (a api) answerUsage(ctx context.Context, limit string, s node.Subject, report *why.Report) (usageAnswer, error) {
	all, err := a.node.Usage(ctx, limit, s)
	if err != nil && len(report.Refusals) == 0 {
		return usageAnswer{}, err // otherwise the refusals have led to counters, where the name leads to none
	}
	answer := usageAnswer{
		Usage: a.appendUsage([]usage{}, "", all), Refusing: report.Counters, Overrides: report.Overrides, Unanswered: report.Unanswered,
	}
	if limit == "" {
		answer.NeedsKey = a.needingKey(answer.Usage)
	}
	return answer, nil
}

// byName has the dimensions that an operator reaches without a key.
var byName = []compiled.DimensionKind{compiled.DimensionGlobal, compiled.DimensionClient, compiled.DimensionToken, compiled.DimensionIP}

// needingKey names the limits that count by a value or a list, and have no row.
func (a api) needingKey(rows []usage) (names []string) {
	p := a.node.Policy()
	for i := range p.NumLimits() {
		l := p.Limit(i)
		keyed := l.NumDimensions() > 1 || !slices.Contains(byName, l.Dimension(0).Kind)
		if keyed && !slices.ContainsFunc(rows, func(u usage) bool { return u.Limit == l.Name() }) {
			names = append(names, l.Name())
		}
	}
	return names
}

func (a api) appendUsage(rows []usage, client string, all []node.Usage) []usage {
	for _, u := range all {
		row := usage{
			Client: client, Limit: u.Name, Subject: u.Subject, Used: u.Used, Blocked: u.Reason == node.ReasonBlocked,
			WindowSeconds: u.Window.Seconds(), ResetAfterSeconds: u.ResetAfter.Seconds(), NextAllowed: u.NextAllowed,
			LastApplied: u.LastApplied,
		}
		_, listed := a.node.Policy().LimitNamed(u.Name)
		row.CallSite = !listed
		if u.Reason != node.ReasonExempt {
			row.Amount, row.Remaining = &u.Limit, &u.Remaining
		}
		rows = append(rows, row)
	}
	return rows
}

type listBody struct {
	Limit   string   `json:"limit"`
	Clients []string `json:"clients"`
}

// usageList asks no member, so it takes no longer than reading the table.
func (a api) usageList(w http.ResponseWriter, r *http.Request) (usageAnswer, error) {
	body, err := decodeUpTo[listBody](w, r, maxListBody)
	if err != nil {
		return usageAnswer{}, err
	}
	if len(body.Clients) > maxClients {
		return usageAnswer{}, fmt.Errorf("clients: a list has at most %d, not %d; send it in parts", maxClients, len(body.Clients))
	}
	answer := usageAnswer{Usage: []usage{}}
	for i, client := range body.Clients {
		if client == "" {
			return usageAnswer{}, fmt.Errorf("clients: number %d is empty", i+1)
		}
		all, err := a.node.Usage(r.Context(), body.Limit, node.Subject{Client: client})
		if errors.Is(err, decide.ErrTokenAsClient) {
			return usageAnswer{}, fmt.Errorf("clients: number %d: %w", i+1, err)
		}
		if err != nil && body.Limit != "" {
			// A limit by an attribute, such as the organisation, takes the name as its value.
			all, err = a.node.Usage(r.Context(), body.Limit, node.Subject{Key: client})
		}
		if err != nil {
			return usageAnswer{}, err
		}
		answer.Usage = a.appendUsage(answer.Usage, client, all)
	}
	if body.Limit == "" {
		answer.NeedsKey = a.needingKey(answer.Usage)
	}
	return answer, nil
}
