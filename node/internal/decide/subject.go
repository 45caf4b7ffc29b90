package decide

import (
	"cmp"
	"context"
	"encoding/binary"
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
	Kind   Kind
	Digest engine.Key
}

func subjectOf(kind Kind, digest policy.TokenDigest) Subject {
	return Subject{Kind: kind, Digest: engine.Key(digest[:])}
}

func (d *Decider) subject(kind Kind, text string, now int64) (s Subject) {
	first, second := d.digests.of(text, now)
	binary.LittleEndian.PutUint64(s.Digest[:8], first)
	binary.LittleEndian.PutUint64(s.Digest[8:], second)
	s.Kind = kind
	return s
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

	name, address Subject // once they have been needed
}

// identify finds the client's account and plan. A Key stands for the token only
// under a limit by token, since elsewhere it may be any name.
func (d *Decider) identify(ctx context.Context, w *who, req *Request, keyIsToken bool) {
	*w = who{key: req.Key, client: req.Client, header: req.Header, addr: req.Addr.Unmap(), plan: req.Plan}
	switch {
	case req.Key != "" && keyIsToken:
		w.token, w.hasToken = policy.DigestToken(req.Key), true
	case req.TokenDigest != nil:
		w.token, w.hasToken = *req.TokenDigest, true
	case req.Token != "":
		w.token, w.hasToken = policy.DigestToken(req.Token), true
	}
	if w.hasToken {
		account, ok := d.policy.Account(w.token)
		if !ok && d.accounts != nil && (w.plan == "" || w.client == "") {
			account, ok = d.accounts(ctx, w.token)
		}
		if w.verified = ok; ok {
			w.client, w.plan = cmp.Or(w.client, account.Client), cmp.Or(w.plan, account.Plan)
		}
	}
	if w.plan == "" {
		w.plan = d.policy.DefaultPlan()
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

// aim finds whom a limit counts for a request, and on what terms.
func (d *Decider) aim(t *target, l *limit, w *who) {
	*t = target{}
	index, overridden := 0, false
	switch value := w.value(l); {
	case l.by == KindGlobal:
		t.known = true
	case l.by == KindToken && w.hasToken, l.by == KindClient && w.key == "" && w.client == "" && w.verified:
		t.Subject, t.known = subjectOf(KindToken, w.token), w.verified
		index, overridden = l.TokenOverride(w.token)
	case l.by == KindHeader && value != "":
		digest := policy.DigestToken(value)
		t.Subject = subjectOf(KindHeader, digest)
		index, overridden = l.TokenOverride(digest)
	case l.by == KindAddress && w.key != "":
		if t.addr = parseAddress(w.key); !t.addr.IsValid() {
			t.Subject = d.subject(KindClient, w.key, w.now)
			break
		}
		t.Subject = d.addressSubject(t.addr, w.now)
		index, overridden = l.AddressOverride(t.addr)
	case l.by == KindClient && w.key != "":
		t.Subject = d.subject(KindClient, w.key, w.now)
		index, overridden = l.KeyOverride(w.key)
	case l.by <= KindToken && w.client != "":
		t.Subject, t.known, t.label = d.nameOf(w), true, w.client
		index, overridden = l.KeyOverride(w.client)
	default:
		t.Subject, t.addr = d.addressOf(w), w.addr
		index, overridden = l.AddressOverride(w.addr)
	}
	if !overridden && w.plan != "" {
		index = l.PlanTier(w.plan)
	}
	t.tier, t.tierIndex, t.known = &l.tiers[index], int32(index), t.known || overridden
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
		w.name = d.subject(KindClient, w.client, w.now)
	}
	return w.name
}

func (d *Decider) addressOf(w *who) Subject {
	if w.address.Kind != KindAddress {
		w.address = d.addressSubject(w.addr, w.now)
	}
	return w.address
}

// addressSubject groups IPv6 by prefix, since one client owns all of it. Requests
// with no address at all share one counter.
func (d *Decider) addressSubject(addr netip.Addr, now int64) Subject {
	if addr.Is6() {
		prefix, _ := addr.Prefix(d.policy.IPv6Prefix()) // the policy's length is valid
		addr = prefix.Addr()
	}
	bytes := addr.As16()
	return d.subject(KindAddress, string(bytes[:]), now)
}

// parseAddress reads an address, with or without a port. It looks first, since a
// failed parse allocates.
func parseAddress(text string) netip.Addr {
	if strings.Count(text, ".") != 3 && strings.Count(text, ":") < 2 {
		return netip.Addr{}
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap()
	}
	withPort, _ := netip.ParseAddrPort(text) // the zero value is what a failure should give
	return withPort.Addr().Unmap()
}

// exempt reports whether the client is one of the exemptions. A Key is the
// application's word, and so counts as a name or an address.
func (w *who) exempt(e *policy.Exemptions) bool {
	if e.Empty() {
		return false
	}
	return w.addr.IsValid() && e.Address(w.addr) || w.hasToken && e.Token(w.token) ||
		w.client != "" && e.Client(w.client) ||
		w.key != "" && !w.hasToken && (e.Client(w.key) || e.Address(parseAddress(w.key)))
}
