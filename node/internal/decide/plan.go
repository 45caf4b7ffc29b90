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
	gauges  []gauge // one for each part, after Line
	ends    []int   // where the parts of each request of BeginAll end
	now     int64   // when it began
	checked bool    // the charges have verdicts
	late    bool    // it was admitted, and withdrawn
	stripe  uint8
}

// part is one limit's part in a request. The first of its charges is the limit
// itself, and any others serve it.
type part struct {
	target
	limit *limit
	hit   policy.Hit
	// Its charges in the plan. Those from tallies on have no say in the decision.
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
func (d *Decider) Begin(ctx context.Context, now int64, req *Request, p *Plan) (*engine.Hold, error) {
	p.reset()
	refused, err := d.add(ctx, now, req, p)
	if err != nil || refused || len(p.parts) == 0 {
		return nil, err
	}
	return d.check(now, p), nil
}

// BeginAll is Begin for several requests that stand or fall together. A counter
// that more than one reaches is charged once, at the highest of their costs.
func (d *Decider) BeginAll(ctx context.Context, now int64, reqs []Request, p *Plan) (*engine.Hold, error) {
	p.reset()
	refused := false
	for i := range reqs {
		r, err := d.add(ctx, now, &reqs[i], p)
		if err != nil {
			return nil, err
		}
		refused, p.ends = refused || r, append(p.ends, len(p.parts))
	}
	if refused || len(p.parts) == 0 {
		return nil, nil
	}
	return d.check(now, p), nil
}

func (d *Decider) check(now int64, p *Plan) *engine.Hold {
	if p.checked = true; d.now != nil {
		now = d.now() // or a lookup would use up the hold, and no peer would be asked
	}
	return d.engine.Check(now, p.charges)
}

func (p *Plan) reset() {
	p.parts, p.charges, p.ends, p.checked, p.late = p.parts[:0], p.charges[:0], p.ends[:0], false, false
}

// add gives the plan a request's parts and charges, and reports whether a part
// refuses it outright.
func (d *Decider) add(ctx context.Context, now int64, req *Request, p *Plan) (refused bool, err error) {
	from := len(p.parts)
	route, err := d.selectLimits(ctx, req, p)
	if err != nil || len(p.parts) == from {
		return false, err
	}
	if d.placeAll(p, from, now) {
		return true, nil
	}
	p.now = now
	class := d.classOf(req, route, p.who.plan, p.parts[from:])
	for i := from; i < len(p.parts); i++ {
		if pt := &p.parts[i]; from == 0 || !p.join(pt, p.parts[:from], pt.cost(req)) {
			d.charge(p, pt, pt.cost(req), class)
		}
	}
	return false, nil
}

// join lets a part use the charges of an earlier one on its counter, if there is one.
func (p *Plan) join(pt *part, earlier []part, cost int64) bool {
	for i := range earlier {
		if twin := &earlier[i]; twin.limit == pt.limit && twin.Subject == pt.Subject && twin.refusal == Allowed {
			*pt = *twin
			pt.repeated = true
			for j := pt.first; j < pt.end; j++ {
				p.charges[j].Cost = max(p.charges[j].Cost, cost)
			}
			return true
		}
	}
	return false
}

// Resume takes the verdicts of a Hold that is done.
func (p *Plan) Resume(h *engine.Hold) { copy(p.charges, h.Charges) }

// selectLimits gives the plan a part for each limit that the request names or
// that its route matches, and finds who the client is.
func (d *Decider) selectLimits(ctx context.Context, req *Request, p *Plan) (route policy.Route, err error) {
	if req.Cost < 0 && req.Cost != NoCost {
		return route, errors.New("a cost cannot be negative")
	}
	from := len(p.parts)
	if len(req.Limits) == 0 {
		route = d.policy.Match(p.hits[:0], req.Method, req.Host, req.Path)
		for _, hit := range route.Hits {
			p.addPart(&d.limits[hit.Limit]).hit = hit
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
			p.addPart(l)
		}
	}
	if added := p.parts[from:]; len(added) > 0 {
		byToken := false
		for i := range added {
			byToken = byToken || added[i].limit.by == KindToken
		}
		d.identify(ctx, &p.who, req, byToken)
	}
	return route, nil
}

func (p *Plan) addPart(l *limit) *part {
	p.parts = append(p.parts, part{})
	pt := &p.parts[len(p.parts)-1]
	pt.limit = l
	return pt
}

// placeAll drops the parts that do not apply to the client, and reports whether
// one of the rest refuses it outright.
func (d *Decider) placeAll(p *Plan, from int, now int64) (refused bool) {
	exempt, kept := p.who.exempt(d.policy.Exempt()), from
	for i := from; i < len(p.parts); i++ {
		pt := &p.parts[i]
		d.place(pt, &p.who, now)
		if pt.skipped(&p.who, exempt) {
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

// charge adds a part's charges to the plan.
func (d *Decider) charge(p *Plan, pt *part, cost int64, class policy.Priority) {
	pt.first = len(p.charges)
	p.charges = append(p.charges, engine.Charge{})
	c := &p.charges[pt.first]
	c.Limit, c.Key, c.Cost = pt.engineLimit(), pt.limit.key(&pt.Subject), cost
	if pt.limit.Shadow() {
		c.Mode = engine.Shadow
	}
	if pt.tier.OnPartition > policy.PartitionLocal {
		d.shareOut(p, pt)
	}
	if pt.limit.NumReservations() > 0 {
		p.reserve(pt)
	}
	pt.tallies = len(p.charges)
	if class != 0 && pt.tier.shedder != nil {
		d.shed(p, pt, class)
	}
	pt.end = len(p.charges)
}

func (p *Plan) count(pt *part, r Reason) {
	p.stripe++
	pt.limit.counts[(pt.Digest[0]+p.stripe/64)%stripes].byReason[r].Add(1)
}
