package decide

import (
	"context"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Explanation is sim.Explanation, which documents it.
type Explanation struct {
	Limit  int
	As     policy.By
	Client string
	Addr   netip.Addr
	Tier   int
	Cost   int64
	Exempt bool
}

// Explain yields what each limit that Begin would select makes of a request. It
// tells of the policy alone, without temporary overrides or partitions, and
// charges and counts nothing. The plan is only its scratch space.
func (d *Decider) Explain(ctx context.Context, req *Request, p *Plan, yield func(Explanation)) error {
	p.reset()
	if _, err := d.selectLimits(ctx, req, p); err != nil || len(p.parts) == 0 {
		return err
	}
	exempt := p.who.exempt(d.policy.Exempt())
	for i := range p.parts {
		pt := &p.parts[i]
		d.aim(&pt.target, pt.limit, &p.who)
		e := Explanation{
			Limit: pt.hit.Limit, As: pt.countedAs(), Client: pt.label, Addr: pt.addr, Tier: int(pt.tierIndex),
			Cost: pt.cost(req), Exempt: exempt || p.who.exempt(pt.limit.Exempt()),
		}
		if len(req.Limits) > 0 {
			e.Limit = d.indexOf(pt.limit) // a named limit has no hit
		}
		yield(e)
	}
	return nil
}

func (pt *part) countedAs() policy.By {
	switch pt.Kind {
	case KindClient:
		return policy.ByClient
	case KindToken:
		return policy.ByToken
	case KindAddress:
		return policy.ByIP
	default:
		return pt.limit.By() // nothing falls back on a header, or on everyone
	}
}

func (d *Decider) indexOf(l *limit) (i int) {
	for &d.limits[i] != l {
		i++
	}
	return i
}
