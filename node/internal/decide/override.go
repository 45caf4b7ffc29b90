package decide

import (
	"context"
	"errors"
	"fmt"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Override gives one subject other terms for a while, or blocks it.
type Override struct {
	// Limit names the limit. A block may leave it empty, to mean every limit.
	Limit   string
	Subject Subject
	// Until is when it ends, by the engine's Time.
	Until int64

	Block bool
	// Rate is for a limit of rate, and Slots for one of concurrency.
	Rate  policy.Rate
	Slots int64
}

type override struct {
	Override
	tier tier
}

// Validate says why the policy cannot take an override, or returns nil.
func (d *Decider) Validate(o Override) error {
	if o.Limit == "" && o.Block {
		return nil
	}
	l, err := d.limitNamed(o.Limit)
	if err == nil {
		_, err = d.overrideTier(l, o)
	}
	return err
}

func (d *Decider) overrideTier(l *limit, o Override) (tier, error) {
	terms := l.tiers[0].Tier
	rule := &terms.Rule
	switch {
	case o.Block:
		return l.tiers[0], nil
	case l.concurrent() != o.Rate.IsZero():
		return tier{}, errors.New("a limit of rate takes a rate, and a limit of concurrency takes slots")
	case l.concurrent():
		*rule = bucket.Rule{Algorithm: bucket.Concurrency, Amount: o.Slots, Window: policy.Lease}
	default:
		rule.Algorithm, rule.Amount, rule.Window = l.Algorithm(), o.Rate.Amount(), o.Rate.Window()
		rule.CalendarMonth = rule.Algorithm == bucket.FixedWindow && o.Rate == policy.PerMonth(rule.Amount)
	}
	terms.Unlimited = o.Rate.IsUnlimited()
	t, err := d.newTier(l, terms)
	if err != nil {
		return t, fmt.Errorf("limit %q: %w", l.name, err)
	}
	return t, nil
}

func (d *Decider) addOverride(o Override) {
	if o.Limit == "" && o.Block {
		if d.blocks == nil {
			d.blocks = make(map[Subject]int64)
		}
		d.blocks[o.Subject] = o.Until
		return
	}
	l := d.byName[o.Limit]
	if l == nil {
		return
	}
	// An override that no longer fits its limit waits for a policy that it does.
	if t, err := d.overrideTier(l, o); err == nil {
		if l.overrides == nil {
			l.overrides = make(map[Subject]*override)
		}
		l.overrides[o.Subject] = &override{Override: o, tier: t}
	}
}

// applyOverride changes the target's terms if an override is in force, and returns
// until when it is blocked, or 0.
func (d *Decider) applyOverride(t *target, l *limit, w *who, clock int64) (blockedUntil int64) {
	if o := l.overrides[t.Subject]; o != nil && clock < o.Until {
		if t.tier, t.known = &o.tier, true; o.Block {
			blockedUntil = o.Until
		}
	}
	if len(d.blocks) > 0 {
		blockedUntil = max(blockedUntil, d.blocks[t.Subject])
		if w.hasToken {
			blockedUntil = max(blockedUntil, d.blocks[subjectOf(KindToken, w.token)])
		}
		if w.client != "" {
			blockedUntil = max(blockedUntil, d.blocks[w.nameSubject()])
		}
		if w.addr.IsValid() {
			blockedUntil = max(blockedUntil, d.blocks[d.addressOf(w)])
		}
	}
	if blockedUntil <= clock {
		return 0
	}
	return blockedUntil
}

// Subject returns whom a limit counts for a request. With no limit it returns the
// most particular name that the request has: its token, else its client or Key,
// else its address.
func (d *Decider) Subject(ctx context.Context, limit string, req *Request) (Subject, error) {
	var w who
	if limit != "" {
		l, err := d.limitNamed(limit)
		if err != nil {
			return Subject{}, err
		}
		var t target
		d.identify(ctx, &w, req, l.by == KindToken)
		d.aim(&t, l, &w)
		return t.Subject, nil
	}
	switch d.identify(ctx, &w, req, false); {
	case w.hasToken:
		return subjectOf(KindToken, w.token), nil
	case w.client != "":
		return w.nameSubject(), nil
	case w.key != "":
		return subjectOf(KindClient, policy.DigestToken(w.key)), nil
	case w.addr.IsValid():
		return d.addressOf(&w), nil
	}
	return Subject{}, errors.New("name a client, a token or an address")
}
