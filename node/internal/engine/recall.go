package engine

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/crdt"
)

// recalls is what a home knows of the shares that are out. A recall asks a member for its
// counts of a key, and shows it the room that is left, which shrinks its share.
type recalls struct {
	credit int64 // packets that the key has earned and not used
	// believed is the most room that any member may take the key to have, or -1.
	believed int64
	// collecting is the recall by which a new home learns what the last one knew, or 0.
	collecting     int64
	collectedAt    int64
	announcedUntil int64 // see announceFlood
}

// recalled is where one member stands with the recalls of a key.
type recalled struct {
	asked, heard int64 // the numbers of the last that it was sent, and has answered
	askedAt      int64
	tries        int
	// It may have spent share unheard, which the stream will have told by shareUntil.
	share, shareUntil int64
}

func (r *recalled) awaited() bool { return r.heard < r.asked }

func (e *Engine) recall(now int64, c *caller, number int64) {
	if !c.awaited() {
		c.tries = 0
	}
	c.asked, c.askedAt, c.tries, c.owed = number, now, c.tries+1, true
}

// recallAll recalls a key from every peer, each of which may have spent a share.
func (e *Engine) recallAll(now int64, h *home, share int64) (number int64) {
	number = e.nextNumber()
	for _, p := range e.peers.list {
		if !p.away {
			c := h.caller(p)
			e.recall(now, c, number)
			c.share, c.shareUntil = max(share, c.unheardShare(now)), now+e.newsLife()
			p.expect(now)
		}
	}
	e.stats.recalls.Add(1)
	return number
}

// recallShares recalls a key whose room is getting near the shares that may be out.
// Left is its room after the tickets that wait, and free is before them.
func (e *Engine) recallShares(s *scratch, k *contest, left, free int64) {
	h, l, members := k.home, k.entry.Limit, e.members.Load()
	if h.believed < 0 {
		// The others may not know of what the first asker and this replica have spent.
		h.believed = crdt.Sum(max(0, free), 2*share(l, l.Capacity(), members))
	}
	h.believed = max(h.believed, left)
	each := share(l, h.believed, members)
	out := each * (members - 1)
	if out == 0 || left >= out+out/2 {
		return
	}
	// A recall must halve the shares, unless this is the last moment for one.
	if next := share(l, left, members); next >= each || next > each/2 && left > out+2*each {
		return
	}
	switch needed := out-max(0, left) > tolerance(l, members) && !e.self.narrow; {
	case e.afford(h, e.present(), needed):
		e.recallAll(s.now, h, each)
		h.believed = max(0, left)
	case needed:
		e.narrowShares(s)
	}
}

func (e *Engine) present() (peers int) {
	for _, p := range e.peers.list {
		if !p.away {
			peers++
		}
	}
	return peers
}

// announceFlood tells every member that a key is flooded, if some are too far to hear
// an answer in time. They would go on admitting until their own counts show it.
func (e *Engine) announceFlood(now int64, h *home) {
	far := func(p *peer) bool { return !p.away && !e.near(p) }
	if h.floodedAt == now && now >= h.announcedUntil && slices.ContainsFunc(e.peers.list, far) && e.afford(h, e.present(), true) {
		e.recallAll(now, h, 0)
		h.announcedUntil = now + e.newsLife()/2
	}
}

func (c *caller) unheardShare(now int64) int64 {
	if !c.awaited() || now >= c.shareUntil || c.peer.absent || c.peer.away {
		return 0
	}
	return c.share
}

func (h *home) unheardShares(now int64) (sum int64) {
	for _, c := range h.callers {
		sum += c.unheardShare(now)
	}
	return sum
}

// recallSlots asks the members that seem to hold slots of a full key, since word of a
// release may have been lost.
func (e *Engine) recallSlots(now int64, k *contest) {
	h, counts := k.home, k.entry.State.Counts()
	for _, p := range e.peers.list {
		if replica, named := e.names.name(p.id); !named || p.away || counts.Spent(replica, 0) <= 0 {
			continue
		}
		if c := h.caller(p); now-max(c.heardAt, c.askedAt) > p.overdueAfter() && h.credit >= 4 {
			e.recall(now, c, e.nextNumber())
			h.credit -= 2 // or one step could afford every holder
		}
	}
}

// collectFirst begins the recall that a new ticket has to wait for, if any.
func (e *Engine) collectFirst(s *scratch, k *contest, pl *place) {
	ask := func(p *peer) {
		if pl.recall == 0 {
			pl.recall = e.nextNumber()
		}
		e.recall(s.now, k.home.caller(p), pl.recall)
	}
	switch home, strict := e.homeOf(k), k.entry.Limit.Shape.Strict; {
	case home != e.self && strict:
		e.doubt(s, home)
	case home != e.self && !home.absent:
		// The asker cannot hear the home, or does not know it yet. This replica may.
		pl.deputyFor = home
		ask(home)
	case strict:
		// A member of the last release admits without asking the home.
		for _, p := range e.peers.list {
			if p.legacy() && !p.away {
				ask(p)
			}
		}
	}
}

// takeOver collects a key that has lately moved here, once it has a ticket.
func (e *Engine) takeOver(now int64, k *contest) {
	h := k.home
	if len(h.queue) > 0 && e.movedAt(now, k) > h.collectedAt && e.homeOf(k) == e.self {
		h.collecting, h.collectedAt = e.recallAll(now, h, 0), now
	}
}

// collected reports whether the recalls that a ticket has to wait for are answered.
func (h *home) collected(pl *place) bool {
	if h.collecting == 0 && pl.recall == 0 {
		return true
	}
	return !slices.ContainsFunc(h.callers, func(c *caller) bool {
		number := h.collecting
		if c.peer.legacy() || pl.deputyFor == c.peer {
			number = max(number, pl.recall)
		}
		return c.heard < number && c.asked >= number && !c.peer.away
	})
}

// repeatAt returns when an unanswered recall is sent again. The waits grow, up to
// some sixty round trips.
func (c *caller) repeatAt() int64 {
	return c.askedAt + c.peer.overdueAfter()<<min(max(0, c.tries-2), 6)
}

// repeatRecalls asks again those whom a ticket may be waiting for.
func (e *Engine) repeatRecalls(now int64, h *home) (next int64) {
	next = never
	if len(h.queue) == 0 {
		return next
	}
	for _, c := range h.callers {
		if !c.awaited() || c.peer.away {
			continue
		}
		if now >= c.repeatAt() {
			e.recall(now, c, c.asked)
			c.peer.expect(now)
		}
		next = min(next, c.repeatAt())
	}
	return next
}

// checkAt returns when to ask a caller what has become of its grants.
func (c *caller) checkAt() int64 {
	at := int64(never)
	for _, pl := range c.places {
		if pl.reserved > 0 && !c.peer.away && c.peer.measured > 0 {
			// An asker that still waits for another home is asked less and less often.
			since := max(pl.decidedAt, c.askedAt)
			at = min(at, since+max(2*c.peer.overdueAfter(), since-pl.decidedAt))
		}
	}
	return at
}
