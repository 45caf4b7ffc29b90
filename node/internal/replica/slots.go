package replica

import (
	"sync"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/node/internal/mistakes"
)

// A slot lasts only while its holder renews it. So the slots of a receipt stay with the
// replica that gave it, and end with that replica.

// maxTickets caps the receipts that hold slots. The oldest then loses them early.
const maxTickets = 1 << 18

// tickets has the slots of the receipts that wait for their finish.
type tickets struct {
	mu   sync.Mutex
	open map[uint64]ticket
	// Numbers run from 1 to last. Those up to passed have been finished or have expired.
	last, passed uint64
}

type ticket struct {
	slots   []check.Receipt
	expires int64
}

// holdSlots keeps some slots for ReceiptTTL, and returns their ticket's number.
func (r *Replica) holdSlots(now int64, slots []check.Receipt) (number uint64) {
	ts := &r.tickets
	ts.mu.Lock()
	ts.last++
	number = ts.last
	ts.open[number] = ticket{slots: slots, expires: now + int64(r.cfg.ReceiptTTL)}
	ts.mu.Unlock()
	r.expireSlots(now)
	return number
}

// freeSlots frees the slots of a ticket, if it still has them.
func (r *Replica) freeSlots(now int64, number uint64) {
	ts := &r.tickets
	ts.mu.Lock()
	t, open := ts.open[number]
	delete(ts.open, number)
	ts.mu.Unlock()
	if open {
		r.Free(now, t.slots)
	}
}

func (r *Replica) expireSlots(now int64) {
	for _, t := range r.tickets.drop(now) {
		r.Mistakes.Report(mistakes.Unfinished, t.slots[0].Limit.Name(),
			"a receipt was not finished in time, and its slots have been freed; finish every request, or raise -receipt-ttl")
		r.Free(now, t.slots)
	}
}

// drop removes the oldest tickets, while they have expired or are too many.
func (ts *tickets) drop(now int64) (dropped []ticket) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for ; ts.passed < ts.last; ts.passed++ {
		oldest, open := ts.open[ts.passed+1]
		if !open {
			continue
		}
		if now < oldest.expires && len(ts.open) <= maxTickets {
			break
		}
		delete(ts.open, ts.passed+1)
		dropped = append(dropped, oldest)
	}
	return dropped
}
