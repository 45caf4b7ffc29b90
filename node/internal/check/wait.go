package check

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// Paced reports whether the request may have a Delay.
func (ck *Check) Paced() bool { return ck.paced }

// Delay is how long an admitted request must wait for its turn in a leaky bucket.
func (ck *Check) Delay() time.Duration { return delayOf(ck.charges) }

func delayOf(charges []store.Charge) (delay time.Duration) {
	for i := range charges {
		if c := &charges[i]; c.Mode == store.Enforce {
			delay = max(delay, c.Verdict.Delay)
		}
	}
	return delay
}

// Pace returns the Delay of an admitted request. One that cannot wait so long is refused
// after all, at no cost. It comes before End.
func (ck *Check) Pace(now int64, patience time.Duration) time.Duration {
	if !ck.Admitted() {
		return 0
	}
	if delay := ck.Delay(); delay <= patience {
		return delay
	}
	ck.Withdraw(now)
	ck.late = true
	for i := range ck.Parts {
		pt := &ck.Parts[i]
		if delay := delayOf(ck.charges[pt.first:pt.tallies]); delay > patience {
			pt.refuse(api.Limited, delay-patience)
		}
	}
	return 0
}

// Withdraw gives back all that an admitted request was charged.
func (ck *Check) Withdraw(now int64) {
	for i := range ck.charges {
		if c := &ck.charges[i]; c.Counted {
			receipt := c.Receipt()
			ck.Rules().cfg.Engine.Admission.Settle(now, &receipt, 0)
			c.Counted = false
		}
	}
}

// Line is where a request waits. Requests share one if they meet the same counters
// on the same terms, so that none is stuck behind another that is refused for a
// reason of its own.
type Line struct {
	Key store.Key
	// Cost is the least that any of its limits charges the request.
	Cost   int64
	gauges []gauge
}

// gauge is a counter's usage from before the request joined its line. Read later, it
// would count again those who were ahead and have since been admitted.
type gauge struct {
	rule       bucket.Rule
	cost, used int64
	resetAfter time.Duration
}

// Line finds the line of a dry check's request. It reports false for one that has no need
// of a line, as no limit applies or it is blocked.
func (ck *Check) Line() (line Line, waits bool) {
	line.Cost = math.MaxInt64
	for i := range ck.Parts {
		pt := &ck.Parts[i]
		if pt.refusal == api.Blocked {
			return Line{}, false
		}
		if pt.Limit.shadow || pt.onlyCounts() {
			continue
		}
		used, verdict := ck.Rules().cfg.Engine.Usage(ck.Began(), pt.held, pt.Key())
		line.gauges = append(line.gauges, gauge{rule: pt.Rule(), cost: pt.cost, used: used, resetAfter: verdict.ResetAfter})
		line.Key = xor(line.Key, ck.lineKey(pt))
		line.Cost = min(line.Cost, pt.cost)
	}
	return line, len(line.gauges) > 0
}

// lineKey is the part's key, with all else by which the counter tells requests apart.
func (ck *Check) lineKey(pt *Part) store.Key {
	key := pt.Key()
	if pt.class != 0 {
		key = Derived(xor(key, ck.Sender.AsClient().Digest), labelLine, byte(pt.class))
	}
	if pt.Limit.by == KindGlobal {
		key = Derived(key, append([]byte{labelLine}, pt.tier.Plan...)...)
	}
	if pt.given == FromRequest {
		key = Derived(key, binary.AppendVarint([]byte{labelLine}, pt.Rule().Amount)...)
	}
	return Derived(key, labelLine, pt.barred(ck.Sender.Plan))
}

// Soonest returns the least time that the request must wait, if some cost is admitted before it.
func (l *Line) Soonest(ahead int64) (wait time.Duration) {
	for i := range l.gauges {
		wait = max(wait, l.gauges[i].soonest(ahead))
	}
	return wait
}

func (g *gauge) soonest(ahead int64) time.Duration {
	rule := &g.rule
	if rule.Algorithm == bucket.Concurrency || rule.Amount == 0 || g.cost > rule.Capacity() {
		return 0 // time does not tell
	}
	over := float64(g.used) + float64(ahead)
	if rule.Algorithm != bucket.LeakyBucket {
		over = over + float64(g.cost) - float64(rule.Capacity())
	}
	if over <= 0 {
		return 0
	}
	// Used is rounded up, so up to one unit less than that has to leave first.
	windows := (over - 1) / float64(rule.Amount)
	var first time.Duration
	if rule.Algorithm <= bucket.FixedWindow {
		// A charge may fade a twelfth of a window early, and February is short.
		windows = math.Floor(windows) * 11 / 12
		first = g.resetAfter
	}
	return time.Duration(min(float64(first)+windows*float64(rule.Window), math.MaxInt64/2))
}

// Obstacle is what keeps a refused request waiting.
type Obstacle struct {
	api.Decision
	// Final says that waiting cannot help, and Late that only the caller's patience is short.
	Final, Late bool
	// Slot is a counter of slots that is full, if the Decision is Concurrent.
	Slot store.Key
}

// Obstacle describes a refusal, and counts nothing.
func (ck *Check) Obstacle() Obstacle {
	o := Obstacle{Decision: ck.overall(ck.Parts), Late: ck.late}
	for i := range ck.Parts {
		pt := &ck.Parts[i]
		final := pt.refusal == api.Blocked
		for j := pt.first; j < pt.tallies && ck.decided; j++ {
			c := &ck.charges[j]
			if c.Mode != store.Enforce || c.Verdict.Allowed {
				continue
			}
			// What a partition or a higher class withholds comes back.
			if c.Verdict.Never && (pt.Limit.reserves || max(1, c.Cost) > pt.held.Capacity()) {
				final = true
			}
			if pt.Limit.name == o.Name {
				o.Slot = c.Key
			}
		}
		if final {
			return Obstacle{Decision: ck.overall(ck.Parts[i : i+1]), Final: true}
		}
	}
	return o
}
