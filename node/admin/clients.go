package admin

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// target is the part of a body that says whom it is about, and under which limit.
type target struct {
	Limit   string `json:"limit"`
	Client  string `json:"client"`
	Token   string `json:"token"`
	Address string `json:"address"`
	Key     string `json:"key"`
	Plan    string `json:"plan"`
}

func (a api) subject(t target) (node.Subject, error) {
	s := node.Subject{Client: t.Client, Token: t.Token, Key: t.Key, Plan: t.Plan}
	if t.Address == "" {
		return s, nil
	}
	// An IPv6 client may be given as the status shows it.
	bits := a.node.Policy().IPv6Prefix()
	if p, err := netip.ParsePrefix(t.Address); err == nil && (p.IsSingleIP() || p.Addr().Is6() && p.Bits() == bits) {
		s.Addr = p.Addr()
	} else if s.Addr, err = netip.ParseAddr(t.Address); err != nil {
		// The text is not echoed, in case it is a token in the wrong field.
		return s, fmt.Errorf("address: expected one address, such as 203.0.113.7, or one IPv6 /%d", bits)
	}
	return s, nil
}

type usageAnswer struct {
	Usage []usage `json:"usage"`
}

type usage struct {
	Limit   string `json:"limit"`
	Subject string `json:"subject"`
	Used    int64  `json:"used"`
	// Amount and Remaining are null where the limit does not apply.
	Amount            *int64  `json:"amount"`
	Remaining         *int64  `json:"remaining"`
	WindowSeconds     float64 `json:"window_seconds"`
	ResetAfterSeconds float64 `json:"reset_after_seconds"`
	Blocked           bool    `json:"blocked"`
	NextAllowed       bool    `json:"next_allowed"`
}

func (a api) usage(w http.ResponseWriter, r *http.Request) (usageAnswer, error) {
	return a.readUsage(w, r, false)
}

func (a api) resetUsage(w http.ResponseWriter, r *http.Request) (usageAnswer, error) {
	return a.readUsage(w, r, true)
}

func (a api) readUsage(w http.ResponseWriter, r *http.Request, resetFirst bool) (answer usageAnswer, err error) {
	t, err := decode[target](w, r)
	if err != nil {
		return answer, err
	}
	s, err := a.subject(t)
	if err == nil && resetFirst {
		err = a.node.ResetUsage(r.Context(), t.Limit, s)
	}
	if err != nil {
		return answer, err
	}
	all, err := a.node.Usage(r.Context(), t.Limit, s)
	for _, u := range all {
		row := usage{
			Limit: u.Name, Subject: u.Subject, Used: u.Used, Blocked: u.Reason == node.ReasonBlocked,
			WindowSeconds: u.Window.Seconds(), ResetAfterSeconds: u.ResetAfter.Seconds(), NextAllowed: u.NextAllowed,
		}
		if u.Reason != node.ReasonExempt {
			row.Amount, row.Remaining = &u.Limit, &u.Remaining
		}
		answer.Usage = append(answer.Usage, row)
	}
	return answer, err
}

// terms is what an override does. Concurrency is a pointer, since 0 is a value.
type terms struct {
	Block       bool        `json:"block,omitempty"`
	Rate        policy.Rate `json:"rate,omitzero"`
	Concurrency *int64      `json:"concurrency,omitempty"`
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
}

type overridesAnswer struct {
	Overrides []override `json:"overrides"`
}

func answerOverride(o node.ActiveOverride) override {
	answer := override{ID: o.ID, Limit: o.Limit, Subject: o.Subject, terms: terms{Block: o.Block, Rate: o.Rate}, Until: o.Until}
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
	lasts, err := time.ParseDuration(body.For)
	if err != nil {
		return override{}, errors.New(`for: say how long it lasts, in s, m or h, such as "for": "24h"`)
	}
	o := node.Override{Limit: body.Limit, Block: body.Block, Rate: body.Rate}
	if body.Concurrency != nil {
		if o.Concurrency = policy.Slots(*body.Concurrency); o.Concurrency == 0 {
			o.Concurrency = policy.NoSlots
		}
	}
	active, err := a.node.SetOverride(r.Context(), s, o, lasts)
	return answerOverride(active), err
}

func (a api) removeOverride(w http.ResponseWriter, r *http.Request) (overridesAnswer, error) {
	if err := a.node.RemoveOverride(r.PathValue("id")); err != nil {
		return overridesAnswer{}, err
	}
	return a.overrides(w, r)
}
