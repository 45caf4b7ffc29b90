package check

import (
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// The marks of notify_at go by settled cost: a counter's usage, less the estimates in flight.
// Those have a tally beside the counter, which a request is charged with its estimate and gets
// back at its finish. The tally is a sliding window, so an estimate that is never finished
// leaves it in time, and then counts as settled.

const (
	// longestFlight is how long an estimate waits for its finish. A short window waits for
	// only a part of itself, or the charge would be gone before it counted.
	longestFlight = 10 * time.Minute
	flightParts   = 12
	// flightAmount is more than is ever in flight.
	flightAmount = 1 << 60
)

// estimates has the limits of those tallies. Both are nil if the limit keeps none.
type estimates struct{ stranger, known *store.Limit }

func newEstimates(l *Limit) (es estimates, err error) {
	var window time.Duration
	for i := range l.tiers {
		window = max(window, l.tiers[i].Rule.Window)
	}
	flight := longestFlight
	if window > 0 { // or else only requests give the terms
		flight = min(flight, window/flightParts).Truncate(time.Second)
	}
	if !l.marked || l.concurrent || flight == 0 {
		return es, nil
	}
	e := l.rules.cfg.Engine
	spec := store.LimitSpec{Name: l.name + "\x00estimates", Rule: bucket.Rule{Amount: flightAmount, Window: flight}}
	if es.stranger, err = e.Limit(spec); err != nil {
		return es, err
	}
	spec.Known = true
	es.known, err = e.Limit(spec)
	return es, err
}

// estimateTally returns the limit and the key of the counter's tally.
func (c *Counter) estimateTally() (*store.Limit, store.Key) {
	key := beside(c.BaseKey(), estimatesOffset)
	if c.Known {
		return c.Limit.estimates.known, key
	}
	return c.Limit.estimates.stranger, key
}

// tallyEstimate notes that a part's cost is in flight, if its finish may lower it. A cost
// of 1 counts a request, and is no estimate.
func (ck *Check) tallyEstimate(pt *Part) {
	if ck.final || pt.cost <= 1 && !pt.Limit.WatchesStatus() {
		return
	}
	if tally, key := pt.estimateTally(); tally != nil {
		*ck.addCharge() = store.Charge{Limit: tally, Key: key, Cost: pt.cost, Mode: store.Tally}
	}
}

// has reports whether a charge under some limit is on one of the tallies.
func (es *estimates) has(l *store.Limit) bool {
	return es.known != nil && l.Shape.Group == es.known.Shape.Group
}

// InFlight returns the counter's estimates that wait for their finish, on any member.
func (c *Counter) InFlight(now int64) (cost int64) {
	if tally, key := c.estimateTally(); tally != nil {
		cost, _ = c.Limit.rules.cfg.Engine.Usage(now, tally, key)
	}
	return cost
}

// LastReset returns the Time at which an operator last reset the counter, to the
// millisecond, or 0. It is kept only under a limit with marks.
func (c *Counter) LastReset(now int64) int64 {
	register := beside(c.BaseKey(), resetOffset)
	return c.Limit.rules.cfg.Engine.Register(now, &register) * int64(time.Millisecond)
}

// rearm notes a reset, after which the counter's marks fire again.
func (c *Counter) rearm(now int64) {
	if !c.Limit.marked {
		return
	}
	e := c.Limit.rules.cfg.Engine
	at := max(e.Time(now), c.LastReset(now))/int64(time.Millisecond) + 1
	registers, _ := e.RegisterLimit(c.Limit.name+"\x00resets", bucket.MaxWindow, true) // its rule is valid
	e.Raise(now, registers, beside(c.BaseKey(), resetOffset), at, bucket.MaxWindow)
}
