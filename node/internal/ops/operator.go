package ops

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// ErrTokenAsClient keeps an operator's slip from being stored, logged and shown, as names are.
var ErrTokenAsClient = errors.New(`the client's name is a token that the policy lists: give it with -token-file, or as "token" in the API`)

// Operator answers an operator's questions about clients. It is safe for concurrent use.
type Operator struct {
	engine   *engine.Engine
	settings *Settings
	log      *slog.Logger
	refusals record
}

// NewOperator returns an Operator, and lets those of other members ask what it has seen.
func NewOperator(e *engine.Engine, s *Settings, log *slog.Logger) *Operator {
	o := &Operator{engine: e, settings: s, log: log}
	e.Handle(wire.TopicRefusals, o.answer)
	e.Handle(wire.TopicIdentities, o.identify)
	return o
}

// Record keeps the refusals of a check that has ended.
func (o *Operator) Record(ck *check.Check) {
	minute := minuteOf(o.engine.Time(ck.Began()))
	for i := range ck.Parts {
		if pt := &ck.Parts[i]; pt.RefusedAs != api.Allowed {
			b := briefOf(ck, pt)
			o.refusals.add(minute, b, func() refusal { return refusalOf(ck, pt, b) })
		}
	}
}

// Decisions returns what each limit has decided.
func (o *Operator) Decisions() (all []api.LimitStatus) {
	for _, l := range o.settings.Rules().Limits() {
		status := api.LimitStatus{Name: l.Name(), Decisions: map[string]uint64{}}
		for reason := range check.Reasons {
			if count := l.Counts().Load(reason); count > 0 {
				status.Decisions[reason.String()] = count
			}
		}
		all = append(all, status)
	}
	return all
}

func requestOf(s api.Subject) *api.Request {
	return &api.Request{Client: s.Client, Token: s.Token, Addr: s.Addr, Key: s.Key, Plan: s.Plan, Terms: s.Terms}
}

// namesCombination reports whether an operator's key narrows a client down to one counter of a list.
func namesCombination(req *api.Request) bool {
	return req.Key != "" && (req.Client != "" || req.Token != "" || req.Addr.IsValid())
}

// read reads the counter that an operator means under a limit or, if that is empty, under
// every limit that can count the client.
func read(ctx context.Context, now int64, rules *check.Rules, limit string, req *api.Request) ([]check.Reading, error) {
	if isToken(rules, req.Client) {
		return nil, ErrTokenAsClient
	}
	if err := rules.Describe(req); err != nil {
		return nil, err
	}
	if limit != "" {
		l, err := findLimit(rules, limit)
		if err != nil {
			return nil, err
		}
		reading, err := l.Read(ctx, now, *req)
		if err != nil {
			return nil, fmt.Errorf("limit %q %w", limit, err)
		}
		return []check.Reading{reading}, nil
	}

	if !check.NamesClient(req) {
		return nil, errors.New("name a client, a token, an address or a key, or else a global limit")
	}
	var found []check.Reading
	for _, l := range candidates(rules, req) {
		if reading, err := l.Read(ctx, now, *req); err == nil {
			found = append(found, reading)
		}
	}
	if len(found) == 0 {
		return nil, errors.New("no limit counts by what was given; name a limit, and the error says what it counts by")
	}
	return found, nil
}

func findLimit(rules *check.Rules, name string) (*check.Limit, error) {
	if l := rules.Find(name); l != nil {
		return l, nil
	}
	if rules.TakesCallSiteLimits() {
		return nil, fmt.Errorf("%w; a limit given at the call site is known only to members that have had a request for it, so ask one of those", rules.UnknownLimit())
	}
	return nil, rules.UnknownLimit()
}

// candidates returns the limits that an operator may mean who names none. A key beside a
// client is a list's later value, which any other limit would take for some other client.
func candidates(rules *check.Rules, req *api.Request) []*check.Limit {
	all := rules.Limits()
	if namesCombination(req) && slices.ContainsFunc(all, (*check.Limit).List) {
		return slices.DeleteFunc(all, func(l *check.Limit) bool { return !l.List() })
	}
	return all
}

// isToken reports whether the policy lists a client's name as a token, in any spelling.
func isToken(rules *check.Rules, name string) bool {
	if name == "" {
		return false
	}
	p := rules.Policy()
	digest := policy.DigestToken(scheme.Usual(p, scheme.Token(name)))
	if account, listed := p.Account(digest); listed {
		return account.Client != name
	}
	for _, l := range rules.Limits() {
		_, overridden := l.TokenOverride(digest)
		// The override of a value is a digest too, and may well be of a client's name.
		byValue := check.KindOf(l.Dimensions[0]) == check.KindValue
		if overridden && !byValue || l.Exemptions.Token(digest) {
			return !p.HasClient(name)
		}
	}
	return p.Exemptions.Token(digest)
}
