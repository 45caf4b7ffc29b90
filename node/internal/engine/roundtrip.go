package engine

import (
	"slices"
	"time"
)

const (
	rttSamples = 7
	// On a very short link, the work at both ends takes longer than the way.
	leastOverdue = int64(400 * time.Microsecond)
)

// roundTrips is the last few that were measured to one peer.
type roundTrips struct {
	samples      [rttSamples]int64 // a ring
	measured     int
	measuredAt   int64
	rtt, slowest int64 // their median and their highest
}

// measure takes the round trip of a message that has been answered. Trips that
// overlap count once, or one stall would fill the ring.
func (r *roundTrips) measure(sent, now int64) {
	if sent < r.measuredAt {
		return
	}
	// Sent runs ahead of the clock where several messages share an instant.
	r.samples[r.measured%rttSamples], r.measuredAt = max(0, now-sent), now
	r.measured++
	sorted := r.samples
	n := min(r.measured, rttSamples)
	slices.Sort(sorted[:n])
	r.rtt, r.slowest = sorted[(n-1)/2], sorted[n-1]
}

// overdueAfter is how long it takes to know that an answer is late.
func (r *roundTrips) overdueAfter() int64 {
	slow := min(r.slowest, 2*r.rtt) // one stall is no measure
	return max(leastOverdue, slow+slow/4)
}

// HoldFor returns the hold that a round trip fits, with some time to spare.
func HoldFor(rtt time.Duration) time.Duration { return rtt + rtt/4 }

// near reports whether a peer's usual round trip fits the hold.
func (e *Engine) near(p *peer) bool { return int64(HoldFor(time.Duration(p.rtt))) <= e.hold }

// followRoundTrips sets a hold that is left to the engine. It allows three slow round
// trips to nine peers in ten: one for a ticket, one for a recall, and one to spare.
func (e *Engine) followRoundTrips() {
	var trips []int64
	for _, p := range e.peers.list {
		if !p.away {
			trips = append(trips, p.slowest)
		}
	}
	if e.cfg.HoldCap == 0 || len(trips) == 0 {
		return
	}
	slices.Sort(trips)
	wanted := 3 * trips[len(trips)*9/10]
	// It falls slowly, since a starved process is slow only now and then.
	e.hold = min(int64(e.cfg.HoldCap), max(int64(e.cfg.MaxHold), wanted, e.hold-e.hold/32))
}
