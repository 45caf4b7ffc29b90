package decide

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Plan is the working state of one decision. The zero value is ready, and reusing
// one saves its allocations.
type Plan struct {
	who     who
	hits    []policy.Hit
	parts   []part
	charges []engine.Charge
	checked bool // the charges have verdicts
	stripe  uint8
}

// part is one limit's part in a request. The first of its charges is the limit
// itself, and any others serve it.
type part struct {
	target
	limit      *limit
	hit        policy.Hit
	first, end int // in the plan's charges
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
func (d *Decider) Begin(ctx context.Context, now int64, req *Request, p *Plan) (*engine.Hold, error) {
	if req.Cost < 0 {
		return nil, errors.New("a cost cannot be negative")
	}
	route, err := d.selectLimits(req, p)
	if err != nil {
		return nil, err
	}
	p.charges, p.checked = p.charges[:0], false
	if len(p.parts) == 0 {
		return nil, nil
	}
	d.identify(ctx, &p.who, req, slices.ContainsFunc(p.parts, func(pt part) bool { return pt.limit.by == KindToken }))
	refused := d.placeAll(p, now)
	if refused || len(p.parts) == 0 {
		return nil, nil
	}
	for i := range p.parts {
		d.charge(p, &p.parts[i], req, route)
	}
	p.checked = true
	return d.engine.Check(now, p.charges), nil
}

// Resume takes the verdicts of a Hold that is done.
func (p *Plan) Resume(h *engine.Hold) { copy(p.charges, h.Charges) }

// selectLimits gives the plan a part for each limit that the request names or
// that its route matches.
func (d *Decider) selectLimits(req *Request, p *Plan) (route policy.Route, err error) {
	p.parts = p.parts[:0]
	if len(req.Limits) == 0 {
		route = d.policy.Match(p.hits[:0], req.Method, req.Host, req.Path)
		for _, hit := range route.Hits {
			p.parts = append(p.parts, part{limit: &d.limits[hit.Limit], hit: hit})
		}
		if cap(route.Hits) > cap(p.hits) {
			p.hits = route.Hits
		}
	}
	for i, name := range req.Limits {
		l, err := d.limitNamed(name)
		if err != nil {
			return route, err
		}
		if !slices.Contains(req.Limits[:i], name) {
			p.parts = append(p.parts, part{limit: l})
		}
	}
	return route, nil
}

// placeAll drops the parts that do not apply to the client, and reports whether
// one of the rest refuses it outright.
func (d *Decider) placeAll(p *Plan, now int64) (refused bool) {
	exempt, kept := p.who.exempt(d.policy.Exempt()), 0
	for i := range p.parts {
		pt := &p.parts[i]
		d.place(pt, &p.who, now)
		if pt.refusal != Blocked && (exempt || pt.tier.Unlimited || p.who.exempt(pt.limit.Exempt())) {
			p.count(pt, Exempt)
			continue
		}
		if refused = refused || pt.refusal != Allowed; kept != i {
			p.parts[kept] = *pt
		}
		kept++
	}
	p.parts = p.parts[:kept]
	return refused
}

// place finds a part's subject and terms.
func (d *Decider) place(pt *part, w *who, now int64) {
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

// charge adds a part's charges to the plan.
func (d *Decider) charge(p *Plan, pt *part, req *Request, _ policy.Route) {
	pt.first = len(p.charges)
	p.charges = append(p.charges, engine.Charge{})
	c := &p.charges[pt.first]
	c.Limit, c.Key, c.Cost = pt.engineLimit(), pt.limit.key(&pt.Subject), pt.hit.Cost(pt.tier.Cost)
	if req.Cost > 0 && !pt.limit.concurrent() {
		c.Cost = req.Cost
	}
	if pt.limit.Shadow() {
		c.Mode = engine.Shadow
	}
	if pt.tier.OnPartition > policy.PartitionLocal {
		d.shareOut(p, pt)
	}
	pt.end = len(p.charges)
}

func (p *Plan) count(pt *part, r Reason) {
	p.stripe++
	pt.limit.counts[(pt.Digest[0]+p.stripe/64)%stripes].byReason[r].Add(1)
}
