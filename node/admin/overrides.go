package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// terms is what an override does. Concurrency is a pointer, since 0 is a value.
type terms struct {
	Block       bool        `json:"block,omitempty"`
	Rate        policy.Rate `json:"rate,omitzero"`
	Concurrency *int64      `json:"concurrency,omitempty"`
	Burst       int64       `json:"burst,omitempty"`
	Reason      string      `json:"reason,omitempty"`
}

type overrideBody struct {
	target
	terms
	For string `json:"for"`
}

type override struct {
	ID      string `json:"id"`
	Limit   string `json:"limit,omitempty"`
	Subject string `json:"subject"`
	terms
	Until time.Time `json:"until"`
	// Warning is only in the answer to setting one.
	Warning string `json:"warning,omitempty"`
}

type overridesAnswer struct {
	Overrides []override `json:"overrides"`
}

func answerOverride(o node.ActiveOverride) override {
	answer := override{ID: o.ID, Limit: o.Limit, Subject: o.Subject, Until: o.Until}
	answer.terms = terms{Block: o.Block, Rate: o.Rate, Burst: o.Burst, Reason: o.Reason}
	if o.Concurrency != 0 {
		answer.Concurrency = new(max(0, int64(o.Concurrency)))
	}
	return answer
}

func (a api) overrides(http.ResponseWriter, *http.Request) (overridesAnswer, error) {
	answer := overridesAnswer{Overrides: []override{}}
	for _, o := range a.node.Overrides() {
		answer.Overrides = append(answer.Overrides, answerOverride(o))
	}
	return answer, nil
}

func (a api) setOverride(w http.ResponseWriter, r *http.Request) (override, error) {
	body, err := decode[overrideBody](w, r)
	if err != nil {
		return override{}, err
	}
	s, err := a.subject(body.target)
	if err != nil {
		return override{}, err
	}
	lasts, ok := parseTime(body.For)
	if !ok {
		return override{}, errors.New(`for: say how long it lasts, in s, m, h or d, such as "for": "24h"`)
	}
	o := node.Override{Limit: body.Limit, Block: body.Block, Rate: body.Rate, Burst: body.Burst, Reason: body.Reason}
	if body.Concurrency != nil {
		if o.Concurrency = policy.Slots(*body.Concurrency); o.Concurrency == 0 {
			o.Concurrency = policy.NoSlots
		}
	}
	active, err := a.node.SetOverride(r.Context(), s, o, lasts)
	if err != nil {
		return override{}, err
	}
	answer := answerOverride(active)
	switch {
	case !a.idle(r.Context(), s):
	case hasList(a.node.Policy()):
		answer.Warning = "it is in force, but " + active.Subject + " has no refusal, and no usage outside the limits " +
			"that count by a list, which a name cannot search: check the spelling"
	default:
		answer.Warning = "it is in force, but no usage or refusal of " + active.Subject + " is known: check the spelling"
	}
	return answer, nil
}

func hasList(p *compiled.Policy) bool {
	for i := range p.NumLimits() {
		if p.Limit(i).NumDimensions() > 1 {
			return true
		}
	}
	return false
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

func (a api) removeOverride(w http.ResponseWriter, r *http.Request) (overridesAnswer, error) {
	if err := a.node.RemoveOverride(r.PathValue("id")); err != nil {
		return overridesAnswer{}, err
	}
	return a.overrides(w, r)
}
