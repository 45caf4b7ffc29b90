package check

import (
	"cmp"
	"context"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
	"github.com/gossiplimit/gossiplimit/node/internal/plancache"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Sender is who a request is from, worked out once for all of its limits.
type Sender struct {
	rules *Rules
	now   int64 // when the check began

	// Client and Plan are the request's, or else those of its token's account. Failing both,
	// Plan is the policy's default.
	Client, Plan string
	Addr         netip.Addr // unmapped
	key          string     // the request's

	token    policy.TokenDigest // valid if hasToken
	sent     string             // the token's text, if the request has that
	hasToken bool
	// Verified says that an account owns the token.
	Verified bool

	onDefaultPlan bool
	// pending says that the plan source has not said whose the token is, and planUnknown
	// that it may yet give the client another plan.
	pending, planUnknown bool
	// lookedUp says that the check has asked Config.Accounts, and so may have waited.
	lookedUp bool
	// reported says that the request has been read before, and its mistakes counted.
	reported bool
	contract compiled.TermsTable // from the plan source

	// name and address are the subjects of Client and Addr, once they have been needed.
	name, address Subject
	// values is what an operator gives for a list's dimensions, by index. It is nil in a check.
	values []string
}

// Identify returns who a request is from, for an operator.
func (r *Rules) Identify(ctx context.Context, req *api.Request) *Sender {
	s := &Sender{rules: r}
	s.identify(ctx, req, false)
	return s
}

// identify finds the client's account and plan. A Key stands for the token only
// under a limit by token, since elsewhere it may be any name.
func (s *Sender) identify(ctx context.Context, req *api.Request, keyIsToken bool) {
	if s.hasToken {
		// It has served an earlier request.
		*s = Sender{rules: s.rules, now: s.now, lookedUp: s.lookedUp, reported: s.reported}
	}
	s.Client = req.Client
	s.Plan = req.Plan
	s.Addr = req.Addr.Unmap()
	s.key = req.Key
	s.name.Kind = 0
	s.address.Kind = 0
	if s.Plan != "" {
		s.checkPlan(s.Plan)
	}

	switch {
	case keyIsToken && req.Key != "":
		s.rules.digests.sum(&s.token, req.Key, s.now)
		s.findAccount(ctx)
	case req.TokenDigest != nil:
		s.token = *req.TokenDigest
		s.findAccount(ctx)
	case req.Token != "":
		s.sent = req.Token
		s.rules.digests.sum(&s.token, req.Token, s.now)
		s.findAccount(ctx)
		if !s.Verified {
			s.respell(ctx)
		}
	}

	s.onDefaultPlan = s.Plan == ""
	if s.onDefaultPlan {
		s.Plan = s.rules.policy.Clients.DefaultPlan
	}
}

// findAccount fills in from the token's account what the request has left out.
func (s *Sender) findAccount(ctx context.Context) {
	s.hasToken = true
	var account policy.Account
	var found bool
	if p := s.rules.policy; len(p.Clients.Tokens) > 0 {
		account, found = p.Account(s.token)
	}
	if !found && s.rules.cfg.Accounts != nil {
		account, found = s.lookUp(ctx)
	}
	if found {
		s.Verified = true
		s.Client = cmp.Or(s.Client, account.Client)
		s.Plan = cmp.Or(s.Plan, account.Plan)
	}
}

// lookUp asks the plan source about the token, unless the answer could add nothing.
func (s *Sender) lookUp(ctx context.Context) (account policy.Account, found bool) {
	cfg := &s.rules.cfg
	givesTerms := s.Plan == "" || cfg.Contracts
	if !givesTerms && s.Client != "" {
		return account, false
	}
	var answer plancache.Answer
	account, s.contract, answer = cfg.Accounts(ctx, s.token)
	s.lookedUp = true
	s.pending = answer == plancache.Pending
	s.planUnknown = s.pending && givesTerms
	if s.Plan == "" && account.Plan != "" {
		s.checkPlan(account.Plan)
	}
	return account, answer == plancache.Found
}

// report counts a mistake in the request.
func (s *Sender) report(kind, value, advice string) {
	if !s.reported {
		s.rules.cfg.Mistakes.Report(kind, value, advice)
	}
}

func (s *Sender) checkPlan(plan string) {
	if !s.rules.namesPlan(plan) {
		s.report(mistakes.UnknownPlan, plan,
			"a request has a plan that the policy does not name, and gets each limit's own terms; correct it, or list it under a limit's plans")
	}
}

// impatient spares a check the wait for a lookup, which goes on without it.
var impatient = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// respell takes a token that has no account as it was sent in its usual spelling. The sent
// one comes first, since a stored digest does not show how its token was spelt.
func (s *Sender) respell(ctx context.Context) {
	usual := scheme.Usual(s.rules.policy, s.sent)
	if usual == s.sent || s.rules.overrides(s.Token()) {
		return
	}
	pending, planUnknown := s.pending, s.planUnknown
	if pending {
		ctx = impatient // it has had its wait
	}
	s.token = policy.DigestToken(usual)
	s.findAccount(ctx)
	s.pending = !s.Verified && (pending || s.pending)
	s.planUnknown = !s.Verified && (planUnknown || s.planUnknown)
}

// UsualToken returns the subject of a token in its usual spelling. A block under every
// limit names that, so that it stops every spelling.
func (r *Rules) UsualToken(token string) Subject {
	return SubjectOf(KindToken, scheme.Usual(r.policy, token))
}

// Subject is SubjectOf through the cache of digests.
func (s *Sender) Subject(kind Kind, text string) (subject Subject) {
	s.subjectInto(&subject, kind, text)
	return subject
}

func (s *Sender) subjectInto(subject *Subject, kind Kind, text string) {
	var digest policy.TokenDigest
	s.rules.digests.sum(&digest, text, s.now)
	subject.set(kind, &digest)
}

// Token returns the token's subject, or the zero one if there is no token.
func (s *Sender) Token() Subject {
	if !s.hasToken {
		return Subject{}
	}
	return subjectOf(KindToken, &s.token)
}

// Name returns the subject of the client's name, which it must have.
func (s *Sender) Name() Subject {
	if s.name.Kind != KindClient {
		s.name = s.Subject(KindClient, s.Client)
	}
	return s.name
}

// Address returns the subject of the client's address. Requests with none share one.
func (s *Sender) Address() Subject {
	if s.address.Kind != KindAddress {
		s.address = s.rules.addressSubject(s.Addr, s.now)
	}
	return s.address
}

// AsClient returns whom a limit by client would count.
func (s *Sender) AsClient() Subject {
	switch {
	case s.key != "":
		return s.Subject(KindClient, s.key)
	case s.Client != "":
		return s.Name()
	case s.Verified:
		return s.Token()
	}
	return s.Address()
}

// CountsToken reports whether the token is what a dimension of some kind counts. It stands
// for a client if it has an account with no name.
func (s *Sender) CountsToken(by Kind) bool {
	if by == KindClient {
		return s.Verified && s.Client == ""
	}
	return by == KindToken && s.hasToken
}

// exemptFrom reports whether the policy, or one of its limits, exempts the client.
func (s *Sender) exemptFrom(l *Limit) bool {
	return s.among(&s.rules.policy.Exemptions) || s.among(&l.Exemptions)
}

func (s *Sender) among(e *compiled.Exemptions) bool {
	switch {
	case e.Empty():
		return false
	case s.Addr.IsValid() && exemptAddress(e, s.Addr):
		return true
	case s.Client != "" && e.Client(s.Client):
		return true
	case s.hasToken:
		return e.Token(s.token)
	}
	// A Key is the application's word, and so counts as a name or an address.
	return s.key != "" && (e.Client(s.key) || exemptAddress(e, ParseAddress(s.key)))
}
