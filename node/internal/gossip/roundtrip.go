package gossip

import (
	"slices"
	"time"
)

const (
	rttSamples = 7
	// LeastRoundTrip is the least that a Member has. On a very short link, the work at both
	// ends takes longer than the way.
	LeastRoundTrip = 400 * time.Microsecond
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
	r.samples[r.measured%rttSamples] = max(0, now-sent)
	r.measuredAt = now
	r.measured++
	sorted := r.samples
	n := min(r.measured, rttSamples)
	slices.Sort(sorted[:n])
	r.rtt = sorted[(n-1)/2]
	r.slowest = sorted[n-1]
}

// overdueAfter is how long it takes to know that an answer is late.
func (r *roundTrips) overdueAfter() int64 {
	slow := min(r.slowest, 2*r.rtt) // one stall is no measure
	return max(int64(LeastRoundTrip), slow+slow/4)
}
