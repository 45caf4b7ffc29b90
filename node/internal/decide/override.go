package decide

import (
	"context"
	"errors"
	"fmt"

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
	Slots policy.Slots
	// Burst goes with the Rate of a bucket.
	Burst int64
}

type override struct {
	Override
	tier tier
}

// Validate returns whom an override for a request's client applies to, or why the
// policy cannot take it.
func (d *Decider) Validate(ctx context.Context, o Override, req *Request) (Who, error) {
	switch rate, slots := !o.Rate.IsZero(), o.Slots != 0; {
	case d.isToken(req.Client):
		return Who{}, ErrTokenAsClient
	case o.Block == (rate || slots), rate && slots:
		return Who{}, errors.New("an override has one of a block, a rate and a concurrency")
	case o.Burst != 0 && !rate:
		return Who{}, errors.New("a burst goes with a rate: give both")
	case o.Slots < 0 && o.Slots != policy.NoSlots:
		return Who{}, errors.New("a concurrency cannot be negative")
	case o.Limit == "" && o.Block:
		return d.blockable(req)
	case o.Limit == "":
		return Who{}, errors.New("name the limit: only a block can apply to all of them")
	}
	l := d.findAny(o.Limit)
	if l == nil {
		return Who{}, d.unknownToOperator()
	}
	// Under a list it names the first dimension, and applies to each of its combinations.
	c, err := d.locateFirst(ctx, l, req)
	if err != nil {
		return Who{}, fmt.Errorf("limit %q %w", l.name, err)
	}
	if o.Block && l.shadow {
		return Who{}, fmt.Errorf("limit %q is a shadow and never refuses: block under another limit, or under all", o.Limit)
	}
	_, err = d.overrideTier(l, o)
	return c.aim.shown(), err
}

// blockable returns whom a block under every limit applies to. A token stands for
// itself and not its account, so that one that has leaked can be stopped alone.
func (d *Decider) blockable(req *Request) (Who, error) {
	var named []Who
	if req.Token != "" {
		named = append(named, Who{Subject: d.usualToken(req.Token)})
	}
	if req.Client != "" {
		t := target{Subject: subjectOf(KindClient, policy.DigestToken(req.Client)), label: req.Client}
		named = append(named, t.shown())
	}
	if req.Key != "" {
		named = append(named, Who{Subject: subjectOf(KindClient, policy.DigestToken(req.Key))})
	}
	if addr := req.Addr.Unmap(); addr.IsValid() {
		named = append(named, Who{Subject: d.addressSubject(addr, 0), Addr: addr})
	}
	if len(named) != 1 {
		return Who{}, errors.New("a block under every limit names just one of a client, a token, an address and a key")
	}
	return named[0], nil
}

func (d *Decider) overrideTier(l *limit, o Override) (tier, error) {
	terms := policy.Terms{Rate: o.Rate, Burst: o.Burst}
	switch {
	case o.Block:
		return l.tiers[0], nil
	case l.concurrent && o.Slots == 0:
		return tier{}, fmt.Errorf("limit %q counts requests in flight: give a concurrency, not a rate", l.name)
	case l.concurrent:
		terms = policy.Terms{Concurrency: o.Slots}
	case o.Rate.IsZero():
		return tier{}, fmt.Errorf("limit %q is a rate: give a rate, not a concurrency", l.name)
	}
	resolved, err := l.TierWith(0, terms)
	if err != nil {
		return tier{}, err
	}
	t, err := d.newTier(l, resolved)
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
		for i := range d.limits {
			d.limits[i].overridden = true
		}
		return
	}
	if l := d.byName[o.Limit]; l != nil {
		d.attach(l, o)
	}
}

func (d *Decider) attach(l *limit, o Override) {
	// An override that no longer fits its limit waits for a policy that it does.
	if t, err := d.overrideTier(l, o); err == nil && (!o.Block || !l.shadow) {
		if l.overrides == nil {
			l.overrides = make(map[Subject]*override)
		}
		l.overrides[o.Subject], l.overridden = &override{Override: o, tier: t}, true
	}
}

func (o *override) inForce(clock int64) bool { return o != nil && clock < o.Until }

// apply gives a target the override's terms, and returns until when it is blocked, or 0.
func (o *override) apply(t *target) (blockedUntil int64) {
	if t.tier, t.given = &o.tier, FromOperator; o.Block {
		return o.Until
	}
	return 0
}

// applyOverride changes the target's terms if an override is in force, and returns
// until when it is blocked, or 0.
func (d *Decider) applyOverride(t *target, l *limit, w *who, clock int64) (blockedUntil int64) {
	if t.Kind == KindToken && w.client != "" && len(l.overrides) > 0 {
		// A client's override is for each of its tokens. A token's own has the last word on terms.
		if o := l.overrides[d.nameOf(w)]; o.inForce(clock) {
			blockedUntil = o.apply(t)
		}
	}
	if o := l.overrides[t.Subject]; o.inForce(clock) {
		t.known, blockedUntil = true, max(blockedUntil, o.apply(t))
	}
	if len(d.blocks) > 0 {
		blockedUntil = max(blockedUntil, d.blocks[t.Subject])
		if w.hasToken {
			blockedUntil = max(blockedUntil, d.blocks[subjectOf(KindToken, w.token)])
		}
		if w.sent != "" {
			blockedUntil = max(blockedUntil, d.blocks[d.usualToken(w.sent)])
		}
		if w.client != "" {
			blockedUntil = max(blockedUntil, d.blocks[d.nameOf(w)])
		}
		if w.key != "" {
			blockedUntil = max(blockedUntil, d.blocks[subjectOf(KindClient, policy.DigestToken(w.key))])
		}
		if t.Kind == KindValue {
			// An operator gives a header's value as a key.
			blockedUntil = max(blockedUntil, d.blocks[Subject{Kind: KindClient, Digest: t.Digest}])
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
