package node

import (
	"cmp"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

const (
	watchEvery = time.Second
	// A round trip is believed after this many samples.
	enoughSamples = 5
)

// watcher warns of what an operator should change.
type watcher struct {
	node *Node
	// The hold is warned of once. The others are, each time that they begin.
	slow, skewed, full, cutOff bool
	overflows                  uint64
}

func (w *watcher) look() {
	n := w.node
	st := n.engine.Stats(n.now())
	if hold := neededHold(st.Peers); !w.slow && n.cfg.MaxHold != NoHold && hold > n.cfg.MaxHold {
		w.slow = true
		n.log.Warn("round trips to peers do not fit the hold, so floods can overshoot the bound; set -max-hold "+
			roundUp(2*hold).String(), "max_hold", n.cfg.MaxHold, "needed", hold)
	}
	if skew := clockSkew(&st); begins(&w.skewed, skew > engine.MaxSkew) {
		n.log.Warn("wall clocks disagree; limits follow the cluster's time, which may misplace calendar boundaries; check NTP",
			"skew", skew.Round(time.Millisecond), "tolerated", engine.MaxSkew)
	}
	if begins(&w.full, st.Overflows > w.overflows || w.full && st.Keys > int64(n.cfg.MaxKeys/2)) {
		n.log.Warn("the key table is full, so new strangers share coarse local counters; raise -max-keys if this is not a flood",
			"keys", st.Keys, "max_keys", n.cfg.MaxKeys)
	}
	w.overflows = st.Overflows
	if live, _ := n.engine.Side(); begins(&w.cutOff, int(live) < n.Members()) && !n.closed.Load() {
		n.log.Warn("some members do not answer; going on without them", "reachable", live, "members", n.Members())
	}
}

// begins records a state, and reports whether it has just come true.
func begins(was *bool, is bool) bool {
	began := is && !*was
	*was = is
	return began
}

// neededHold returns the hold that the round trips of three peers in four fit, so
// that one sick peer does not count. It is 0 until they have been measured.
func neededHold(peers []engine.PeerStats) time.Duration {
	peers = slices.DeleteFunc(slices.Clone(peers), func(p engine.PeerStats) bool { return p.Samples < enoughSamples })
	if len(peers) == 0 {
		return 0
	}
	slices.SortFunc(peers, func(a, b engine.PeerStats) int { return cmp.Compare(a.RTT, b.RTT) })
	return engine.HoldFor(peers[(len(peers)*3-1)/4].RTT)
}

// roundUp returns the next time of 1, 2 or 5 times a power of ten.
func roundUp(d time.Duration) time.Duration {
	for power := time.Microsecond; ; power *= 10 {
		for _, digit := range [...]time.Duration{1, 2, 5} {
			if digit*power >= d {
				return digit * power
			}
		}
	}
}

// clockSkew returns how far this node's wall clock is from the cluster's time, or
// from any peer's wall clock.
func clockSkew(st *engine.Stats) time.Duration {
	skew := st.Drift.Abs()
	for _, p := range st.Peers {
		skew = max(skew, p.Skew.Abs())
	}
	return skew
}
