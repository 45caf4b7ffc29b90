package ops

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/why"
)

// tag stands for a subject in little room. Zero is nobody.
type tag uint64

func tagOf(s check.Subject) tag {
	if s.Kind == check.KindGlobal {
		return 0
	}
	return tag(binary.LittleEndian.Uint64(s.Digest[:]) ^ uint64(s.Kind))
}

// tags is all by which an operator may ask for a refusal.
type tags struct {
	// Sender is the request's client, or else its token.
	Sender tag
	// First is the limit's first dimension. Token and Address are set if any is that, or if
	// a block on that has refused the request.
	First, Token, Address tag
}

// refusal is one limit's refusal of a request. It has no text of the request's, and is
// small, since a record keeps a great many. Members send it to each other as JSON.
type refusal struct {
	Limit, Plan string
	Tags        tags
	Subject     check.Subject
	Reason      api.Reason
	Origin      check.Origin
	Shadow      bool
	// Known says that a stranger cannot have made the sender up.
	Known bool
	// Named says that the first dimension is the sender's name, and Addressed that it is Addr.
	Named, Addressed bool
	Addr             [16]byte
	Terms            terms
}

// terms is what an operator is told of a bucket.Rule.
type terms struct {
	Amount, Burst int64
	Window        time.Duration
	Anchor        int16
	Algorithm     bucket.Algorithm
	CalendarMonth bool
}

func termsOf(r bucket.Rule) terms {
	return terms{
		Amount: r.Amount, Burst: r.Burst, Window: r.Window,
		Anchor: int16(r.Anchor), Algorithm: r.Algorithm, CalendarMonth: r.CalendarMonth,
	}
}

func (t terms) shown() why.Terms {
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

// brief is as much of a refusal as it takes to count it. Most need no more, since they
// repeat an earlier one or are part of a flood.
type brief struct {
	hash   uint64 // tells the refusal from all others
	sender tag
	known  bool
}

func briefOf(ck *check.Check, pt *check.Part) (b brief) {
	b.sender, b.known = senderOf(ck, pt)
	all := b.sender
	if pt.RefusedAs == api.Blocked {
		token, address := ck.Sender.Blocked()
		all += tagOf(token) + tagOf(address)
	}
	b.hash = hashOf(pt, all)
	return b
}

// senderOf returns the best that a refused request says of who has sent it, and whether a
// stranger cannot have made that up.
func senderOf(ck *check.Check, pt *check.Part) (_ tag, known bool) {
	s, global := ck.Sender, pt.Kind == check.KindGlobal
	switch name, token := ck.Client(), s.Token(); {
	case pt.Name != "" && !pt.Limit.List():
		return tagOf(pt.Subject), true
	case name != "":
		return tagOf(s.Subject(check.KindClient, name)), true
	case token.Kind == check.KindToken:
		return tagOf(token), s.Verified || pt.Known && !global
	case global:
		return tagOf(s.AsClient()), false
	case pt.Limit.List():
		return tagOf(pt.First), pt.Known
	}
	return tagOf(pt.Subject), pt.Known
}

// hashOf needs no strength of its own: what a client controls is in it as a SHA-256.
func hashOf(pt *check.Part, sender tag) uint64 {
	const odd = 0x9e3779b97f4a7c15
	mix := func(a, b uint64) uint64 {
		hi, lo := bits.Mul64(a^b, odd)
		return hi ^ lo
	}
	rule, key := pt.Rule(), pt.BaseKey()
	small := uint64(pt.RefusedAs) | uint64(pt.Origin())<<8 | uint64(rule.Algorithm)<<12 | uint64(rule.Anchor)<<16 | uint64(pt.Tier)<<32
	if pt.Silent() {
		small |= 1 << 15
	}
	ofTerms := mix(uint64(rule.Amount)*odd, uint64(rule.Window)) + mix(uint64(rule.Burst)*odd, small)*3
	return mix(binary.LittleEndian.Uint64(key[8:])^uint64(sender), ofTerms)
}

// refusalOf returns the whole of a part's refusal.
func refusalOf(ck *check.Check, pt *check.Part, b brief) refusal {
	return refusal{
		Limit:     pt.Limit.Name(),
		Plan:      pt.Plan(),
		Tags:      tagsOf(ck.Sender, pt, b.sender),
		Subject:   pt.Subject,
		Reason:    pt.RefusedAs,
		Origin:    pt.Origin(),
		Shadow:    pt.Silent(),
		Known:     b.known,
		Named:     pt.Name != "",
		Addressed: pt.Addr.IsValid(),
		Addr:      pt.Addr.As16(),
		Terms:     termsOf(pt.Rule()),
	}
}

func tagsOf(s *check.Sender, pt *check.Part, sender tag) tags {
	t := tags{Sender: sender, First: tagOf(pt.Subject)}
	if pt.Kind == check.KindToken {
		t.Token = t.First
	}
	if l := pt.Limit; l.List() {
		t.First = tagOf(pt.First)
		for _, dim := range l.Dimensions {
			switch by := check.KindOf(dim); {
			case s.CountsToken(by):
				t.Token = tagOf(s.Token())
			case by == check.KindAddress:
				t.Address = tagOf(s.Address())
			}
		}
	}
	if pt.RefusedAs == api.Blocked {
		token, address := s.Blocked()
		t.Token = cmp.Or(t.Token, tagOf(token))
		t.Address = cmp.Or(t.Address, tagOf(address))
	}
	return t
}

// show returns the refusal in words. Client is a name that may be its sender's.
func (r *refusal) show(rules *check.Rules, client string) why.Refusal {
	c := check.Counter{Limit: rules.Find(r.Limit), Subject: r.Subject}
	if r.Named && tagOf(check.SubjectOf(check.KindClient, client)) == r.Tags.First {
		c.Name = client
	}
	if r.Addressed {
		c.Addr = netip.AddrFrom16(r.Addr).Unmap()
	}
	shown := why.Refusal{
		Limit:   r.Limit,
		Subject: describe(rules, &c),
		Reason:  r.Reason.String(),
		Shadow:  r.Shadow,
		Terms:   r.Terms.shown(),
		From:    r.Origin.String(),
	}
	if r.Origin == check.FromPlan {
		shown.From += " " + r.Plan
	}
	return shown
}

// Refusals is those of one check, and outlasts it.
type Refusals struct {
	rules  *check.Rules
	client string
	all    []refusal
}

// RefusalsOf returns the refusals of a check that has ended.
func RefusalsOf(ck *check.Check) *Refusals {
	rs := &Refusals{rules: ck.Rules(), client: ck.Client()}
	for i := range ck.Parts {
		if pt := &ck.Parts[i]; pt.RefusedAs != api.Allowed {
			rs.all = append(rs.all, refusalOf(ck, pt, briefOf(ck, pt)))
		}
	}
	return rs
}

// Show returns them in words.
func (rs *Refusals) Show() (shown []why.Refusal) {
	for i := range rs.all {
		shown = append(shown, rs.all[i].show(rs.rules, rs.client))
	}
	return shown
}
