package decide

import (
	"context"
	"iter"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

// Charge counts the costs of some requests whether or not they fit. A counter that
// more than one reaches is charged once, at the highest of their costs.
func (d *Decider) Charge(ctx context.Context, now int64, reqs []Request, ck *Check) error {
	if err := d.gather(ctx, now, reqs, ck); err != nil {
		return err
	}
	for _, c := range ck.rates() {
		// It is the true cost of a request that has been charged nothing.
		free := engine.Charge{Limit: c.Limit, Key: c.Key}
		receipt := free.Receipt()
		d.engine.Settle(now, &receipt, c.Cost)
	}
	for i := range ck.parts {
		if pt := &ck.parts[i]; pt.limit.followed && pt.end > pt.first {
			d.observe(now, new(watchedBy(pt, &ck.charges[pt.first], "")), false)
		}
	}
	return nil
}

// Refund gives back what Charge would count, down to a usage of 0.
func (d *Decider) Refund(ctx context.Context, now int64, reqs []Request, ck *Check) error {
	if err := d.gather(ctx, now, reqs, ck); err != nil {
		return err
	}
	for _, c := range ck.rates() {
		d.engine.GiveBack(now, c.Limit, c.Key, c.Cost)
	}
	return nil
}

// gather finds the charges of some requests, and decides and counts nothing.
func (d *Decider) gather(ctx context.Context, now int64, reqs []Request, ck *Check) error {
	ck.reset()
	ck.peeking = true
	defer func() { ck.peeking = false }()
	for i := range reqs {
		if err := d.add(ctx, now, &reqs[i], ck); err != nil {
			return err
		}
	}
	return nil
}

// rates yields each charge under a limit of rate once, with the limit's name.
func (ck *Check) rates() iter.Seq2[string, *engine.Charge] {
	return func(yield func(string, *engine.Charge) bool) {
		for i := range ck.parts {
			pt := &ck.parts[i]
			if pt.repeated || pt.limit.concurrent {
				continue
			}
			for j := pt.first; j < pt.tallies; j++ {
				if !yield(pt.limit.name, &ck.charges[j]) {
					return
				}
			}
		}
	}
}
