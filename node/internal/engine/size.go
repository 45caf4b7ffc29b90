package engine

import "time"

// forgetMissingAfter is how long the larger side of a cluster takes members that have
// vanished to be beyond a partition. They may as well have been killed for good.
const forgetMissingAfter = int64(10 * time.Minute)

// size is what a replica needs to learn how many members there should be.
type size struct {
	joinedAt int64 // when the last member joined
	wholeAt  int64 // when none was last missing
}

// Side returns how many members this replica can reach, itself included, and how many
// there would be without a partition.
func (e *Engine) Side() (live, expected int64) {
	return max(1, e.members.Load()-e.cutOff.Load()), e.expected.Load()
}

// expect sets how many members there should be, up to the number that was configured.
func (e *Engine) expect(members int64) {
	if e.cfg.ClusterSize > 0 {
		members = min(members, int64(e.cfg.ClusterSize))
	}
	e.expected.Store(max(1, members))
}

// learnSize counts the members that have answered since the last one joined. So one
// that was killed is not counted beside its replacement.
func (e *Engine) learnSize(now int64) {
	answering := int64(1)
	for _, p := range e.peers.list {
		if p.answeredAt >= e.size.joinedAt {
			answering++
		}
	}
	e.expect(max(e.expected.Load(), answering))
	switch live, expected := e.Side(); {
	case live >= expected || 2*live <= expected || expected == int64(e.cfg.ClusterSize):
		e.size.wholeAt = now
	case now-e.size.wholeAt > forgetMissingAfter:
		e.expect(live)
	}
}

// scaleDown notes that a member has left on purpose, which is no partition.
func (e *Engine) scaleDown() {
	if expected := e.expected.Load(); expected > e.members.Load() {
		e.expect(expected - 1)
	}
}
