package decide

import (
	"context"
	"errors"
	"fmt"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Counter is one subject's place under one limit.
type Counter struct {
	limit *limit
	req   Request
	who   who
	aim   target
}

// Limit returns the limit's name.
func (c *Counter) Limit() string { return c.limit.name }

// Who returns the subject.
func (c *Counter) Who() Who { return c.aim.shownBy(c.limit) }

// Locate returns the counter that an operator means under a limit or, if that is
// empty, under every limit that can count the client. Unlike a check it falls back
// on no shared counter, since acting on that would reach other clients.
func (d *Decider) Locate(ctx context.Context, limit string, req *Request) ([]Counter, error) {
	if d.isToken(req.Client) {
		return nil, ErrTokenAsClient
	}
	if limit != "" {
		l := d.findAny(limit)
		if l == nil {
			return nil, d.unknownToOperator()
		}
		c, err := d.locate(ctx, l, req)
		if err != nil {
			return nil, fmt.Errorf("limit %q %w", l.name, err)
		}
		return []Counter{c}, nil
	}
	if !req.namesClient() {
		return nil, errors.New("name a client, a token, an address or a key, or else a global limit")
	}
	var found []Counter
	for _, l := range d.candidates(req) {
		if c, err := d.locate(ctx, l, req); err == nil {
			found = append(found, c)
		}
	}
	if len(found) == 0 {
		return nil, errors.New(`no limit counts by what was given; name a limit, and the error says what it counts by`)
	}
	return found, nil
}

// ErrTokenAsClient keeps an operator's slip from being stored, logged and shown, as names are.
var ErrTokenAsClient = errors.New(`the client's name is a token that the policy lists: give it with -token-file, or as "token" in the API`)

// isToken reports whether the policy lists a client's name as a token, in any spelling.
func (d *Decider) isToken(name string) bool {
	if name == "" {
		return false
	}
	digest := policy.DigestToken(scheme.Usual(d.policy, scheme.Token(name)))
	if account, listed := d.policy.Account(digest); listed {
		return account.Client != name
	}
	for i := range d.limits {
		l := &d.limits[i]
		// The override of a value is a digest too, and may well be of a client's name.
		if _, overridden := l.TokenOverride(digest); overridden && l.by != KindValue || l.Exempt().Token(digest) {
			return !d.policy.HasClient(name)
		}
	}
	return d.policy.Exempt().Token(digest)
}

// candidates returns the limits that an operator may mean who names none. A key beside a
// client is a list's later value, which any other limit would take for some other client.
func (d *Decider) candidates(req *Request) []*limit {
	var all, lists []*limit
	for i := range d.limits {
		l := &d.limits[i]
		if all = append(all, l); l.list {
			lists = append(lists, l)
		}
	}
	if req.NamesCombination() && len(lists) > 0 {
		return lists
	}
	for _, name := range d.callSites.names() {
		all = append(all, d.callSites.find(name))
	}
	return all
}

func (r *Request) namesClient() bool {
	return r.Client != "" || r.Token != "" || r.Key != "" || r.Addr.IsValid()
}

func (d *Decider) locate(ctx context.Context, l *limit, req *Request) (Counter, error) {
	if !l.list {
		return d.locateFirst(ctx, l, req)
	}
	first := *req
	values := l.spreadKey(&first)
	c, err := d.locateFirst(ctx, l, &first)
	if err != nil {
		return c, err
	}
	c.who.values = values
	d.combine(&c.aim, l, &c.who, &first)
	for i := 1; i < l.NumDimensions(); i++ {
		switch s, _ := d.subjectIn(l, i, &c.who, &first); {
		case s.Kind == KindGlobal:
			return c, fmt.Errorf("counts by %s too: give the list's values as the key, with commas between", l.Dimension(i))
		case s.Kind == KindAddress && !c.who.addr.IsValid():
			return c, fmt.Errorf("counts by %s too: give that", l.Dimension(i))
		}
	}
	return c, nil
}

// locateFirst is locate for the limit's first dimension alone.
func (d *Decider) locateFirst(ctx context.Context, l *limit, req *Request) (Counter, error) {
	c := Counter{limit: l, req: *req}
	d.identify(ctx, &c.who, req, l.by == KindToken)
	d.aim(&c.aim, l, &c.who, req)
	switch {
	case l.by == KindGlobal && req.namesClient():
		return c, errors.New("counts all clients together, so name none")
	case c.aim.Kind != KindAddress || c.aim.addr.IsValid():
		return c, nil
	case l.by == KindValue && l.Header() == "":
		return c, fmt.Errorf("counts by %s: give its value as the key", l.Dimension(0))
	case l.by == KindValue:
		return c, errors.New("counts by a header: give its value as the key")
	case l.by == KindAddress:
		return c, errors.New("counts by address: give one")
	case c.who.hasToken:
		return c, errors.New("counts a token that has no account by its address: give that")
	}
	return c, errors.New("counts each client: name a client, a token, an address or a key")
}

// Usage reads the counter that a request would be charged to under a limit.
func (d *Decider) Usage(ctx context.Context, now int64, limit string, req *Request) (used int64, dec Decision, err error) {
	l := d.findAny(limit)
	if l == nil {
		return 0, Decision{}, d.unknownLimit()
	}
	c := Counter{limit: l, req: *req}
	d.identify(ctx, &c.who, req, l.by == KindToken)
	used, dec = d.Read(now, &c)
	return used, dec, nil
}

// Read returns how much of its limit a counter has used, and the decision on a
// request that costs nothing. It charges and counts nothing.
func (d *Decider) Read(now int64, c *Counter) (used int64, dec Decision) {
	pt := d.partOf(now, c)
	if d.skips(&pt, &c.who) {
		dec = unlimited()
		dec.Name = c.limit.name
		return 0, dec
	}
	charge := engine.Charge{Limit: pt.engineLimit(), Key: pt.key()}
	if charge.Limit != nil {
		used, charge.Verdict = d.engine.Usage(now, charge.Limit, charge.Key)
	}
	pt.describe(&dec, []engine.Charge{charge}, true)
	return used, dec
}

// partOf places a counter. A limit from the call site is read by the rule under which
// its key was last counted, unless the request gives one.
func (d *Decider) partOf(now int64, c *Counter) part {
	pt := part{limit: c.limit}
	_ = d.place(&pt, &c.who, &c.req, now) // terms that do not suit leave the policy's
	if c.limit.fromCallSite() && pt.given == FromLimit && c.req.DefaultRates[c.limit.name].IsZero() {
		key := pt.key()
		if held := d.engine.LastLimit(&key); held != nil {
			pt.tier = &tier{Tier: compiled.Tier{Rule: held.Rule(), Cost: 1}, known: held, stranger: held}
		}
	}
	return pt
}

// Cost returns what the policy charges the counter's client for a plain request.
func (c *Counter) Cost() int64 { return c.aim.tier.Cost }

// Peek returns what a request would be told, by what this replica knows. It charges
// and counts nothing, and asks no peer. The check is only its scratch space.
func (d *Decider) Peek(ctx context.Context, now int64, req *Request, ck *Check) (Decision, error) {
	ck.reset()
	ck.peeking = true
	err := d.add(ctx, now, req, ck)
	ck.peeking = false
	if err != nil {
		return Decision{}, err
	}
	ck.checked = !ck.refused
	for i := range ck.charges {
		c := &ck.charges[i]
		_, c.Verdict = d.engine.Usage(now, c.Limit, c.Key)
		tryCost(c)
	}
	return ck.overall(ck.parts), nil
}

// tryCost turns the verdict on a cost of nothing into that on the charge. A refusal
// gets the time at which there is next more room, which may not yet be enough.
func tryCost(c *engine.Charge) {
	v := &c.Verdict
	v.Remaining = max(0, v.Remaining-c.Withheld)
	switch {
	case v.Allowed && c.Cost <= v.Remaining:
		v.Remaining -= c.Cost
	case c.Cost > c.Limit.Capacity()-c.Withheld:
		v.Allowed, v.RetryAfter = false, 0
	default:
		v.Allowed, v.RetryAfter = false, max(v.RetryAfter, v.ResetAfter)
	}
}
