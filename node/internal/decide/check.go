package decide

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Check is the working state of one decision. The zero value is ready, and reusing
// one saves its allocations.
type Check struct {
	who     who
	hits    []policy.Hit
	parts   []part
	charges []engine.Charge
	gauges  []gauge // one for each part, after Line
	ends    []int   // where the parts of each request of BeginAll end
	now     int64   // when it began
	checked bool    // the charges have verdicts
	late    bool    // it was admitted, and withdrawn
	peeking bool    // nothing is to be counted
	stripe  uint8
}

// part is one limit's part in a request. The first of its charges is the limit
// itself, and any others serve it.
type part struct {
	target
	limit *limit
	hit   policy.Hit
	// Its charges in the check. Those from tallies on have no say in the decision.
	first, tallies, end int
	class               policy.Priority // if the limit sheds by it
	sheds               bool            // a higher class could use more of the limit
	repeated            bool            // an earlier part owns the charges
	// refusal is set if the request is refused whatever has been counted.
	refusal    Reason
	retryAfter time.Duration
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
	ck.reset()
	refused, err := d.add(ctx, now, req, ck)
	if err != nil || refused || len(ck.parts) == 0 {
		return nil, err
	}
	return d.submit(now, ck), nil
}

// BeginAll is Begin for several requests that stand or fall together. A counter
// that more than one reaches is charged once, at the highest of their costs.
func (d *Decider) BeginAll(ctx context.Context, now int64, reqs []Request, ck *Check) (*engine.Hold, error) {
	ck.reset()
	refused := false
	for i := range reqs {
		r, err := d.add(ctx, now, &reqs[i], ck)
		if err != nil {
			return nil, err
		}
		refused, ck.ends = refused || r, append(ck.ends, len(ck.parts))
	}
	if refused || len(ck.parts) == 0 {
		return nil, nil
	}
	return d.submit(now, ck), nil
}

func (d *Decider) submit(now int64, ck *Check) *engine.Hold {
	ck.checked = true
	if d.now != nil {
		now = d.now() // or a lookup would use up the hold, and no peer would be asked
	}
	return d.engine.Check(now, ck.charges)
}

func (ck *Check) reset() {
	ck.parts, ck.charges, ck.ends, ck.checked, ck.late = ck.parts[:0], ck.charges[:0], ck.ends[:0], false, false
}

// add gives the check a request's parts and charges, and reports whether a part
// refuses it outright.
func (d *Decider) add(ctx context.Context, now int64, req *Request, ck *Check) (refused bool, err error) {
	from := len(ck.parts)
	route, err := d.selectLimits(ctx, req, ck)
	if err != nil || len(ck.parts) == from {
		return false, err
	}
	if d.placeAll(ck, from, now) {
		return true, nil
	}
	ck.now = now
	class := d.classOf(req, route, ck.who.plan, ck.parts[from:])
	for i := from; i < len(ck.parts); i++ {
		if pt := &ck.parts[i]; from == 0 || !ck.join(pt, ck.parts[:from], pt.cost(req)) {
			d.charge(ck, pt, pt.cost(req), class)
		}
	}
	return false, nil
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

// Resume takes the verdicts of a Hold that is done.
func (ck *Check) Resume(h *engine.Hold) { copy(ck.charges, h.Charges) }

// selectLimits gives the check a part for each limit that the request names or
// that its route matches, and finds who the client is.
func (d *Decider) selectLimits(ctx context.Context, req *Request, ck *Check) (route policy.Route, err error) {
	if req.Cost < 0 && req.Cost != NoCost {
		return route, errors.New("a cost cannot be negative")
	}
	from := len(ck.parts)
	if len(req.Limits) == 0 {
		route = d.policy.Match(ck.hits[:0], req.Method, req.Host, req.Path)
		for _, hit := range route.Hits {
			ck.addPart(&d.limits[hit.Limit]).hit = hit
		}
		if cap(route.Hits) > cap(ck.hits) {
			ck.hits = route.Hits
		}
	}
	for i, name := range req.Limits {
		l, err := d.limitNamed(name)
		if err != nil {
			return route, err
		}
		if l.kept != nil {
			l.kept.Store(true)
		}
		if !slices.Contains(req.Limits[:i], name) {
			ck.addPart(l)
		}
	}
	if added := ck.parts[from:]; len(added) > 0 {
		byToken := false
		for i := range added {
			byToken = byToken || added[i].limit.by == KindToken
		}
		d.identify(ctx, &ck.who, req, byToken)
	}
	return route, nil
}

func (ck *Check) addPart(l *limit) *part {
	ck.parts = append(ck.parts, part{})
	pt := &ck.parts[len(ck.parts)-1]
	pt.limit = l
	return pt
}

// placeAll drops the parts that do not apply to the client, and reports whether
// one of the rest refuses it outright.
func (d *Decider) placeAll(ck *Check, from int, now int64) (refused bool) {
	exempt, kept := ck.who.exempt(d.policy.Exempt()), from
	for i := from; i < len(ck.parts); i++ {
		pt := &ck.parts[i]
		d.place(pt, &ck.who, now)
		if pt.skipped(&ck.who, exempt) {
			if !ck.peeking {
				ck.count(pt, Exempt)
			}
			continue
		}
		refused = refused || pt.refusal != Allowed
		if kept != i {
			ck.parts[kept] = *pt
		}
		kept++
	}
	ck.parts = ck.parts[:kept]
	return refused
}

// skipped reports whether a placed part does not apply. A block beats an exemption.
func (pt *part) skipped(w *who, exemptFromAll bool) bool {
	return pt.refusal != Blocked && (exemptFromAll || pt.tier.Unlimited || w.exempt(pt.limit.Exempt()))
}

// place finds a part's subject and terms.
func (d *Decider) place(pt *part, w *who, now int64) {
	w.now = now
	d.aim(&pt.target, pt.limit, w)
	if len(d.blocks) > 0 || len(pt.limit.overrides) > 0 {
		clock := d.engine.Time(now)
		if until := d.applyOverride(&pt.target, pt.limit, w, clock); until != 0 {
			pt.refusal, pt.retryAfter = Blocked, time.Duration(until-clock)
			return
		}
	}
	if pt.tier.OnPartition == policy.PartitionDeny && !pt.limit.Shadow() && d.inMinority() {
		pt.refusal = Partitioned
	}
}

func (pt *part) cost(req *Request) int64 {
	if req.Cost != 0 && !pt.limit.concurrent() {
		return max(0, req.Cost)
	}
	return pt.hit.Cost(pt.tier.Cost)
}

// charge adds a part's charges to the check.
func (d *Decider) charge(ck *Check, pt *part, cost int64, class policy.Priority) {
	pt.first = len(ck.charges)
	ck.charges = append(ck.charges, engine.Charge{})
	c := &ck.charges[pt.first]
	c.Limit, c.Key, c.Cost = pt.engineLimit(), pt.limit.key(&pt.Subject), cost
	// An address's counter is not the one that the client's plan will apply to.
	c.Provisional = ck.who.planUnknown && pt.Kind != KindAddress
	if pt.limit.Shadow() {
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

func (ck *Check) count(pt *part, r Reason) {
	ck.stripe++
	pt.limit.counts[(pt.Digest[0]+ck.stripe/64)%stripes].byReason[r].Add(1)
}
