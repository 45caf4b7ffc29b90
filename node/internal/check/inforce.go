package check

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// A member that has charged a key goes on looking for its marks, while another may charge
// it under new terms. The counts do not tell, since they bring whichever rule their sender
// last merged. So the member that first meets the new terms says so in a register.

// change is that register's value: the millisecond of the change, and a stamp of the terms.
// It is 0 if there has been none.
type change int64

const (
	stampBits = 16
	// changeKept outlasts the requests that were in flight at the change.
	changeKept = time.Hour
)

func stampOf(held *store.Limit) int64 {
	var sum uint64
	for _, n := range [...]int64{held.Capacity(), held.Shape.Window, held.Shape.Anchor} {
		sum = (sum ^ sum>>32 ^ uint64(n)) * odd
	}
	return int64(sum >> (64 - stampBits))
}

// isTo reports whether the change was to some terms, which may be nil.
func (ch change) isTo(held *store.Limit) bool {
	return held != nil && int64(ch)%(1<<stampBits) == stampOf(held)
}

func (c *Counter) lastChange(now int64) change {
	register := beside(c.BaseKey(), changeOffset)
	return change(c.Limit.rules.cfg.Engine.Register(now, &register))
}

// noteTerms tells the other members if a charge under held is about to change the
// counter's terms.
func (c *Counter) noteTerms(now int64, held *store.Limit) {
	e := c.Limit.rules.cfg.Engine
	last := c.lastChange(now)
	if last == 0 {
		key := c.Key()
		if before := e.LastLimit(&key); before == nil || stampOf(before) == stampOf(held) {
			return
		}
	} else if last.isTo(held) {
		return
	}
	at := max(e.Time(now)/int64(time.Millisecond), int64(last)>>stampBits+1)
	registers, _ := e.RegisterLimit(c.Limit.name+"\x00terms", changeKept, c.Known) // its rule is valid
	e.Raise(now, registers, beside(c.BaseKey(), changeOffset), at<<stampBits|stampOf(held), changeKept)
}

// InForce returns the terms of a counter that was charged under held some time ago. It
// returns nil if they have changed since, and this member does not have the new ones.
func (c *Counter) InForce(now int64, held *store.Limit) *store.Limit {
	last := c.lastChange(now)
	if last == 0 || last.isTo(held) {
		return held
	}
	key := c.Key()
	if merged := c.Limit.rules.cfg.Engine.LastLimit(&key); last.isTo(merged) {
		return merged
	}
	return nil
}
