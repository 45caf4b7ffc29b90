package decide

import (
	"iter"
	"sync/atomic"
)

const stripes = 8

// Counts is a limit's decisions by reason. It is striped, so that cores do not
// fight over one cache line.
type Counts [stripes]struct {
	byReason [Reasons]atomic.Uint64
	_        [128 - 8*Reasons]byte
}

// Load returns how many decisions there have been for a reason.
func (c *Counts) Load(r Reason) (n uint64) {
	for i := range c {
		n += c[i].byReason[r].Load()
	}
	return n
}

// Counts yields each limit's name and decisions. A request is counted as allowed
// only if all of its limits admitted it.
func (d *Decider) Counts() iter.Seq2[string, *Counts] {
	return func(yield func(string, *Counts) bool) {
		for i := range d.limits {
			if !yield(d.limits[i].name, d.limits[i].counts) {
				return
			}
		}
		for _, name := range d.callSites.names() {
			if !yield(name, d.callSites.find(name).counts) {
				return
			}
		}
	}
}
