package decide

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

// A member that has charged a key goes on looking for its marks, while another may charge
// it under new terms. The counts do not tell, since they bring whichever rule their sender
// last merged. So the member that first meets the new terms says so in a register, which has
// the millisecond of the change and a stamp of the terms.
const (
	// changeOffset places that register past the one for bans, where Retired finds no counter beside it.
	changeOffset = 2 * registerOffset
	stampBits    = 16
	// changeKept outlasts the requests that were in flight at the change.
	changeKept = time.Hour
)

func stampOf(held *engine.Limit) int64 {
	const odd = 0x9e3779b97f4a7c15
	var sum uint64
	for _, n := range [...]int64{held.Capacity(), held.Shape.Window, held.Shape.Anchor} {
		sum = (sum ^ sum>>32 ^ uint64(n)) * odd
	}
	return int64(sum >> (64 - stampBits))
}

// lastChange returns the register of a subject's latest change of terms, and its value or 0.
func (d *Decider) lastChange(now int64, l *limit, s *Subject) (register engine.Key, change int64) {
	register = beside(l.key(s), changeOffset)
	return register, d.engine.Register(now, &register)
}

func changedTo(change int64, held *engine.Limit) bool {
	return held != nil && change%(1<<stampBits) == stampOf(held)
}

// noteTerms tells the other members if a charge is about to change its key's terms.
func (d *Decider) noteTerms(now int64, pt *part, c *engine.Charge) {
	register, change := d.lastChange(now, pt.limit, &pt.Subject)
	if change == 0 {
		if last := d.engine.LastLimit(&c.Key); last == nil || stampOf(last) == stampOf(c.Limit) {
			return
		}
	} else if changedTo(change, c.Limit) {
		return
	}
	at := max(d.engine.Time(now)/int64(time.Millisecond), change>>stampBits+1)
	held, _ := d.engine.RegisterLimit(pt.limit.name+"\x00terms", changeKept, pt.known) // its rule is valid
	d.engine.Raise(now, held, register, at<<stampBits|stampOf(c.Limit), changeKept)
}

// catchUp gives a counter that was charged earlier the terms that are now in force. It
// reports false if this member does not have them.
func (d *Decider) catchUp(now int64, w *watched) bool {
	_, change := d.lastChange(now, w.limit, &w.Subject)
	if change == 0 || changedTo(change, w.held) {
		return true
	}
	last := d.engine.LastLimit(&w.key)
	if !changedTo(change, last) {
		return false
	}
	w.held = last
	return true
}
