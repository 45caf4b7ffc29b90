package decide

import (
	"context"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

// Usage returns how much a request's client has used of a limit, and the decision
// on a request that costs nothing. It charges and counts nothing.
func (d *Decider) Usage(ctx context.Context, now int64, limit string, req *Request) (used int64, dec Decision, err error) {
	l, err := d.limitNamed(limit)
	if err != nil {
		return 0, Decision{}, err
	}
	var w who
	pt := part{limit: l}
	d.identify(ctx, &w, req, l.by == KindToken)
	if d.place(&pt, &w, now); pt.tier.Unlimited {
		return 0, unlimited(), nil
	}
	c := engine.Charge{Limit: pt.engineLimit(), Key: l.key(&pt.Subject)}
	used, c.Verdict = d.engine.Usage(now, c.Limit, c.Key)
	pt.describe(&dec, []engine.Charge{c}, true)
	return used, dec, nil
}

// Reset forgives what a request's client has used of a limit, on every member.
func (d *Decider) Reset(ctx context.Context, now int64, limit string, req *Request) error {
	subject, err := d.Subject(ctx, limit, req)
	if err != nil {
		return err
	}
	l, err := d.limitNamed(limit)
	if err == nil {
		d.engine.Reset(now, l.key(&subject))
	}
	return err
}
