package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/api"
)

// These find counters for an operator, who describes a client and has no request of its.
// They charge and count nothing. An error completes the words `limit "name" `.

// Reading is how a counter stands.
type Reading struct {
	Counter
	// Rule is what is enforced. It is zero if nothing is.
	Rule bucket.Rule
	// Decision is that on a request which costs nothing.
	Decision api.Decision
	// Cost is what the policy charges the client for a plain request.
	Cost int64
	// InUse says that some member has counted the client, and that the count is still kept.
	InUse bool

	// Record is the rule of the rest: the client's budget if it has one, and otherwise Rule.
	Record         bucket.Rule
	Used, Previous int64
	// These bound the last two periods of a fixed window, by the engine's Time, and are otherwise 0.
	PreviousStart, Start, End int64
}

// NamesClient reports whether an operator's request says who is meant.
func NamesClient(req *api.Request) bool {
	return req.Client != "" || req.Token != "" || req.Key != "" || req.Addr.IsValid()
}

// Describe adds the limits that the Terms of an operator's request describe, as a check would.
// It fails for terms that suit no limit.
func (r *Rules) Describe(req *api.Request) (err error) {
	for name, terms := range req.Terms {
		l := r.listed(name)
		if l == nil {
			if l, err = r.callSites.describedBy(req, name); err != nil {
				return err
			}
		}
		if _, err := l.TierWith(0, terms); err != nil {
			return fmt.Errorf("%w: %w", ErrBadTerms, err)
		}
	}
	return nil
}

func (l *Limit) identify(ctx context.Context, now int64, req *api.Request) *Sender {
	s := &Sender{rules: l.rules, now: now}
	s.identify(ctx, req, l.by == KindToken)
	return s
}

// Locate returns whom the limit's first dimension counts. Unlike a check it falls back on
// no shared counter, since acting on that would reach other clients.
func (l *Limit) Locate(ctx context.Context, req *api.Request) (Counter, error) {
	return l.locate(l.identify(ctx, 0, req), req)
}

func (l *Limit) locate(s *Sender, req *api.Request) (Counter, error) {
	pt := Part{Counter: Counter{Limit: l}}
	s.aim(&pt, req)
	var err error
	switch {
	case l.by == KindGlobal && NamesClient(req):
		err = errors.New("counts all clients together, so name none")
	case pt.Kind != KindAddress || pt.Addr.IsValid():
	case l.by == KindValue && l.Header == "":
		err = fmt.Errorf("counts by %s: give its value as the key", l.Dimensions[0])
	case l.by == KindValue:
		err = errors.New("counts by a header: give its value as the key")
	case l.by == KindAddress:
		err = errors.New("counts by address: give one")
	case s.hasToken:
		err = errors.New("counts a token that has no account by its address: give that")
	default:
		err = errors.New("counts each client: name a client, a token, an address or a key")
	}
	return pt.Counter, err
}

// Read reads the counter that an operator means. Under a list, the Key has the values of
// its dimensions, with commas between.
func (l *Limit) Read(ctx context.Context, now int64, req api.Request) (Reading, error) {
	var values []string
	if l.list {
		values = l.spreadKey(&req)
	}
	s := l.identify(ctx, now, &req)
	s.values = values
	if _, err := l.locate(s, &req); err != nil {
		return Reading{}, err
	}
	for i := 1; i < len(l.Dimensions); i++ {
		switch subject, _ := s.subjectIn(l, i, &req); {
		case subject.Kind == KindGlobal:
			return Reading{}, fmt.Errorf("counts by %s too: give the list's values as the key, with commas between", l.Dimensions[i])
		case subject.Kind == KindAddress && !s.Addr.IsValid():
			return Reading{}, fmt.Errorf("counts by %s too: give that", l.Dimensions[i])
		}
	}
	return l.read(s, &req)
}

// Used returns the usage of the counter that a request would be charged to.
func (l *Limit) Used(ctx context.Context, now int64, req *api.Request) int64 {
	r, _ := l.read(l.identify(ctx, now, req), req) // under terms that do not suit, nothing is used
	return r.Used
}

