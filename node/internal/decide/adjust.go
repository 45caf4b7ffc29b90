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
	return nil
}

// Refund gives back what Charge would count, down to a usage of 0. It returns the
// limits under which less came back than that.
func (d *Decider) Refund(ctx context.Context, now int64, reqs []Request, ck *Check) (short []string, err error) {
	if err := d.gather(ctx, now, reqs, ck); err != nil {
		return nil, err
	}
	for name, c := range ck.rates() {
		if !d.giveBack(now, c) {
			short = append(short, name)
		}
	}
	return short, nil
}

// giveBack reports whether all came back. A receipt reaches only its own slice, and
// the one slice for which a receipt can be had is the present one.
func (d *Decider) giveBack(now int64, c *engine.Charge) bool {
	before, _ := d.engine.Usage(now, c.Limit, c.Key)
	units := min(c.Cost, before)
	if units == 0 {
		return true
	}
	present := []engine.Charge{{Limit: c.Limit, Key: c.Key, Mode: engine.Tally}}
	d.engine.Check(now, present) // a tally is never held
	present[0].Cost = units
	receipt := present[0].Receipt()
	d.engine.Settle(now, &receipt, 0)
	after, _ := d.engine.Usage(now, c.Limit, c.Key)
	return after <= before-units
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
