package decide

import (
	"context"
	"errors"
	"time"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Check is the working state of one decision. The zero value is ready, and reusing
// one saves its allocations.
type Check struct {
	// RatesOnly makes a concurrency limit an error, for a caller that cannot free a slot.
	RatesOnly bool
	// Stripe spreads the counting of decisions. Checks in use at once should differ in it.
	Stripe uint8

	who      who
	route    compiled.Route // of the latest request, if it named no limit
	hits     []compiled.Hit
	parts    []part
	charges  []engine.Charge
	gauges   []gauge // one for each part, after Line
	ends     []int   // where the parts of each request of BeginAll end
	now      int64   // when it began
	refused  bool    // a part refuses it whatever has been counted
	paced    bool    // it is charged to a leaky bucket
	checked  bool    // the charges have verdicts
	late     bool    // it was admitted, and withdrawn
	refusing bool    // End has found a part that refuses, or would have
	// follower is set if a part has a ban or marks, to follow once the check is decided.
	follower *Decider
	peeking  bool   // nothing is to be counted
	plain    *limit // for which it is laid out, if any
}

// part is one limit's part in a request. The first of its charges is the limit
// itself, and any others serve it.
type part struct {
	target
	limit *limit
	hit   compiled.Hit
	// Its charges in the check. Those from tallies on have no say in the decision.
	first, tallies, end int
	class               policy.Priority // if the limit sheds by it
	sheds               bool            // a higher class could use more of the limit
	repeated            bool            // an earlier part owns the charges
	refusedAs           Reason          // set by End, even for a shadow limit
	// refusal is set if the request is refused whatever has been counted.
	refusal    Reason
	retryAfter time.Duration
}

// key returns the part's counter.
func (pt *part) key() (key engine.Key) {
	pt.keyInto(&key)
	return key
}

func (pt *part) keyInto(key *engine.Key) {
	pt.limit.keyInto(key, &pt.Subject)
	if pt.generation != 0 {
		*key = beside(*key, pt.generation)
	}
}

func (pt *part) engineLimit() *engine.Limit {
	if pt.known {
		return pt.tier.known
	}
	return pt.tier.stranger
}

// Begin decides a request. If it returns a Hold, the caller waits until that is
// done and gives it to Resume. Either way End then gives the decision.
//
// The context bounds only the lookup of an account. An error is the caller's
// mistake, and nothing has been charged.
func (d *Decider) Begin(ctx context.Context, now int64, req *Request, ck *Check) (*engine.Hold, error) {
	if l := d.plainLimit(req); l != nil {
		if l != ck.plain {
			d.layOutPlain(ctx, l, req, ck)
		}
		d.aimPlain(now, req.Key, ck)
		return d.submit(now, ck), nil
	}
	ck.reset()
	if err := d.add(ctx, now, req, ck); err != nil {
		return nil, err
	}
	return d.submit(now, ck), nil
}

// BeginAll is Begin for several requests that stand or fall together. A counter
// that more than one reaches is charged once, at the highest of their costs.
func (d *Decider) BeginAll(ctx context.Context, now int64, reqs []Request, ck *Check) (*engine.Hold, error) {
	ck.reset()
	ck.now = now
	for i := range reqs {
		if err := d.add(ctx, now, &reqs[i], ck); err != nil {
			return nil, err
		}
		ck.ends = append(ck.ends, len(ck.parts))
	}
	return d.submit(now, ck), nil
}

// submit gives the charges to the engine, if the decision depends on them.
func (d *Decider) submit(now int64, ck *Check) *engine.Hold {
	if ck.refused || len(ck.parts) == 0 {
		return nil
	}
	ck.checked = true
	if d.now != nil {
		now = d.now() // or a lookup would use up the hold, and no peer would be asked
	}
	return d.engine.Check(now, ck.charges)
}

func (ck *Check) reset() {
	ck.follower, ck.plain = nil, nil
	ck.parts = ck.parts[:0]
	ck.charges = ck.charges[:0]
	ck.ends, ck.who.tiers.used = ck.ends[:0], 0
	ck.refused, ck.paced, ck.checked, ck.late, ck.refusing = false, false, false, false, false
}

// add gives the check a request's parts, and their charges unless it is refused outright.
func (d *Decider) add(ctx context.Context, now int64, req *Request, ck *Check) error {
	from := len(ck.parts)
	ck.now = now
	if err := d.selectLimits(ctx, req, ck); err != nil {
		return err
	}
	kept, refused := from, false
	ck.who.termsUsed = 0
	for i := from; i < len(ck.parts); i++ {
		pt := &ck.parts[i]
		if err := d.place(pt, &ck.who, req, now); err != nil {
			return err
		}
		if d.skips(pt, &ck.who) {
			ck.countExempt(pt)
			continue
		}
		if pt.missing != 0 {
			d.reportMissing(pt)
		}
		refused = refused || pt.refusal != Allowed
		if kept != i {
			ck.parts[kept] = *pt
		}
		kept++
	}
	ck.parts = ck.parts[:kept]
	if ck.who.givesTerms(req) {
		d.checkTermsNames(&ck.who, req)
	}
	if refused {
		ck.refused = true
		return nil
	}
	class := min(req.Priority, policy.PriorityCritical)
	if class == 0 && d.top != 0 {
		class = d.classOf(req, ck, ck.parts[from:])
	}
	for i := from; i < kept; i++ {
		pt := &ck.parts[i]
		cost := pt.cost(req)
		joined := from > 0 && ck.join(pt, ck.parts[:from], cost)
		if !joined {
			d.charge(ck, pt, cost, class)
		}
	}
	return nil
}

// join lets a part use the charges of an earlier one on its counter, if there is one.
func (ck *Check) join(pt *part, earlier []part, cost int64) bool {
	for i := range earlier {
		if twin := &earlier[i]; twin.limit == pt.limit && twin.Subject == pt.Subject && twin.refusal == Allowed {
			*pt = *twin
			pt.repeated = true
			for j := pt.first; j < pt.end; j++ {
				ck.charges[j].Cost = max(ck.charges[j].Cost, cost)
			}
			return true
		}
	}
	return false
}

// Began returns the now of Begin.
func (ck *Check) Began() int64 { return ck.now }

// Resume takes the verdicts of a Hold that is done.
func (ck *Check) Resume(h *engine.Hold) { copy(ck.charges, h.Charges) }

// selectLimits gives the check a part for each limit that the request names or
// that its route matches, and finds who the client is.
func (d *Decider) selectLimits(ctx context.Context, req *Request, ck *Check) error {
	if req.Cost < 0 && req.Cost != NoCost {
		return errors.New("a cost cannot be negative")
	}
	from, byToken := len(ck.parts), false
	if len(req.Limits) == 0 {
		d.matchRoute(req, ck)
	}
	for _, name := range req.Limits {
		if l := d.find(name); l != nil && !l.concurrent && l.kept == nil && len(ck.parts) == from {
			ck.addPart(l) // most checks need no more
		} else if err := d.addNamed(name, req, ck, from); err != nil {
			return err
		}
	}
	for _, name := range req.Also {
		if err := d.addNamed(name, req, ck, from); err != nil {
			return err
		}
	}
	for i := from; i < len(ck.parts); i++ {
		byToken = byToken || ck.parts[i].limit.by == KindToken
	}
	if len(ck.parts) > from {
		d.identify(ctx, &ck.who, req, byToken)
	}
	return nil
}

// addNamed gives a limit a part, unless it has one among the request's, which begin at from.
func (d *Decider) addNamed(name string, req *Request, ck *Check, from int) (err error) {
	l := d.find(name)
	if l == nil {
		l, err = d.callSiteLimit(name, req)
	}
	switch {
	case err != nil:
		return err
	case l.concurrent && ck.RatesOnly:
		return ErrNeedsCheck
	case l.kept != nil:
		l.kept.Store(true)
	}
	for i := from; i < len(ck.parts); i++ {
		if ck.parts[i].limit == l {
			return nil
		}
	}
	ck.addPart(l)
	return nil
}

// matchRoute gives the check a part for each limit that the request's route matches.
func (d *Decider) matchRoute(req *Request, ck *Check) {
	ck.route = d.policy.Match(ck.hits[:0], req.Method, req.Host, req.Path)
	if cap(ck.route.Hits) > cap(ck.hits) {
		ck.hits = ck.route.Hits
	}
	for _, hit := range ck.route.Hits {
		ck.addPart(&d.limits[hit.Limit]).hit = hit
	}
}

func (ck *Check) addPart(l *limit) *part {
	ck.parts = append(ck.parts, part{})
	pt := &ck.parts[len(ck.parts)-1]
	pt.limit = l
	return pt
}

// skips reports whether a placed part does not apply. A block beats an exemption.
func (d *Decider) skips(pt *part, w *who) bool {
	return pt.refusal != Blocked && (pt.tier.Unlimited || pt.limit.exempts && d.exempt(pt.limit, w))
}

func (d *Decider) exempt(l *limit, w *who) bool {
	return w.exempt(d.policy.Exempt()) || w.exempt(l.Exempt())
}

// place finds a part's subject and terms.
func (d *Decider) place(pt *part, w *who, req *Request, now int64) error {
	l := pt.limit
	w.now = now
	d.aim(&pt.target, l, w, req)
	if l.overridden {
		clock := d.engine.Time(now)
		if until := d.applyOverride(&pt.target, l, w, clock); until != 0 {
			pt.refusal, pt.retryAfter = Blocked, time.Duration(until-clock)
		}
	}
	if l.list {
		d.combine(&pt.target, l, w, req)
	}
	if l.bans != nil {
		d.applyBan(now, pt)
	}
	if w.givesTerms(req) || pt.given == FromOperator {
		if err := d.applyTerms(pt, w, req); err != nil {
			return err
		}
	}
	if pt.tier.OnPartition == policy.PartitionDeny && pt.refusal == Allowed && !l.shadow && d.inMinority() {
		pt.refusal = Partitioned
	}
	return nil
}

func (pt *part) cost(req *Request) int64 {
	if req.Cost != 0 && !pt.limit.concurrent {
		return max(0, req.Cost)
	}
	if len(req.Limits) > 0 {
		return pt.tier.Cost // a named limit has no route
	}
	return pt.hit.Cost(pt.tier.Cost)
}

// charge adds a part's charges to the check.
func (d *Decider) charge(ck *Check, pt *part, cost int64, class policy.Priority) {
	pt.first = len(ck.charges)
	ck.charges = append(ck.charges, engine.Charge{})
	c := &ck.charges[pt.first]
	c.Limit, c.Cost = pt.engineLimit(), cost
	pt.keyInto(&c.Key)
	ck.paced = ck.paced || pt.limit.leaky
	// An address's counter is not the one that the client's plan will apply to.
	c.Provisional = ck.who.planUnknown && pt.Kind != KindAddress && pt.given != FromRequest
	if pt.limit.followed {
		ck.follower = d
		if pt.limit.NumNotifications() > 0 && !ck.peeking && !c.Provisional {
			d.noteTerms(ck.now, pt, c)
		}
	}
	if pt.limit.shadow {
		c.Mode = engine.Shadow
	}
	if pt.tier.OnPartition > policy.PartitionLocal {
		d.splitLimit(ck, pt)
	}
	if pt.limit.NumReservations() > 0 {
		ck.reserve(pt)
	}
	pt.tallies = len(ck.charges)
	if class != 0 && pt.tier.shedder != nil {
		d.shed(ck, pt, class)
	}
	pt.end = len(ck.charges)
}

func (ck *Check) countExempt(pt *part) {
	if !ck.peeking {
		ck.count(pt, Exempt)
	}
}

func (ck *Check) count(pt *part, r Reason) {
	pt.limit.counts[ck.Stripe%stripes].byReason[r].Add(1)
}
