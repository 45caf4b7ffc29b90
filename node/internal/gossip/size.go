package gossip

import "time"

// forgetMissingAfter is how long the larger side of a cluster takes members that have
// vanished to be beyond a partition. They may as well have been killed for good.
const forgetMissingAfter = int64(10 * time.Minute)

// size learns how many members there should be.
type size struct {
	configured int64 // or 0
	expected   int64 // members there would be, were none cut off
	joinedAt   int64 // when the last member joined
	wholeAt    int64 // when none was last missing
}

// expect sets how many members there should be, up to the number that was configured.
func (z *size) expect(members int64) {
	if z.configured > 0 {
		members = min(members, z.configured)
	}
	z.expected = max(1, members)
}

// reachable counts this member, and the peers that are not cut off.
func reachable(peers []*peer) (members int64) {
	for _, p := range peers {
		if !p.cutOff {
			members++
		}
	}
	return members + 1
}

// learn counts the members that have answered since the last one joined. So one that was
// killed is not counted beside its replacement.
func (z *size) learn(now int64, peers []*peer) {
	answering := int64(1)
	for _, p := range peers {
		if p.answeredAt >= z.joinedAt {
			answering++
		}
	}
	z.expect(max(z.expected, answering))
	switch live := reachable(peers); {
	case live >= z.expected || 2*live <= z.expected || z.expected == z.configured:
		z.wholeAt = now
	case now-z.wholeAt > forgetMissingAfter:
		z.expect(live)
	}
}

// scaleDown notes that a member has left on purpose, which is no partition.
func (z *size) scaleDown(remaining int) {
	if z.expected > int64(remaining) {
		z.expect(z.expected - 1)
	}
}
