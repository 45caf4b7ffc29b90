package admit

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// Hold is a check that waits for the homes of its keys. It holds no lock.
type Hold struct {
	// Charges has the verdicts, once Done is closed.
	Charges []store.Charge
	// Deadline is the time by which Flush will have decided it.
	Deadline int64

	parts    []part // one for each charge
	began    int64
	reviewAt int64 // when it may next be decided, unless a ruling comes sooner
	decided  bool
	done     chan struct{}
}

// Done is closed when the check has been decided or cancelled.
func (h *Hold) Done() <-chan struct{} { return h.done }

// part is what a waiting check has asked of one key, and been told.
type part struct {
	hold          *Hold
	contest       *contest // nil unless it is asking
	cost, ceiling int64
	refundable    bool
	asked         int64 // a statement with this number or a higher one has it

	answer answer
	// lostOnce says that some home has found its room taken. A ruling that comes late, or a
	// home that knows less, does not undo that.
	lostOnce bool
	// postponedAt is when the home first had no room for it.
	postponedAt int64
	// These come with a grant or a refusal. See [wire.Ruling].
	ahead int64
	turn  time.Duration
}

type answer uint8

const (
	unanswered answer = iota
	postponed         // there is no room, but some may come back
	yielded           // it has made way for other checks, and has yet to be answered again
	granted
	refused
)

// ask is Check for a request that has something to tell a home, or to ask it.
func (a *Admission) ask(now int64, charges []store.Charge) *Hold {
	a.begin(now)
	defer a.end()
	if a.decide(charges, nil) {
		return nil
	}
	h := &Hold{
		Charges: slices.Clone(charges),
		parts:   make([]part, len(charges)),
		began:   a.now,
		done:    make(chan struct{}),
	}
	for i := range charges {
		h.parts[i] = part{hold: h, cost: charges[i].Cost, ceiling: charges[i].Ceiling(), refundable: charges[i].Refundable}
		h.Deadline = max(h.Deadline, a.now+a.patience(charges[i].Limit))
	}
	a.waits.Waiting++
	a.review(h)
	a.attendAll()
	if h.decided { // this member is the home
		copy(charges, h.Charges)
		return nil
	}
	a.waits.Holds++
	return h
}

// review decides a check if it can be, and otherwise notes when to try again.
func (a *Admission) review(h *Hold) {
	if a.decide(h.Charges, h) {
		a.finish(h)
		return
	}
	h.reviewAt = never
	for i := range h.Charges {
		for _, wait := range [...]int64{int64(Prompt), a.patience(h.Charges[i].Limit)} {
			if at := h.began + wait; at > a.now {
				h.reviewAt = min(h.reviewAt, at)
			}
		}
	}
	for i := range h.parts {
		if k := h.parts[i].contest; k != nil {
			k.reviewAt = min(k.reviewAt, h.reviewAt)
		}
	}
}

// entangled reports whether a part's check also has business with another key, and so may
// have to yield, or to ask again.
func (p *part) entangled() bool {
	for i := range p.hold.parts {
		if other := &p.hold.parts[i]; other != p && (other.contest != nil || other.answer == yielded) {
			return true
		}
	}
	return false
}

// finish ends a hold, and has its homes told.
func (a *Admission) finish(h *Hold) {
	for i := range h.parts {
		a.leave(&h.parts[i])
	}
	if a.now-h.began > int64(slow) {
		a.waits.Slow++
	}
	a.waits.Waiting--
	h.decided = true
	close(h.done)
}

// Cancel withdraws a check, at no cost. It reports false if the check has
// already been decided, in which case its verdicts stand.
func (a *Admission) Cancel(now int64, h *Hold) bool {
	a.begin(now)
	defer a.end()
	if h.decided {
		return false
	}
	a.finish(h)
	return true
}
