package sim

import (
	"math/rand/v2"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// The times that docs/guarantee.md states. They are written out, so that a change to the
// code's own constants fails a test.
const (
	// promptWithin is how soon answers must come for the tighter bound.
	promptWithin = 1800 * time.Microsecond
	// silentAfter is how soon they must come for any bound.
	silentAfter = 125 * time.Millisecond
	// aloneAfter is the longest that a check waits at default flags.
	aloneAfter = 250 * time.Millisecond
	// shortestLease is how soon the slots of a silent node may be given to others.
	shortestLease = 4 * time.Second
)

// exactBelow is the least limit that may be exceeded.
const exactBelow = 20

// bound is the guarantee: the most that one key may get of a limit, on so many nodes, while
// every answer comes within promptWithin or else within silentAfter.
func bound(limit policy.Limit, capacity int64, nodes int, prompt bool) int64 {
	switch {
	case limit.Strict, capacity < exactBelow:
		return capacity
	case prompt:
		return capacity + min(capacity, max(capacity/10, 2*int64(nodes-1)))
	}
	return 2 * capacity
}

// weather is all that delays answers in a cluster that has no fault. None that is drawn
// delays one past silentAfter.
type weather struct {
	Network
	// freeze is for how long one node after another stands still, as under a CPU limit.
	freeze time.Duration
}

func (w weather) roundTrip() time.Duration { return 2 * (max(w.Delay, w.ZoneDelay) + w.Jitter) }

// prompt reports whether every answer comes within promptWithin.
func (w weather) prompt() bool { return w.roundTrip() < promptWithin && w.Loss == 0 && w.freeze == 0 }

// hidesReleases reports whether word of a freed slot can take more than the eight round
// trips for which a check waits: its node may freeze, or every repeat may be lost.
func (w weather) hidesReleases() bool { return w.freeze > 0 || w.Loss >= 0.1 }

// drawLinks draws links whose slowest round trip is from least to most.
func drawLinks(r *rand.Rand, least, most time.Duration) Network {
	slowest := time.Duration(logUniform(r, float64(least), float64(most))) / 2
	jitter := time.Duration(float64(slowest) * oneOf(r, 0, 0.1, 0.5, 0.9))
	net := Network{Delay: slowest - jitter, Jitter: jitter, Duplication: oneOf(r, 0, 0, 0.2)}
	if r.IntN(2) == 0 {
		net.Zones, net.ZoneDelay, net.Delay = 3, net.Delay, net.Delay/4
	}
	return net
}

// drawWeather leaves a lossy link the time to repeat a question often enough.
func drawWeather(r *rand.Rand) weather {
	var w weather
	switch r.IntN(8) {
	case 0, 1:
		w.Network = drawLinks(r, ms/10, promptWithin)
	case 2:
		w.Network = drawLinks(r, ms, promptWithin)
	case 3, 4:
		w.Network = drawLinks(r, promptWithin, silentAfter)
	case 5:
		w.Network = drawLinks(r, ms/10, 2*ms)
		w.Loss = oneOf(r, 0.01, 0.03, 0.1)
	case 6:
		w.Network = drawLinks(r, ms/10, 10*ms)
		w.freeze = oneOf(r, 5*ms, 20*ms, 60*ms, 100*ms)
	default:
		w.Network = drawLinks(r, ms/10, 4*ms)
		w.Loss, w.freeze = 0.03, oneOf(r, 5*ms, 20*ms, 60*ms)
	}
	return w
}

// freezeInTurn freezes one node after another for ever, with a gap between any two. It
// leaves alone a node that something else has paused or stopped.
func freezeInTurn(c *Cluster, freeze, gap time.Duration, next func() (number int)) {
	var turn func()
	turn = func() {
		if number := next(); c.Running(number) {
			c.Pause(number)
			c.After(freeze, func() { c.Resume(number) })
		}
		c.After(freeze+gap, turn)
	}
	c.After(0, turn)
}
