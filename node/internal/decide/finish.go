package decide

import (
	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/internal/engine"
)

// Receipt is a charge of an admitted request that can still be settled.
type Receipt struct {
	engine.Receipt
	limit   *limit
	watched *watched // if the limit is followed, and this is its own counter
}

// Limit names the limit that was charged.
func (r *Receipt) Limit() string { return r.limit.name }

// Concurrent reports whether the charge is for a slot.
func (r *Receipt) Concurrent() bool { return r.limit.concurrent }

// WatchesStatus reports whether a response's status may undo the charge.
func (r *Receipt) WatchesStatus() bool { return r.limit.WatchesStatus() }

// Receipts appends the receipts of an admitted request.
func (ck *Check) Receipts(dst []Receipt) []Receipt {
	for i := range ck.parts {
		pt := &ck.parts[i]
		slots := pt.limit.concurrent
		for j := pt.first; j < pt.end && !pt.repeated; j++ {
			// A tally of who has lately taken slots outlasts the slot.
			if c := &ck.charges[j]; c.Counted && (!slots || j < pt.tallies || c.Limit.Rule().Algorithm == bucket.Concurrency) {
				dst = append(dst, Receipt{Receipt: c.Receipt(), limit: pt.limit})
				if pt.limit.followed && j == pt.first {
					dst[len(dst)-1].watched = new(watchedBy(pt, c, ck.clientName()))
				}
			}
		}
	}
	return dst
}

// Settle replaces what a receipt was charged.
func (d *Decider) Settle(now int64, r *Receipt, cost int64) {
	d.engine.Settle(now, &r.Receipt, cost)
	if r.watched != nil && r.watched.held != nil && d.catchUp(now, r.watched) {
		d.observe(now, r.watched, false)
	}
}

// SettleStatus does to a charge what the response's status asks. It reports false if the
// charge stands, as it does for a status of 0, which is none.
func (d *Decider) SettleStatus(now int64, r *Receipt, status int) (undone bool) {
	if status == 0 {
		return false
	}
	effect := r.limit.OnStatus(status)
	if effect == compiled.StatusCounts {
		return false
	}
	d.engine.Settle(now, &r.Receipt, 0)
	// Even if nothing seems used: a peer may have a failure that it has yet to sync.
	if effect == compiled.StatusResets && !r.Overflow {
		d.engine.Reset(now, r.Key)
	}
	if effect == compiled.StatusResets && r.watched != nil && r.limit.bans != nil {
		d.liftBan(now, r.limit, &r.watched.target)
	}
	return true
}
