package decide

import (
	"context"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Explanation is sim.Explanation, which documents it.
type Explanation struct {
	Limit   int
	As      policy.By
	Client  string
	Addr    netip.Addr
	Tier    int
	Cost    int64
	Exempt  bool
	Counter [16]byte
	Missing policy.By
}

// Explain yields what each limit that Begin would select makes of a request. It
// tells of the policy alone, without temporary overrides or partitions, and
// charges and counts nothing. The check is only its scratch space.
func (d *Decider) Explain(ctx context.Context, req *Request, ck *Check, yield func(Explanation)) error {
	ck.reset()
	if err := d.selectLimits(ctx, req, ck); err != nil || len(ck.parts) == 0 {
		return err
	}
	for i := range ck.parts {
		pt := &ck.parts[i]
		if pt.limit.kept != nil || pt.limit.fromCallSite() {
			continue // it is not the policy's
		}
		d.aim(&pt.target, pt.limit, &ck.who, req)
		as := pt.countedAs()
		if pt.limit.list {
			d.combine(&pt.target, pt.limit, &ck.who, req)
		}
		e := Explanation{
			Limit: pt.limit.Index(), As: as, Client: pt.label, Addr: pt.addr, Tier: int(pt.tierIndex),
			Cost: pt.cost(req), Exempt: d.exempt(pt.limit, &ck.who), Counter: pt.key(),
		}
		if pt.missing != 0 {
			e.Missing = policy.By(pt.limit.Dimension(int(pt.missing) - 1).String())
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
		return policy.By(pt.limit.Dimension(0).String()) // nothing falls back on a value, or on everyone
	}
}
