package replica

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/node/api"
	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
)

// A round trip is believed after this many samples.
const enoughSamples = 5

// Warner logs the problems that nothing else does. The zero value is ready.
type Warner struct{ warned map[api.ProblemKind]bool }

// Look warns of the problems that have begun since the last look.
func (w *Warner) Look(r *Replica, f *Figures) {
	if r.leaving() {
		return // peers fall silent to a replica that is leaving
	}
	if w.warned == nil {
		w.warned = make(map[api.ProblemKind]bool)
	}
	for _, c := range checkups {
		if c.warn == warnNever || c.warn == warnOnce && w.warned[c.kind] {
			continue
		}
		found, detail := c.find(r, f)
		if found && !w.warned[c.kind] {
			advice := c.kind.Advice()
			r.cfg.Logger.Warn(strings.ToLower(advice[:1])+advice[1:], "problem", c.kind, "detail", detail)
		}
		w.warned[c.kind] = found
	}
}

// neededHold returns the hold that the round trips of three peers in four fit, so
// that one sick peer does not count. It is 0 until they have been measured.
func neededHold(peers []gossip.PeerStats) time.Duration {
	peers = slices.DeleteFunc(slices.Clone(peers), func(p gossip.PeerStats) bool { return p.Samples < enoughSamples })
	if len(peers) == 0 {
		return 0
	}
	slices.SortFunc(peers, func(a, b gossip.PeerStats) int { return cmp.Compare(a.RTT, b.RTT) })
	trip := peers[(len(peers)*3-1)/4].RTT
	return trip + trip/4
}

// ClockSkew returns how far this node's wall clock is from the cluster's time, or
// from any peer's wall clock.
func (f *Figures) ClockSkew() time.Duration {
	return max(f.Drift.Abs(), f.Worst(func(p gossip.PeerStats) time.Duration { return p.Skew.Abs() }))
}
