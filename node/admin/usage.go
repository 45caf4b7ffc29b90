package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/adminapi"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/internal/ops"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// lately is how far back usage looks for the counters that have refused a client.
const lately = 24 * time.Hour

func (a api) why(ctx context.Context, body *adminapi.WhyBody) (why.Report, error) {
	s, err := a.subject(body.Target)
	if err != nil {
		return why.Report{}, err
	}
	since, ok := parseTime(cmp.Or(body.Since, "1h"))
	if !ok {
		return why.Report{}, errors.New(`since: say how far back, in s, m, h or d, such as "since": "1h"`)
	}
	return a.node.Why(ctx, body.Limit, s, since)
}

func (a api) usage(ctx context.Context, body *adminapi.UsageBody) (adminapi.UsageAnswer, error) {
	s, err := a.subject(body.Target)
	if err != nil {
		return adminapi.UsageAnswer{}, err
	}
	s.Terms = body.Terms
	var report why.Report
	if body.AskMembers && namesClient(s) {
		if report, err = a.node.Why(ctx, body.Limit, s, lately); err != nil {
			return adminapi.UsageAnswer{}, err
		}
	}
	return a.answerUsage(ctx, body.Limit, s, &report)
}

func namesClient(s node.Subject) bool {
	return s.Client != "" || s.Token != "" || s.Key != "" || s.Addr.IsValid()
}

func (a api) resetUsage(ctx context.Context, body *adminapi.Target) (adminapi.UsageAnswer, error) {
	s, err := a.subject(*body)
	if err != nil {
		return adminapi.UsageAnswer{}, err
	}
	report, err := a.node.Reset(ctx, body.Limit, s)
	if err != nil {
		return adminapi.UsageAnswer{}, err
	}
	return a.answerUsage(ctx, body.Limit, s, &report)
}

func (a api) answerUsage(ctx context.Context, limit string, s node.Subject, report *why.Report) (adminapi.UsageAnswer, error) {
	all, err := a.node.Usage(ctx, limit, s)
	if err != nil && len(report.Refusals) == 0 {
		return adminapi.UsageAnswer{}, err // otherwise the refusals have led to counters, where the name leads to none
	}
	answer := adminapi.UsageAnswer{
		Usage: []adminapi.Usage{}, Refusing: report.Counters, Overrides: report.Overrides, Unanswered: report.Unanswered,
	}
	a.addUsage(&answer, "", all)
	if limit == "" {
		answer.NeedsKey = a.needingKey(answer.Usage)
	}
	return answer, nil
}

// byName has the dimensions that an operator reaches without a key.
var byName = []compiled.DimensionKind{compiled.DimensionGlobal, compiled.DimensionClient, compiled.DimensionToken, compiled.DimensionIP}

// needingKey names the limits that count by a value or a list, and have no row.
func (a api) needingKey(rows []adminapi.Usage) (names []string) {
	p := a.node.Policy()
	for _, l := range p.Limits {
		keyed := len(l.Dimensions) > 1 || !slices.Contains(byName, l.Dimensions[0].Kind)
		if keyed && !slices.ContainsFunc(rows, func(u adminapi.Usage) bool { return u.Limit == l.Name }) {
			names = append(names, l.Name)
		}
	}
	return names
}

func (a api) addUsage(answer *adminapi.UsageAnswer, client string, all []node.Usage) {
	for _, u := range all {
		row := a.rowOf(&u)
		row.Client = client
		answer.Usage = append(answer.Usage, row)
		for _, gap := range u.Gaps {
			// A gap that is still open ends a little later for each client.
			same := func(g node.Gap) bool { return g.Cause == gap.Cause && g.From.Equal(gap.From) }
			answer.Incomplete = append(slices.DeleteFunc(answer.Incomplete, same), gap)
		}
	}
}

func (a api) rowOf(u *node.Usage) adminapi.Usage {
	row := adminapi.Usage{
		Limit: u.Name, Subject: u.Subject, Budget: u.Budget, Used: u.Used, PeriodStart: u.Start, PeriodEnd: u.End,
		Terms: u.Terms, Blocked: u.Reason == node.ReasonBlocked, NextAllowed: u.NextAllowed, LastApplied: u.LastApplied,
		WindowSeconds: u.Window.Seconds(), ResetAfterSeconds: u.ResetAfter.Seconds(),
	}
	_, listed := a.node.Policy().LimitNamed(u.Name)
	row.CallSite = !listed
	if u.Reason != node.ReasonExempt {
		row.Amount, row.Remaining = &u.Limit, &u.Remaining
	}
	if u.Budget && !u.Start.IsZero() {
		row.PreviousUsed = &u.Previous
	}
	return row
}

// usageList asks no member, so it takes no longer than reading the table.
func (a api) usageList(ctx context.Context, body *adminapi.ListBody) (adminapi.UsageAnswer, error) {
	if len(body.Clients) > adminapi.MaxClients {
		return adminapi.UsageAnswer{}, fmt.Errorf("clients: a list has at most %d, not %d; send it in parts", adminapi.MaxClients, len(body.Clients))
	}
	answer := adminapi.UsageAnswer{Usage: []adminapi.Usage{}}
	for i, client := range body.Clients {
		if client == "" {
			return adminapi.UsageAnswer{}, fmt.Errorf("clients: number %d is empty", i+1)
		}
		all, err := a.node.Usage(ctx, body.Limit, node.Subject{Client: client})
		if errors.Is(err, ops.ErrTokenAsClient) {
			return adminapi.UsageAnswer{}, fmt.Errorf("clients: number %d: %w", i+1, err)
		}
		if err != nil && body.Limit != "" {
			// A limit by an attribute, such as the organisation, takes the name as its value.
			all, err = a.node.Usage(ctx, body.Limit, node.Subject{Key: client})
		}
		if err != nil {
			return adminapi.UsageAnswer{}, err
		}
		a.addUsage(&answer, client, all)
	}
	if body.Limit == "" {
		answer.NeedsKey = a.needingKey(answer.Usage)
	}
	return answer, nil
}

func (a api) top(ctx context.Context, body *adminapi.TopBody) (adminapi.UsageAnswer, error) {
	top, err := a.node.Top(ctx, body.Limit, *cmp.Or(body.N, new(adminapi.UsualTop)))
	answer := adminapi.UsageAnswer{Usage: []adminapi.Usage{}, Unanswered: top.Unanswered}
	for _, c := range top.Clients {
		a.addUsage(&answer, c.Client, []node.Usage{c.Usage})
	}
	return answer, err
}
