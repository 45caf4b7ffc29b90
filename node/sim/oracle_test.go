package sim

import (
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// oracle is one node that sees every admission as it happens. It is written from
// the algorithms' definitions, and shares no code with package bucket.
type oracle struct {
	rule    bucket.Rule
	charges []dated // those that may still count, oldest first
	level   float64 // of a bucket after its last charge, or the slots held
	last    int64
	total   int64
	peak    int64 // the highest usage so far
}

type dated struct{ at, cost int64 }

// tick is the grain of the clock for a log or a bucket.
func (o *oracle) tick() int64 {
	tick := int64(100 * time.Microsecond)
	for int64(o.rule.Window)/tick > 100_000 {
		tick *= 10
	}
	return tick
}

func (o *oracle) drained(now int64) float64 {
	elapsed := (now/o.tick() - o.last/o.tick()) * o.tick()
	return max(0, o.level-float64(elapsed)*float64(o.rule.Amount)/float64(o.rule.Window))
}

// usage is how much of the limit is taken. A log keeps each charge for linger more.
func (o *oracle) usage(now, linger int64) int64 {
	window := int64(o.rule.Window)
	slice := (window + 11) / 12
	var sum, fading int64
	for _, c := range o.charges {
		switch a := o.rule.Algorithm; {
		case a == bucket.SlidingLog && now-c.at < window+linger,
			a == bucket.FixedWindow && now/window == c.at/window,
			a == bucket.SlidingWindow && now/slice-c.at/slice < 12:
			sum += c.cost
		case a == bucket.SlidingWindow && now/slice-c.at/slice == 12:
			fading += c.cost
		}
	}
	switch o.rule.Algorithm {
	case bucket.TokenBucket, bucket.LeakyBucket:
		return int64(math.Ceil(o.drained(now) - 1e-6))
	case bucket.Concurrency:
		return int64(o.level)
	default:
		return sum + fading - fading*(now%slice)/slice
	}
}

func (o *oracle) admit(now, cost int64) {
	switch o.total += cost; o.rule.Algorithm {
	case bucket.TokenBucket, bucket.LeakyBucket:
		o.level, o.last = o.drained(now)+float64(cost), now
	case bucket.Concurrency:
		o.level += float64(cost)
	default:
		for len(o.charges) > 0 && now-o.charges[0].at > 2*int64(o.rule.Window) {
			o.charges = o.charges[1:]
		}
		// Only a log tells apart the charges of one slice.
		slice := (int64(o.rule.Window) + 11) / 12
		if n := len(o.charges) - 1; n >= 0 && (o.charges[n].at == now ||
			o.rule.Algorithm == bucket.SlidingWindow && o.charges[n].at/slice == now/slice) {
			o.charges[n].cost += cost
		} else {
			o.charges = append(o.charges, dated{now, cost})
		}
	}
	o.peak = max(o.peak, o.usage(now, 0))
}

func (o *oracle) release(cost int64) { o.level -= float64(cost) }

// fits reports whether one node would admit the cost.
func (o *oracle) fits(now, cost int64) bool { return o.usage(now, o.tick())+cost <= o.rule.Capacity() }
