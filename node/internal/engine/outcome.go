package engine

import (
	"math"
	"slices"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// endRound decides a round's checks, in the order of their arrival.
//
// Rounds are served in the order of their stamps, so this one gets what the
// counts and the earlier claims leave. When every peer has answered, each of any
// two rivals knows the other's claim or its outcome, and the result is exact.
func (e *Engine) endRound(now int64, r *round) {
	rs := &e.rounds
	rs.flying = slices.DeleteFunc(rs.flying, func(other *round) bool { return other == r })
	for _, k := range r.keys {
		sh, _ := e.table.lock(&k.key)
		k.promised, k.keptBack = e.comesFirst(now, sh, r, k)
		sh.mu.Unlock()
	}
	for _, h := range r.holds {
		if h.decided {
			continue
		}
		if r.missing > 0 {
			e.stats.deadlines.Add(1)
		}
		e.decideHold(now, r, h)
	}
	for _, k := range r.keys {
		sh, _ := e.table.lock(&k.key)
		hot := k.entry.hot
		hot.claims = slices.DeleteFunc(hot.claims, func(c wire.Claim) bool { return c.Stamp == r.stamp })
		hot.pins--
		// Among rivals, a round that most have not answered earns no new share.
		if hot.spenders() == 1 || k.mostAnswered() {
			hot.knownUntil = now + e.reportLife()/2
			k.entry.spent.keep(hot.freeSpent - k.freeSpent)
		}
		sh.mu.Unlock()
		rs.outcomes = append(rs.outcomes, k.pushed)
	}
}

// comesFirst returns what must be left for others, beyond the key's counts, and
// how much more to leave for those who have not been heard.
func (e *Engine) comesFirst(now int64, sh *shard, r *round, k *roundKey) (first, keptBack int64) {
	en := k.entry
	reading := e.read(sh, en, now)
	first = crdt.Sum(en.hidden(now, &reading), en.hot.ahead(r.askedAt, r.stamp, e.cfg.ID, e.cfg.ID))
	if !en.limit.is(bucket.Concurrency) { // where what a third party knows is stale
		first = max(first, k.seen-reading.Used)
	}
	room := en.limit.Room(&reading, bucket.Demand{})
	if r.strict || first >= room {
		return first, 0
	}
	return first, max(e.caution(r, k, room, room-first), e.overdue(r, en))
}

// overdue returns the earlier claims of peers that should have decided them by now,
// and have said no more. Such a peer is short of CPU, and will grant them yet. Slots
// and tokens are left out, since they may also be free again by now.
func (e *Engine) overdue(r *round, en *entry) int64 {
	if l := en.limit; l.is(bucket.Concurrency) || l.is(bucket.TokenBucket) || l.is(bucket.LeakyBucket) {
		return 0
	}
	since := func(at int64) int64 { return en.hot.ahead(at, r.stamp, e.cfg.ID, e.cfg.ID) }
	return since(r.askedAt-int64(en.limit.Rule().Window)/100) - since(r.askedAt)
}

// A burst past the limit on one replica looks the same from there as a flood on all
// of those that it cannot hear in time. While it knows of no rival it takes at
// least this part of what is left, which is the lone burst's gain and, times the
// number of groups that cannot hear each other, the flood's.
const (
	// Three zones then admit at most one and a half times the limit.
	lonePartIfSomeNear = 0.45
	// A slow network costs overshoot, not clients. At 0, twenty replicas hold a
	// flood to its limit, and a lone burst to a twentieth of it.
	lonePartIfNoneNear = 1.0
)

// caution returns how much of what is left to keep back for peers that have not
// been heard.
//
// A near peer's silence is a lost packet: had it a claim, its own asks and the
// other peers' answers would have told of it. But a far peer, or any peer when
// most are silent, may be admitting as much as this replica is. A client within
// its limit must not pay for that, so only as much is kept back as the client is
// known to have asked for beyond its limit.
func (e *Engine) caution(r *round, k *roundKey, room, left int64) int64 {
	hot := k.entry.hot
	var heard, lost, unheard int64
	crossed := false
	for i, p := range r.peers {
		switch {
		case k.answered[i]:
			heard++
		case e.near(p):
			lost++
		default:
			unheard++
			crossed = crossed || hot.claimsSince(p.id, r.stamp)
		}
	}
	if crossed {
		// A far claim as new as this one is here already, so rivals do hear each other
		// in time, and leave all to the first. If that held back too, few would be served.
		unheard = 0
	}
	lonePart := lonePartIfSomeNear
	if heard+lost == 0 {
		lonePart = lonePartIfNoneNear
	}
	if lost > heard {
		unheard, lost = unheard+lost, 0
	}
	excess := crdt.Sum(crdt.Sum(hot.claimed, hot.waiting), hot.turnedAway) - room
	if unheard == 0 || excess <= 0 {
		return 0
	}
	// Take the unheard to be like those that were heard: as many of them spend,
	// each has used its share, and each wants as much.
	known := float64(heard + lost + 1)
	spenders := min(1, float64(hot.spenders())/known) * float64(unheard)
	unseen := spenders * float64(k.entry.spent.age(e.confirmed.Load()))
	ours := math.Ceil(max(0, float64(left)-unseen) * known / (known + float64(unheard)))
	if hot.spenders() == 1 {
		ours = max(ours, math.Floor(lonePart*float64(left)))
	}
	if ours >= float64(left) {
		return 0
	}
	return min(left-int64(ours), excess)
}

func (e *Engine) decideHold(now int64, r *round, h *Hold) {
	locks := e.table.lockAll(h.Charges)
	defer e.table.unlock(&locks)
	for i := range h.Charges {
		c := &h.Charges[i]
		var promised, keptBack int64
		if c.entry.limit = c.Limit; c.waits() {
			k := r.byEntry[c.entry]
			promised, keptBack = k.promised, k.keptBack
		}
		c.reading = e.read(e.table.shard(c.hash), c.entry, now)
		c.Verdict = c.Limit.Decide(&c.entry.state, &c.reading, c.demand(promised))
		if c.Verdict.Allowed && c.Verdict.Remaining < keptBack {
			e.refuseForNow(c) // it may well turn out that nobody wanted the rest
		}
	}
	if Admitted(h.Charges) {
		refuseStrict(h.Charges, func(c *Charge) bool { return slices.Contains(r.byEntry[c.entry].answered, false) })
	}
	if Admitted(h.Charges) {
		for i := range h.Charges {
			e.commit(&h.Charges[i])
		}
		e.finish(h)
		return
	}
	e.conclude(h.Charges, false)
	e.finish(h)
}