// spreadKey reads an operator's key as a list's values, by dimension. It leaves the request
// the key of the first dimension, if that has nothing else to go by.
func (l *Limit) spreadKey(req *api.Request) (values []string) {
	var wanted []int
	onlyKey := req.Client == "" && req.Token == "" && !req.Addr.IsValid()
	if l.by == KindValue || onlyKey {
		wanted = append(wanted, 0)
	}
	for i := 1; i < len(l.Dimensions); i++ {
		if KindOf(l.Dimensions[i]) == KindValue {
			wanted = append(wanted, i)
		}
	}
	values = make([]string, len(l.Dimensions))
	for i, value := range strings.SplitN(req.Key, ",", len(wanted)) {
		values[wanted[i]] = value
	}
	if len(wanted) > 0 {
		req.Key = values[0]
	}
	return values
}

func (l *Limit) read(s *Sender, req *api.Request) (Reading, error) {
	pt := &Part{Counter: Counter{Limit: l}}
	if err := s.place(pt, req); err != nil {
		return Reading{}, fmt.Errorf("cannot be read: %w", err)
	}
	return s.reading(pt, req)
}

// ReadCounter reads a counter for an operator who has no request that leads to it. Its Limit
// may be missing from the rules, since one from the call site may be known to a peer alone.
func (r *Rules) ReadCounter(now int64, c Counter) Reading {
	l := c.Limit
	pt := &Part{Counter: c}
	if l.Limit == nil {
		pt.held = l.last(pt.Key(), false)
		return pt.reading(now)
	}
	s := &Sender{rules: r, now: now}
	pt.tier = &l.tiers[0]
	if o := l.overrideOf(&c); o != nil && o.Until > r.cfg.Engine.Time(now) {
		pt.tier = &o.tier
		pt.given = FromOperator
	}
	reading, _ := s.reading(pt, new(api.Request)) // only a request's terms can be wrong
	return reading
}

// reading reads a placed part, under the terms that its client's requests really get.
func (s *Sender) reading(pt *Part, req *api.Request) (Reading, error) {
	own, err := s.recall(pt, req)
	if err == nil {
		err = pt.takeOwn(&own)
	}
	if err != nil {
		return Reading{}, err
	}
	if s.skips(pt) {
		pt.meters = meters{budget: pt.record()} // what it had used before it was exempt
		pt.refuse(api.Allowed, 0)
	}
	r := pt.reading(s.now)
	r.Cost = pt.Limit.tiers[pt.Tier].Cost
	return r, nil
}

func (pt *Part) reading(now int64) Reading {
	l, key := pt.Limit, pt.Key()
	e := l.rules.cfg.Engine
	r := Reading{Counter: pt.Counter, Rule: pt.Rule(), InUse: e.LastLimit(&key) != nil}
	if record := pt.record(); record != nil {
		r.Record = record.Rule()
		r.Used, _ = e.Usage(now, record, key)
		r.Previous = e.Previous(now, record, key)
		r.Start, r.End = record.Period(e.Time(now))
		r.PreviousStart, _ = record.Period(r.Start - 1)
	}
	if pt.onlyCounts() {
		r.Decision = unlimited()
		r.Decision.Name = l.name
		return r
	}
	ck := new(SmallRoom).Check()
	if pt.held != nil {
		c := ck.addCharge()
		c.Limit = pt.held
		_, c.Verdict = e.Usage(now, pt.held, key)
		pt.tallies = 1
	}
	ck.describe(&r.Decision, pt, true)
	return r
}

// CounterAt returns a subject's counter, and how long it is still banned. It needs no limit
// of that name, since one from the call site may be known to a peer alone.
func (r *Rules) CounterAt(now int64, limit string, s Subject) (_ Counter, bannedFor time.Duration) {
	l := r.Find(limit)
	if l == nil {
		l = &Limit{rules: r, name: limit, salts: saltsOf(limit)}
	}
	pt := Part{Counter: Counter{Limit: l, Subject: s}}
	if l.bans != nil {
		l.bans.apply(now, &pt)
	}
	return pt.Counter, pt.retryAfter
}
