package check

import (
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/node/api"
)

// Reasons is how many reasons are counted.
const Reasons = api.Shadowed + 1

// Counts is a limit's decisions by reason. It is striped by subject, so that checks of
// different clients seldom fight over a cache line.
type Counts [16]struct {
	byReason [Reasons]atomic.Uint64
	_        [128 - 8*Reasons]byte
}

// add counts a decision, and returns how many like it the stripe has had.
func (c *Counts) add(s *Subject, r api.Reason) uint64 {
	return c[int(s.Digest[0])%len(c)].byReason[r].Add(1)
}

// Load returns how many decisions there have been for a reason.
func (c *Counts) Load(r api.Reason) (n uint64) {
	for i := range c {
		n += c[i].byReason[r].Load()
	}
	return n
}
