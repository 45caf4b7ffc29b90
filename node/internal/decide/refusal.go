package decide

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math/bits"
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/scheme"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// Tag stands for a Subject in little room. Zero is nobody.
type Tag uint64

// Tag returns the subject's tag.
func (s *Subject) Tag() Tag {
	if s.Kind == KindGlobal {
		return 0
	}
	return Tag(binary.LittleEndian.Uint64(s.Digest[:]) ^ uint64(s.Kind))
}

// Tags is all by which an operator may ask for a refusal.
type Tags struct {
	// Sender is the request's client, or else its token.
	Sender Tag
	// First is the limit's first dimension. Token and Address are set if any is that, or if
	// a block on that has refused the request.
	First, Token, Address Tag
}

// Refusal is one limit's refusal of a request. It has no text of the request's, and is
// small, since a record keeps a great many. Members send it to each other as JSON.
type Refusal struct {
	Limit, Plan string
	Tags        Tags
	Subject     Subject
	Reason      Reason
	Origin      Origin
	Shadow      bool
	// Known says that a stranger cannot have made the sender up.
	Known bool
	// Named says that the first dimension is the sender's name, and Addressed that it is Addr.
	Named, Addressed bool
	Addr             [16]byte
	Terms            Terms
}

// Valid reports whether a peer's Refusal is of a kind that this release knows.
func (r *Refusal) Valid() bool { return r.Subject.Kind < kinds }

// Terms is what an operator is told of a bucket.Rule.
type Terms struct {
	Amount, Burst int64
	Window        time.Duration
	Anchor        int16
	Algorithm     bucket.Algorithm
	CalendarMonth bool
}

func (t *Terms) set(r *bucket.Rule) {
	t.Amount, t.Burst, t.Window = r.Amount, r.Burst, r.Window
	t.Anchor, t.Algorithm, t.CalendarMonth = int16(r.Anchor), r.Algorithm, r.CalendarMonth
}

func (t *Terms) shown() why.Terms {
	shown := why.Terms{Algorithm: t.Algorithm.String(), Amount: t.Amount, Anchor: int(t.Anchor)}
	switch {
	case t.Window == 0:
		return why.Terms{} // a block, under terms that are unlimited
	case t.CalendarMonth:
		shown.Rate = policy.PerMonth(t.Amount)
	case t.Algorithm != bucket.Concurrency:
		shown.Rate = policy.Per(t.Amount, t.Window)
	}
	if t.Algorithm == bucket.TokenBucket || t.Algorithm == bucket.LeakyBucket {
		shown.Burst = bucket.Rule{Algorithm: t.Algorithm, Amount: t.Amount, Burst: t.Burst}.Capacity()
	}
	return shown
}

func (ck *Check) noteRefusal(pt *part, reason Reason) {
	pt.refusedAs, ck.refusing = reason, true
	if pt.silent() {
		reason = Shadowed
	}
	ck.count(pt, reason)
}

// Refusing reports whether End has found a limit that refuses or, as a shadow, would have.
func (ck *Check) Refusing() bool { return ck.refusing }

// Mark is as much of a Refusal as it takes to count it. Most refusals need no more, since
// they repeat an earlier one or are part of a flood.
type Mark struct {
	// Hash tells the Refusal from all others.
	Hash   uint64
	Sender Tag
	Known  bool
	part   int
}

// Refusals visits the refusal of each such limit.
func (d *Decider) Refusals(ck *Check, visit func(Mark)) {
	for i := range ck.parts {
		if pt := &ck.parts[i]; pt.refusedAs != Allowed {
			sender, known := d.sender(ck, pt)
			tags := sender
			if pt.refusal == Blocked {
				token, address := d.blockedTags(ck)
				tags += token + address
			}
			visit(Mark{Hash: pt.refusalHash(tags), Sender: sender, Known: known, part: i})
		}
	}
}

