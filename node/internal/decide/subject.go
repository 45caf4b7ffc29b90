package decide

import (
	"cmp"
	"context"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Kind is a way of naming a client. Each has its own counters, so that no token
// can pass for an address. The values are part of every key, and never change.
type Kind uint8

// The kinds.
const (
	KindGlobal Kind = iota
	KindClient
	KindToken
	KindAddress
	KindValue // of a header or the like, or of a whole list
	kinds
)

func kindOf(dim compiled.Dimension) Kind {
	switch dim.Kind {
	case compiled.DimensionGlobal:
		return KindGlobal
	case compiled.DimensionClient:
		return KindClient
	case compiled.DimensionToken:
		return KindToken
	case compiled.DimensionIP:
		return KindAddress
	default:
		return KindValue
	}
}

// Subject is whom a limit counts. It holds no text, so it may be stored and sent.
type Subject struct {
	Digest engine.Key
	Kind   Kind
}

func subjectOf(kind Kind, digest policy.TokenDigest) Subject {
	return Subject{Kind: kind, Digest: engine.Key(digest[:])}
}

// who is what a request says of its client, worked out once for all its limits.
type who struct {
	key, client string
	addr        netip.Addr
	plan        string
	now         int64

	token    policy.TokenDigest
	sent     string // the token's text, if the request has that
	hasToken bool
	verified bool // an account owns the token
	// planUnknown says that the plan source may yet give the client another plan.
	planUnknown   bool
	onDefaultPlan bool

	name, address Subject // once they have been needed

	// values is what an operator gives for a list's dimensions, by index. It is nil in a check.
	values []string

	contract  compiled.TermsTable // from the plan source
	termsUsed int                 // how many of the request's terms have met their limit
	tiers     spareTiers
}

// identify finds the client's account and plan. A Key stands for the token only
// under a limit by token, since elsewhere it may be any name.
func (d *Decider) identify(ctx context.Context, w *who, req *Request, keyIsToken bool) {
	// Field by field, since building a whole who and copying it takes a tenth of a check.
	w.key, w.client, w.addr, w.plan = req.Key, req.Client, req.Addr, req.Plan
	w.hasToken, w.verified, w.planUnknown, w.name.Kind, w.address.Kind = false, false, false, 0, 0
	if w.contract.Len() > 0 {
		w.contract = compiled.TermsTable{}
	}
	if w.addr.Is4In6() {
		w.addr = w.addr.Unmap()
	}
	w.sent = ""
	if w.plan != "" {
		d.checkPlan(w.plan)
	}
	if req.Key != "" && keyIsToken || req.TokenDigest != nil || req.Token != "" {
		d.readToken(ctx, w, req, keyIsToken)
	}
	w.onDefaultPlan = w.plan == ""
	if w.onDefaultPlan {
		w.plan = d.policy.DefaultPlan()
	}
}

func (d *Decider) readToken(ctx context.Context, w *who, req *Request, keyIsToken bool) {
	w.hasToken = true
	switch {
	case req.Key != "" && keyIsToken:
		w.token = policy.DigestToken(req.Key)
	case req.TokenDigest != nil:
		w.token = *req.TokenDigest
	default:
		w.token, w.sent = policy.DigestToken(req.Token), req.Token
	}
	d.findAccount(ctx, w)
	if w.sent != "" && !w.verified {
		d.respell(w)
	}
}

// findAccount fills in what the request has left out from its token's account.
func (d *Decider) findAccount(ctx context.Context, w *who) {
	account, found := d.policy.Account(w.token)
	if !found && d.accounts != nil && (w.plan == "" || w.client == "" || d.contracts) {
		var answer Answer
		account, w.contract, answer = d.accounts(ctx, w.token)
		found, w.planUnknown = answer == Found, answer == Pending && (w.plan == "" || d.contracts)
		if w.plan == "" && account.Plan != "" {
			d.checkPlan(account.Plan)
		}
	}
	if found {
		w.verified, w.client, w.plan = true, cmp.Or(w.client, account.Client), cmp.Or(w.plan, account.Plan)
	}
}

// target is a subject as one limit sees it.
type target struct {
	Subject
	known bool // a stranger cannot make it up
	// missing is the first dimension that the request has no value for, counted from 1.
	missing    uint8
	given      Origin // FromLimit if the terms are the policy's
	generation uint16 // of its ban
	// tierIndex is the policy's choice, whatever other terms do to tier.
	tierIndex int32
	tier      *tier
	// label names it for operators, unless it may be a secret.
	label string
	addr  netip.Addr
	// firstTag is that of a list's first dimension.
	firstTag Tag
}

// aim finds whom a limit's first dimension counts, and on which of the policy's terms.
// The target is zero.
func (d *Decider) aim(t *target, l *limit, w *who, req *Request) {
	index, overridden := 0, false
	switch {
	case l.by == KindClient && w.key != "":
		d.digests.name(&t.Subject, KindClient, w.key, w.now)
		if l.singlesOut {
			index, overridden = l.KeyOverride(w.key)
		}
	case l.by == KindGlobal:
		t.known = true
	default:
		index, overridden = d.aimAtClient(t, l, w, req)
	}
	switch {
	case overridden:
		t.known = true
	case w.onDefaultPlan:
		index = l.defaultTier
	default:
		index = l.PlanTier(w.plan)
	}
	t.tier, t.tierIndex = &l.tiers[index], int32(index)
}

// aimAtClient counts by what the limit asks for, or else by the next best thing that the
// request has. It returns the tier of the policy's override for that, if there is one.
func (d *Decider) aimAtClient(t *target, l *limit, w *who, req *Request) (tier int, overridden bool) {
	value := w.key
	if l.by == KindValue && value == "" {
		value = l.valueOf(l.Dimension(0), req)
	}
	switch {
	case w.countsToken(l.by):
		t.Subject, t.known = subjectOf(KindToken, w.token), w.verified
		return l.TokenOverride(w.token)
	case l.by == KindValue && value != "":
		digest := policy.DigestToken(value)
		t.Subject, t.known = subjectOf(KindValue, digest), w.key == "" && l.verifies(l.Dimension(0))
		return l.TokenOverride(digest)
	case l.by == KindValue:
		t.missing = 1
	case l.by == KindAddress && w.key != "":
		t.addr = parseAddress(w.key)
		if !t.addr.IsValid() {
			d.digests.name(&t.Subject, KindClient, w.key, w.now)
			return 0, false
		}
		t.Subject = d.addressSubject(t.addr, w.now)
		return l.addressOverride(t.addr)
	case l.by <= KindToken && w.client != "":
		t.Subject, t.known, t.label = d.nameOf(w), true, w.client
		return l.KeyOverride(w.client)
	}
	t.Subject, t.addr = d.addressOf(w), w.addr
	return l.addressOverride(w.addr)
}

// countsToken reports whether the token is what a dimension of some kind counts.
func (w *who) countsToken(by Kind) bool {
	return by == KindToken && w.hasToken || by == KindClient && w.client == "" && w.verified
}

func (d *Decider) nameOf(w *who) Subject {
	if w.name.Kind != KindClient {
		d.digests.name(&w.name, KindClient, w.client, w.now)
	}
	return w.name
}

// exempt reports whether the client is one of the exemptions. A Key is the
// application's word, and so counts as a name or an address.
func (w *who) exempt(e *compiled.Exemptions) bool {
	if e.Empty() {
		return false
	}
	return w.addr.IsValid() && exemptAddress(e, w.addr) || w.hasToken && e.Token(w.token) ||
		w.client != "" && e.Client(w.client) ||
		w.key != "" && !w.hasToken && (e.Client(w.key) || exemptAddress(e, parseAddress(w.key)))
}
