package decide

import (
	"cmp"
	"context"
	"net/netip"
	"strings"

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
	KindHeader
	kinds
)

func kindOf(by policy.By) Kind {
	switch by {
	case policy.ByGlobal:
		return KindGlobal
	case policy.ByClient:
		return KindClient
	case policy.ByToken:
		return KindToken
	case policy.ByIP:
		return KindAddress
	default:
		return KindHeader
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
	header      map[string][]string
	addr        netip.Addr
	plan        string
	now         int64

	token    policy.TokenDigest
	hasToken bool
	verified bool // an account owns the token
	// planUnknown says that the plan source may yet give the client another plan.
	planUnknown   bool
	onDefaultPlan bool

	name, address Subject // once they have been needed
}

// identify finds the client's account and plan. A Key stands for the token only
// under a limit by token, since elsewhere it may be any name.
func (d *Decider) identify(ctx context.Context, w *who, req *Request, keyIsToken bool) {
	// Field by field, since building a whole who and copying it takes a tenth of a check.
	w.key, w.client, w.header, w.addr, w.plan = req.Key, req.Client, req.Header, req.Addr, req.Plan
	w.hasToken, w.verified, w.planUnknown, w.name.Kind, w.address.Kind = false, false, false, 0, 0
	if w.addr.Is4In6() {
		w.addr = w.addr.Unmap()
	}
	switch {
	case req.Key != "" && keyIsToken:
		w.token, w.hasToken = policy.DigestToken(req.Key), true
	case req.TokenDigest != nil:
		w.token, w.hasToken = *req.TokenDigest, true
	case req.Token != "":
		w.token, w.hasToken = policy.DigestToken(req.Token), true
	}
	if w.plan != "" {
		d.checkPlan(w.plan)
	}
	if w.hasToken {
		d.findAccount(ctx, w)
	}
	w.onDefaultPlan = w.plan == ""
	if w.onDefaultPlan {
		w.plan = d.policy.DefaultPlan()
	}
}

// findAccount fills in what the request has left out from its token's account.
func (d *Decider) findAccount(ctx context.Context, w *who) {
	account, found := d.policy.Account(w.token)
	if !found && d.accounts != nil && (w.plan == "" || w.client == "") {
		var answer Answer
		account, answer = d.accounts(ctx, w.token)
		found, w.planUnknown = answer == Found, answer == Pending && w.plan == ""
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
	// tierIndex is the policy's choice, whatever a temporary override does to tier.
	tierIndex int32
	tier      *tier
	// label names it for operators, unless it may be a secret.
	label string
	addr  netip.Addr
}

// aim finds whom a limit counts for a request, and on what terms. The target is zero.
func (d *Decider) aim(t *target, l *limit, w *who) {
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
		index, overridden = d.aimAtClient(t, l, w)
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
func (d *Decider) aimAtClient(t *target, l *limit, w *who) (tier int, overridden bool) {
	switch value := w.value(l); {
	case l.by == KindToken && w.hasToken, l.by == KindClient && w.client == "" && w.verified:
		t.Subject, t.known = subjectOf(KindToken, w.token), w.verified
		return l.TokenOverride(w.token)
	case l.by == KindHeader && value != "":
		digest := policy.DigestToken(value)
		t.Subject = subjectOf(KindHeader, digest)
		return l.TokenOverride(digest)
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

// value returns what a limit by header counts.
func (w *who) value(l *limit) string {
	if l.by != KindHeader || w.key != "" {
		return w.key
	}
	if values := w.header[l.Header()]; len(values) > 0 {
		return strings.TrimSpace(values[0]) // HTTP/2 keeps the space around a value
	}
	return ""
}

func (d *Decider) nameOf(w *who) Subject {
	if w.name.Kind != KindClient {
		d.digests.name(&w.name, KindClient, w.client, w.now)
	}
	return w.name
}

// exempt reports whether the client is one of the exemptions. A Key is the
// application's word, and so counts as a name or an address.
func (w *who) exempt(e *policy.Exemptions) bool {
	if e.Empty() {
		return false
	}
	return w.addr.IsValid() && exemptAddress(e, w.addr) || w.hasToken && e.Token(w.token) ||
		w.client != "" && e.Client(w.client) ||
		w.key != "" && !w.hasToken && (e.Client(w.key) || exemptAddress(e, parseAddress(w.key)))
}