// Refusal returns the whole of a check's refusal.
func (d *Decider) Refusal(ck *Check, m Mark) (r Refusal) {
	pt := &ck.parts[m.part]
	l, w := pt.limit, &ck.who
	r.Limit, r.Plan, r.Subject = l.name, pt.tier.Plan, pt.Subject
	r.Reason, r.Origin, r.Shadow = pt.refusedAs, pt.origin(), pt.silent()
	r.Terms.set(&pt.tier.Rule)
	r.Named, r.Addressed, r.Addr = pt.label != "", pt.addr.IsValid(), pt.addr.As16()
	r.Tags, r.Known = Tags{Sender: m.Sender, First: pt.Tag()}, m.Known
	switch {
	case l.list:
		d.tagList(&r.Tags, pt, w)
	case pt.Kind == KindToken:
		r.Tags.Token = r.Tags.First
	}
	if pt.refusal == Blocked {
		token, address := d.blockedTags(ck)
		r.Origin, r.Tags.Token, r.Tags.Address = FromOperator, cmp.Or(r.Tags.Token, token), cmp.Or(r.Tags.Address, address)
	}
	return r
}

// blockedTags returns the request's token and address, each if it is blocked under every
// limit. Such a block refuses a part that counts by neither.
func (d *Decider) blockedTags(ck *Check) (token, address Tag) {
	w, clock := &ck.who, d.engine.Time(ck.now)
	ifBlocked := func(s Subject) Tag {
		if d.blocks[s] > clock {
			return s.Tag()
		}
		return 0
	}
	if w.hasToken {
		token = ifBlocked(subjectOf(KindToken, w.token))
	}
	if token == 0 && w.sent != "" {
		token = ifBlocked(d.usualToken(w.sent))
	}
	if w.addr.IsValid() {
		address = ifBlocked(d.addressOf(w))
	}
	return token, address
}

func (d *Decider) sender(ck *Check, pt *part) (tag Tag, known bool) {
	var s Subject
	switch w, name := &ck.who, ck.senderName(); {
	case pt.label != "" && !pt.limit.list:
		return pt.Tag(), true
	case name != "":
		d.digests.name(&s, KindClient, name, ck.now)
		return s.Tag(), true
	case w.hasToken:
		s = subjectOf(KindToken, w.token)
		return s.Tag(), w.verified || pt.known && pt.Kind != KindGlobal
	case pt.Kind == KindGlobal:
		s = d.clientOf(w)
		return s.Tag(), false
	case pt.limit.list:
		return pt.firstTag, pt.known
	}
	return pt.Tag(), pt.known
}

// senderName returns the client that the request names, in any of its descriptions.
func (ck *Check) senderName() string {
	if ck.who.client != "" || len(ck.ends) < 2 {
		return ck.who.client
	}
	for i := range ck.parts {
		if name := ck.parts[i].label; name != "" {
			return name
		}
	}
	return ""
}

func (d *Decider) tagList(tags *Tags, pt *part, w *who) {
	tags.First = pt.firstTag
	for i := range pt.limit.NumDimensions() {
		switch by := kindOf(pt.limit.Dimension(i)); {
		case w.countsToken(by):
			token := subjectOf(KindToken, w.token)
			tags.Token = token.Tag()
		case by == KindAddress:
			address := d.addressOf(w)
			tags.Address = address.Tag()
		}
	}
}

// refusalHash needs no strength of its own: what a client controls is in it as a SHA-256.
func (pt *part) refusalHash(tags Tag) uint64 {
	const odd = 0x9e3779b97f4a7c15
	mix := func(a, b uint64) uint64 {
		hi, lo := bits.Mul64(a^b, odd)
		return hi ^ lo
	}
	le, rule := binary.LittleEndian, &pt.tier.Rule
	small := uint64(pt.refusedAs) | uint64(pt.given)<<8 | uint64(rule.Algorithm)<<12 | uint64(rule.Anchor)<<16 | uint64(pt.tierIndex)<<32
	if pt.limit.shadow {
		small |= 1 << 15
	}
	counter := le.Uint64(pt.Digest[8:]) ^ le.Uint64(pt.limit.salts[pt.Kind][:])
	terms := mix(uint64(rule.Amount)*odd, uint64(rule.Window)) + mix(uint64(rule.Burst)*odd, small)*3
	return mix(counter^uint64(tags), terms)
}

