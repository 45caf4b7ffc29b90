package decide

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

const labelLine = 'l'

// Line is where a request waits. Requests share one if they meet the same counters
// on the same terms, so that none is stuck behind another that is refused for a
// reason of its own.
type Line struct {
	Key engine.Key
	// Cost is the least that any of its limits charges the request.
	Cost int64
}

// gauge is a part's usage from before the request joined its line. Read later, it
// would count again those who were ahead and have since been admitted.
type gauge struct {
	used       int64
	resetAfter time.Duration
}

// Line finds a request's line. It reports false for a request that has no need of
// one, as no limit applies or it is refused outright. It charges and counts nothing.
func (d *Decider) Line(ctx context.Context, now int64, req *Request, ck *Check) (line Line, waits bool, err error) {
	ck.reset()
	if err := d.selectLimits(ctx, req, ck); err != nil {
		return line, false, err
	}
	for i := range ck.parts {
		if err := d.place(&ck.parts[i], &ck.who, req, now); err != nil {
			return line, false, err
		}
		if ck.parts[i].refusal == Blocked {
			return line, false, nil
		}
	}
	ck.parts = slices.DeleteFunc(ck.parts, func(pt part) bool { return d.skips(&pt, &ck.who) })
	class := d.classOf(req, ck, ck.parts)
	ck.parts = slices.DeleteFunc(ck.parts, func(pt part) bool { return pt.limit.shadow })
	line.Cost, ck.gauges = math.MaxInt64, ck.gauges[:0]
	for i := range ck.parts {
		pt := &ck.parts[i]
		key := pt.key()
		used, verdict := d.engine.Usage(now, pt.engineLimit(), key)
		ck.gauges = append(ck.gauges, gauge{used, verdict.ResetAfter})
		if class != 0 && pt.tier.shedder != nil {
			key = derived(xor(key, d.clientOf(&ck.who).Digest), labelLine, byte(class))
		}
		if pt.limit.by == KindGlobal {
			key = derived(key, append([]byte{labelLine}, pt.tier.Plan...)...)
		}
		if pt.given == FromRequest {
			key = derived(key, binary.AppendVarint([]byte{labelLine}, pt.tier.Rule.Amount)...)
		}
		line.Key, line.Cost = xor(line.Key, derived(key, labelLine, pt.barred(ck.who.plan))), min(line.Cost, pt.cost(req))
	}
	return line, len(ck.parts) > 0, nil
}

// Soonest returns the least time that a request must wait, if the given cost is
// admitted before it. The check is as Line left it.
func (ck *Check) Soonest(req *Request, ahead int64) (wait time.Duration) {
	for i := range ck.parts {
		pt := &ck.parts[i]
		rule, cost := pt.tier.Rule, pt.cost(req)
		if pt.limit.concurrent || rule.Amount == 0 || cost > rule.Capacity() {
			continue
		}
		used := ck.gauges[i].used
		// Used is rounded up, so up to one unit less than this has to leave first.
		over := float64(used) + float64(ahead) + float64(cost) - float64(rule.Capacity())
		if rule.Algorithm == bucket.LeakyBucket {
			over = float64(used) + float64(ahead)
		}
		if over <= 0 {
			continue
		}
		windows, first := (over-1)/float64(rule.Amount), time.Duration(0)
		if rule.Algorithm <= bucket.FixedWindow {
			// A charge may fade a twelfth of a window early, and February is short.
			windows, first = math.Floor(windows)*11/12, ck.gauges[i].resetAfter
		}
		wait = max(wait, time.Duration(min(float64(first)+windows*float64(rule.Window), math.MaxInt64/2)))
	}
	return wait
}

// Obstacle is what keeps a refused request waiting.
type Obstacle struct {
	Decision
	// Final says that waiting cannot help, and Late that only the caller's patience is short.
	Final, Late bool
	// Slot is a counter of slots that is full, if the Decision is Concurrent.
	Slot engine.Key
}

// Obstacle describes a refusal, and counts nothing.
func (ck *Check) Obstacle() Obstacle {
	o := Obstacle{Decision: ck.overall(ck.parts), Late: ck.late}
	for i := range ck.parts {
		pt := &ck.parts[i]
		final := pt.refusal == Blocked
		for _, c := range ck.charges[pt.first:pt.tallies] {
			if !ck.checked || c.Mode != engine.Enforce || c.Verdict.Allowed {
				continue
			}
			// What a partition or a higher class withholds comes back.
			final = final || c.Verdict.Never && (pt.limit.NumReservations() > 0 || max(1, c.Cost) > pt.tier.Rule.Capacity())
			if pt.limit.name == o.Name {
				o.Slot = c.Key
			}
		}
		if final {
			return Obstacle{Decision: ck.overall(ck.parts[i : i+1]), Final: true}
		}
	}
	return o
}
