package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/adminapi"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func answerOverride(o node.ActiveOverride) adminapi.Override {
	answer := adminapi.Override{ID: o.ID, Limit: o.Limit, Subject: o.Subject, Until: o.Until}
	answer.Terms = adminapi.Terms{Block: o.Block, Rate: o.Rate, Burst: o.Burst, Reason: o.Reason}
	if o.Concurrency != 0 {
		answer.Concurrency = new(max(0, int64(o.Concurrency)))
	}
	return answer
}

func (a api) overrides(http.ResponseWriter, *http.Request) (adminapi.OverridesAnswer, error) {
	answer := adminapi.OverridesAnswer{Overrides: []adminapi.Override{}}
	for _, o := range a.node.Overrides() {
		answer.Overrides = append(answer.Overrides, answerOverride(o))
	}
	return answer, nil
}

func (a api) setOverride(ctx context.Context, body *adminapi.OverrideBody) (adminapi.Override, error) {
	s, err := a.subject(body.Target)
	if err != nil {
		return adminapi.Override{}, err
	}
	lasts, ok := parseTime(body.For)
	if !ok {
		return adminapi.Override{}, errors.New(`for: say how long it lasts, in s, m, h or d, such as "for": "24h"`)
	}
	o := node.Override{Limit: body.Limit, Block: body.Block, Rate: body.Rate, Burst: body.Burst, Reason: body.Reason}
	if body.Concurrency != nil {
		o.Concurrency = cmp.Or(policy.Slots(*body.Concurrency), policy.NoSlots)
	}
	active, err := a.node.SetOverride(ctx, s, o, lasts)
	if err != nil {
		return adminapi.Override{}, err
	}
	answer := answerOverride(active)
	if a.idle(ctx, s) {
		answer.Warning = "it is in force, but no usage or refusal of " + active.Subject + " is known: check the spelling " +
			"(a name cannot search the usage of a limit that counts by a list)"
	}
	if !a.node.KeepsState() && lasts > bucket.Day {
		kept := "it is kept only while some node runs: to keep it through a stop of all, give them -state-dsn-file or -state-dir"
		answer.Warning = strings.TrimPrefix(answer.Warning+"; "+kept, "; ")
	}
	return answer, nil
}

// idle reports whether nothing shows that a subject has sent a request. Any limit will do,
// since the point is whether the name is right.
func (a api) idle(ctx context.Context, s node.Subject) bool {
	if !namesClient(s) {
		return false
	}
	if s.Token != "" {
		// The wait for a plan source that is down must not hold up the block of a leaked token.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Second)
		defer cancel()
	}
	all, _ := a.node.Usage(ctx, "", s) // no limit may count by its name, and its refusals still tell
	if s.Client != "" {
		asValue, _ := a.node.Usage(ctx, "", node.Subject{Key: s.Client}) // as of an attribute
		all = append(all, asValue...)
	}
	if slices.ContainsFunc(all, func(u node.Usage) bool { return u.LastApplied.Limit != "" }) {
		return false
	}
	report, err := a.node.Why(ctx, "", s, lately)
	return err == nil && len(report.Refusals) == 0
}

func (a api) removeOverride(w http.ResponseWriter, r *http.Request) (adminapi.OverridesAnswer, error) {
	if err := a.node.RemoveOverride(r.PathValue("id")); err != nil {
		return adminapi.OverridesAnswer{}, err
	}
	return a.overrides(w, r)
}
