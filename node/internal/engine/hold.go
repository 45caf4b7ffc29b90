package engine

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/crdt"
)

// maxWaiting caps the checks that wait at one time.
const maxWaiting = 10_000

// Hold is a check that waits for peers. It holds no lock.
type Hold struct {
	// Charges has the verdicts, once Done is closed.
	Charges []Charge
	// Deadline is the time by which Flush or Expire will have decided it.
	Deadline int64

	done    chan struct{}
	decided bool
}

// Done is closed when the check has been decided or cancelled.
func (h *Hold) Done() <-chan struct{} { return h.done }

// waits reports whether a charge takes part in its check's round.
func (c *Charge) waits() bool { return c.Mode == Enforce && c.Cost > 0 && !c.Overflow }

// holdOrDecide makes a check wait if a round is needed and can be afforded.
// Otherwise it returns the verdict. The caller holds mu and the shards.
func (e *Engine) holdOrDecide(now int64, charges []Charge, known bool, worst standing) (hold *Hold, admit bool) {
	strict := slices.ContainsFunc(charges, func(c Charge) bool { return c.waits() && c.Limit.shape.Strict })
	full := e.rounds.waiting >= maxWaiting
	switch {
	case refuseStrict(charges, func(c *Charge) bool { return full || c.Overflow }):
		return nil, false
	case strict:
		return e.hold(now, charges, &e.rounds.strict, int64(e.cfg.StrictHold)), false
	case e.cfg.MaxHold == 0 || !slices.ContainsFunc(e.peers.list, func(p *peer) bool { return !p.silent(now) }):
		return nil, known
	case full:
	case e.roundsAreCheap(now):
		return e.hold(now, charges, &e.rounds.plain, int64(e.cfg.MaxHold)), false
	case worst == contested:
		return nil, known
	case e.refuseFloods(charges):
		e.stats.pastBudget.Add(1)
		return nil, false
	case e.roundsLeft(now) > 0:
		return e.hold(now, charges, &e.rounds.plain, int64(e.cfg.MaxHold)), false
	}
	e.stats.pastBudget.Add(1)
	return nil, known && !e.refuseFloods(charges)
}

// refuseStrict refuses as unconfirmed the strict charges that are chosen, and
// reports whether there were any.
func refuseStrict(charges []Charge, chosen func(*Charge) bool) (refused bool) {
	for i := range charges {
		if c := &charges[i]; c.Mode == Enforce && c.Cost > 0 && c.Limit.shape.Strict && chosen(c) {
			c.Verdict.Allowed, c.Verdict.Delay, c.Unconfirmed, refused = false, 0, true, true
		}
	}
	return refused
}

// refuseFloods holds keys that are already over their limit to their share, so
// that they cannot use up the rounds that other clients need. They still get their
// limit, a share at a time.
func (e *Engine) refuseFloods(charges []Charge) (refused bool) {
	for i := range charges {
		c := &charges[i]
		if c.standing != pastShare || !c.entry.has(flagOver) {
			continue
		}
		if !c.Verdict.Allowed {
			refused = true
		} else if c.entry.spent.age(e.confirmed.Load()) > 0 || c.Cost == 1 {
			e.refuseForNow(c)
			refused = true
		}
	}
	return refused
}

func (e *Engine) hold(now int64, charges []Charge, queue *[]*Hold, patience int64) *Hold {
	h := &Hold{Charges: slices.Clone(charges), Deadline: now + patience, done: make(chan struct{})}
	for i := range h.Charges {
		c := &h.Charges[i]
		hot := c.entry.heat()
		if hot.pins++; c.waits() {
			hot.waiting = crdt.Sum(hot.waiting, c.Cost)
		}
	}
	*queue = append(*queue, h)
	e.rounds.waiting++
	e.stats.holds.Add(1)
	return h
}

// finish ends a hold. The caller holds mu and the shards.
func (e *Engine) finish(h *Hold) {
	for i := range h.Charges {
		c := &h.Charges[i]
		hot := c.entry.hot
		if hot.pins--; c.waits() {
			hot.waiting = max(0, hot.waiting-c.Cost)
		}
		if hot.waiting == 0 {
			hot.turnedAway = 0
		}
	}
	h.decided = true
	e.rounds.waiting--
	close(h.done)
}

// Cancel withdraws a check, at no cost. It reports false if the check has
// already been decided, in which case its verdicts stand.
func (e *Engine) Cancel(h *Hold) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if h.decided {
		return false
	}
	locks := e.table.lockAll(h.Charges)
	e.finish(h)
	e.table.unlock(&locks)
	return true
}
