package engine

import (
	"math"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// minGap is the least time between two pushes, or two rounds in flight.
const minGap = int64(250 * time.Microsecond)

// rounds is the checks that wait, and the rounds that will decide them.
type rounds struct {
	plain, strict []*Hold // not yet in a round
	flying        []*round
	waiting       int
	askedAt       int64
	// stamp is a Lamport clock: a round is stamped later than every round that
	// its replica had heard of, so all members agree on who comes first.
	stamp  int64
	budget budget
	// outcomes are keys whose claims have ended, which peers have yet to hear.
	outcomes []pushed
}

// round asks every peer about the keys of some waiting checks.
type round struct {
	stamp    int64
	askedAt  int64
	deadline int64
	resendAt int64
	strict   bool
	holds    []*Hold
	keys     []*roundKey
	byEntry  map[*entry]*roundKey
	peers    []*peer // those that it waits for
	missing  int     // answers, counted for each key
}

type roundKey struct {
	entry     *entry
	pushed    // its key and limit, which can be read without the entry's lock
	amount    int64
	freeSpent int64  // the entry's, when the round began
	seen      int64  // the most that any peer knows to come first
	answered  []bool // by index in the round's peers
	// Set when the round ends: what comes first, and what may, for all that is known.
	promised, keptBack int64
}

// Flush decides the checks that are due, and sends the rounds and pushes that
// wait. It returns when it must be called again, at the latest, or
// math.MaxInt64.
func (e *Engine) Flush(now int64) (next int64) {
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.expire(now)
	rs := &e.rounds
	next = min(e.askFor(s, &rs.plain, false), e.askFor(s, &rs.strict, true))
	for _, r := range rs.flying {
		if now >= r.resendAt {
			e.resend(s, r)
		}
		next = min(next, r.deadline, r.resendAt)
	}
	e.sendReports(s, &wire.Message{Kind: wire.Tell}, rs.outcomes, e.peers.list)
	clear(rs.outcomes)
	rs.outcomes = rs.outcomes[:0]
	return min(next, e.flushPushes(s))
}

// Expire decides the checks whose deadline has come, and sends nothing. A waiter
// calls it when its own timer fires, so as not to depend on a busy driver.
func (e *Engine) Expire(now int64) {
	e.mu.Lock()
	e.expire(now)
	e.mu.Unlock()
	e.cfg.Wake()
}

func (e *Engine) expire(now int64) {
	rs := &e.rounds
	for i := 0; i < len(rs.flying); {
		if r := rs.flying[i]; now >= r.deadline || r.missing == 0 {
			e.endRound(now, r)
		} else {
			i++
		}
	}
	// These could not even be asked for in time.
	for _, queue := range [...]*[]*Hold{&rs.plain, &rs.strict} {
		var late []*Hold
		*queue = slices.DeleteFunc(*queue, func(h *Hold) bool {
			if !h.decided && now >= h.Deadline {
				late = append(late, h)
			}
			return h.decided || now >= h.Deadline
		})
		if len(late) > 0 {
			e.endRound(now, e.newRound(now, late, queue == &rs.strict))
		}
	}
}

// askFor starts a round for a queue if it may, or returns when to try again.
// While a round flies, later checks gather for a quarter of the hold.
func (e *Engine) askFor(s *scratch, queue *[]*Hold, strict bool) (next int64) {
	if len(*queue) == 0 {
		return math.MaxInt64
	}
	rs, at := &e.rounds, s.now
	if len(rs.flying) > 0 {
		at = rs.askedAt + max(minGap, min(int64(e.cfg.MaxHold), int64(e.cfg.StrictHold))/4)
	}
	if strict && e.roundsLeft(s.now) <= 0 {
		at = max(at, rs.askedAt+min(e.roundEvery(), int64(e.cfg.StrictHold)/4))
	}
	if s.now < at {
		return min(at, (*queue)[0].Deadline)
	}
	r := e.newRound(s.now, *queue, strict)
	*queue, rs.askedAt = nil, s.now
	if e.roundsLeft(s.now) > 0 {
		rs.budget.rounds.take(s.now, e.roundEvery())
	}
	e.stats.rounds.Add(1)
	e.ask(s, r, e.peers.list)
	if r.missing == 0 {
		e.endRound(s.now, r)
	}
	return math.MaxInt64
}

// newRound gathers the holds' demand by key, and claims it.
func (e *Engine) newRound(now int64, holds []*Hold, strict bool) *round {
	rs := &e.rounds
	rs.stamp = max(rs.stamp+1, e.Time(now))
	r := &round{
		stamp: rs.stamp, askedAt: now, deadline: math.MaxInt64, strict: strict,
		holds: holds, byEntry: make(map[*entry]*roundKey),
	}
	for _, p := range e.peers.list {
		if strict || !p.silent(now) {
			r.peers = append(r.peers, p)
		}
	}
	for _, h := range holds {
		r.deadline = min(r.deadline, h.Deadline)
		for i := range h.Charges {
			if c := &h.Charges[i]; c.waits() {
				r.add(c)
			}
		}
	}
	for _, k := range r.keys {
		sh, _ := e.table.lock(&k.key)
		hot := k.entry.hot
		hot.pins++
		hot.claims = append(hot.claims, wire.Claim{Stamp: r.stamp, Amount: k.amount})
		k.freeSpent = hot.freeSpent
		sh.mu.Unlock()
	}
	r.missing = len(r.keys) * len(r.peers)
	r.resendAt = now + (r.deadline-now)*11/20
	if strict {
		r.resendAt = now + int64(e.cfg.StrictHold)/8
	}
	rs.flying = append(rs.flying, r)
	return r
}

func (r *round) add(c *Charge) {
	k := r.byEntry[c.entry]
	if k == nil {
		k = &roundKey{entry: c.entry, pushed: pushed{key: c.Key, limit: c.Limit}, answered: make([]bool, len(r.peers))}
		r.byEntry[c.entry], r.keys = k, append(r.keys, k)
	}
	k.amount = crdt.Sum(k.amount, c.Cost)
}

func (e *Engine) ask(s *scratch, r *round, to []*peer) {
	keys := make([]pushed, len(r.keys))
	for i, k := range r.keys {
		keys[i] = k.pushed
	}
	e.sendReports(s, &wire.Message{Kind: wire.Ask, Stamp: r.stamp}, keys, to)
	for _, p := range to {
		p.expect(s.now)
	}
}

// resend asks again those who have not answered. Even where no answer can return
// in time, a rival learns of the claim before it decides.
func (e *Engine) resend(s *scratch, r *round) {
	var to []*peer
	for i, p := range r.peers {
		if (r.strict || e.near(p)) && slices.ContainsFunc(r.keys, func(k *roundKey) bool { return !k.answered[i] }) {
			to = append(to, p)
		}
	}
	e.ask(s, r, to)
	switch span := r.deadline - r.askedAt; {
	case r.strict:
		r.resendAt = s.now + int64(e.cfg.StrictHold)/8
	case s.now < r.askedAt+span*7/10:
		r.resendAt = r.askedAt + span*7/10
	default:
		r.resendAt = math.MaxInt64
	}
}

// answered notes a peer's answer on one key. The entry is nil if the table had
// no room, which cannot be so for a key that a round has pinned.
func (r *round) answered(p *peer, en *entry, seen int64) {
	k, i := r.byEntry[en], slices.Index(r.peers, p)
	if k == nil {
		return
	}
	if k.seen = max(k.seen, seen); i >= 0 && !k.answered[i] {
		k.answered[i] = true
		r.missing--
	}
}

func (k *roundKey) mostAnswered() bool {
	lead := 0
	for _, answered := range k.answered {
		if answered {
			lead++
		} else {
			lead--
		}
	}
	return lead >= 0
}

// excuse stops waiting for a peer that is no longer a member.
func (rs *rounds) excuse(p *peer) {
	for _, r := range rs.flying {
		for _, k := range r.keys {
			r.answered(p, k.entry, 0)
		}
	}
}