// Sender returns what a check that has ended knows of its client.
func (ck *Check) Sender() (client, plan string, addr netip.Addr) {
	if len(ck.parts) == 0 {
		return "", "", netip.Addr{} // it has not been looked for
	}
	return ck.senderName(), ck.who.plan, ck.who.addr
}

// Show returns a refusal in words. Client is a name that may be its sender's.
func (d *Decider) Show(r *Refusal, client string) why.Refusal {
	shown := why.Refusal{
		Limit: r.Limit, Subject: d.Describe(d.whoOf(r, client)), Reason: r.Reason.String(), Shadow: r.Shadow,
		Terms: r.Terms.shown(), From: r.Origin.String(),
	}
	if r.Origin == FromPlan {
		shown.From += " " + r.Plan
	}
	return shown
}

func (d *Decider) whoOf(r *Refusal, client string) Who {
	t := target{Subject: r.Subject}
	if name := subjectOf(KindClient, policy.DigestToken(client)); r.Named && name.Tag() == r.Tags.First {
		t.label = client
	}
	if r.Addressed {
		t.addr = netip.AddrFrom16(r.Addr).Unmap()
	}
	if l := d.findAny(r.Limit); l != nil {
		return t.shownBy(l)
	}
	return t.shown()
}

// String returns the origin as operators are told it.
func (o Origin) String() string {
	if o > FromOperator {
		return "unknown"
	}
	return [...]string{"limit", "plan", "policy override", "plan source", "request", "operator"}[o]
}

// Wanted is whose refusals an operator means.
type Wanted struct {
	Tags []Tag
	// Account is the client of a token. Its refusals count, but for those of its other tokens.
	Account Tag
}

// Has reports whether a refusal is one of those meant.
func (w *Wanted) Has(t *Tags) bool {
	for _, tag := range w.Tags {
		if tag == t.Sender || tag == t.First || tag == t.Token || tag == t.Address {
			return true
		}
	}
	return w.Account != 0 && w.Account == t.Sender && t.Token == 0
}

// NamesCombination reports whether an operator's key narrows a client down to one counter.
func (r *Request) NamesCombination() bool {
	return r.Key != "" && (r.Client != "" || r.Token != "" || r.Addr.IsValid())
}

// ErrNobody is returned by Want for a request that names no client.
var ErrNobody = errors.New("name a client, a token, an address or a key")

// Want returns whose refusals a request means, and its client's name if it has one. An
// operator need not know whether the application gave some text as a name, a key or a value.
func (d *Decider) Want(ctx context.Context, limit string, req *Request) (wanted Wanted, client string, err error) {
	switch {
	case limit != "" && d.findAny(limit) == nil && !d.policy.CallSiteLimits():
		return wanted, "", d.unknownLimit()
	case !req.namesClient():
		return wanted, "", ErrNobody
	case d.isToken(req.Client):
		return wanted, "", ErrTokenAsClient
	}
	add := func(text string, kinds ...Kind) {
		for _, kind := range kinds {
			if s := subjectOf(kind, policy.DigestToken(text)); text != "" {
				wanted.Tags = append(wanted.Tags, s.Tag())
			}
		}
	}
	add(req.Client, KindClient, KindValue)
	add(req.Token, KindToken, KindClient, KindValue)
	add(scheme.Usual(d.policy, req.Token), KindToken)
	addr := req.Addr.Unmap()
	if req.Key != "" && !req.NamesCombination() {
		add(req.Key, KindClient, KindToken, KindValue)
		addr = parseAddress(req.Key)
	}
	if addr.IsValid() {
		group := d.addressSubject(addr, 0)
		wanted.Tags = append(wanted.Tags, group.Tag())
		add(addr.String(), KindClient)
	}
	var w who
	d.identify(ctx, &w, req, false)
	if w.verified && w.client != "" {
		account := d.nameOf(&w)
		wanted.Account = account.Tag()
	}
	return wanted, w.client, nil
}
