package check

import (
	"context"
	"net/netip"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Explanation is what one limit makes of a request.
type Explanation struct {
	// Limit is the limit's index in the policy.
	Limit int
	// As is what the request is counted by: the limit's first dimension, or what that
	// falls back on.
	As policy.By
	// Client is the name that is counted, if any. A Key is not repeated, as it may be a secret.
	Client string
	// Addr is the address that is counted, if any, before [Rules.Group] widens it.
	Addr netip.Addr
	// Tier is the index of the terms, in [compiled.Limit.Tiers].
	Tier int
	// Cost is what the request is charged, unless it is exempt or the tier is unlimited.
	Cost int64
	// Exempt says that the client or its address is exempt from the limit.
	Exempt bool
	// Counter is equal for just those requests that the limit counts together. It is a digest.
	Counter [16]byte
	// Missing is the first dimension that the request has no value for, if any.
	Missing policy.By
}

// Explain appends what each limit that a check would select makes of a request. It tells
// of the policy alone, without temporary overrides or partitions, and counts nothing.
func (r *Rules) Explain(ctx context.Context, dst []Explanation, req *api.Request) ([]Explanation, error) {
	var hits [usualHits]compiled.Hit
	ck := new(Room).Check()
	ck.BeginDry(r, 0)
	if _, err := ck.selectLimits(req, hits[:0]); err != nil || len(ck.Parts) == 0 {
		return dst, err
	}
	s := ck.Sender
	s.identify(ctx, req, anyByToken(ck.Parts))
	for i := range ck.Parts {
		pt := &ck.Parts[i]
		l := pt.Limit
		if l.onlyOwn || l.fromCallSite() {
			continue // it is not the policy's
		}
		s.aim(pt, req)
		e := Explanation{Limit: l.Index, As: pt.countedAs(), Client: pt.Name, Addr: pt.Addr, Tier: int(pt.Tier)}
		if l.list {
			s.combine(pt, req)
		}
		pt.takeTier()
		e.Cost = pt.price(req)
		e.Exempt = s.exemptFrom(l)
		e.Counter = pt.Key()
		if pt.missing != 0 {
			e.Missing = policy.By(l.Dimensions[int(pt.missing)-1].String())
		}
		dst = append(dst, e)
	}
	return dst, nil
}

func (pt *Part) countedAs() policy.By {
	switch pt.Kind {
	case KindClient:
		return policy.ByClient
	case KindToken:
		return policy.ByToken
	case KindAddress:
		return policy.ByIP
	default:
		return policy.By(pt.Limit.Dimensions[0].String()) // nothing falls back on a value, or on everyone
	}
}
