package engine

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// home puts the tickets for one key in order. It stores nothing that lasts: a grant
// only reserves room, until the asker's next statement brings its counts.
type home struct {
	callers  []*caller
	queue    []*place // undecided, in order of arrival
	reserved int64    // for the places that have been granted
	doubtful int64    // the part of it whose callers have been asked about it, and have not answered
	unheard  int64    // the shares that members may have spent who have yet to answer a recall
	withheld int64    // from the last check that it was told of

	floodedAt            int64 // when more was last wanted than there was
	grantedAt            int64 // when room was last granted
	freedAt              int64 // when the usage last fell
	freed                int64 // by how much it has lately fallen
	markedAt, markedRoom int64 // the room at a time up to a hold ago
	lastUsed             int64
	// told is the usage that another member has told of, and holds until toldUntil.
	told, toldUntil int64
	recalls
}

// caller is a member, as the home of one key knows it.
type caller struct {
	peer          *peer
	sent          int64 // when it sent its last statement, by its own clock
	heardAt       int64
	at, spent     int64 // as in its last statement that wanted a ruling, which repeats them
	kept          int64 // the number of its last ticket
	places        []*place
	from, counted int64 // as in its last statement
	owed          bool  // it is to be sent a ruling in this step
	recalled
}

// place is a ticket at the home.
type place struct {
	wire.Ticket
	caller    *caller
	arrivedAt int64
	due       int64 // when its patience ends
	recall    int64 // one of its own, which must be answered first
	deputyFor *peer // the home, if that is another member

	decided   bool
	decidedAt int64
	grant     wire.Grant
	reserved  int64
}

func (h *home) caller(p *peer) *caller {
	i := slices.IndexFunc(h.callers, func(c *caller) bool { return c.peer == p })
	if i >= 0 {
		return h.callers[i]
	}
	// A busy key's home outlives any number of members.
	h.callers = slices.DeleteFunc(h.callers, func(c *caller) bool { return c.peer.gone && len(c.places) == 0 })
	c := &caller{peer: p}
	h.callers = append(h.callers, c)
	return c
}

// takeStatement takes in what a member says, whose counts have been merged. Sent is
// 0 for this replica's own.
func (e *Engine) takeStatement(s *scratch, k *contest, from *peer, sent int64, st *wire.Statement) {
	if k.home == nil {
		k.home = &home{recalls: recalls{believed: -1}}
	}
	h := k.home
	c := h.caller(from)
	c.heard = max(c.heard, st.Recall)
	if from != e.self {
		e.stir(k)
		if sent < c.sent { // one packet may hold several, in their order
			return
		}
		h.credit--
	}
	c.sent, c.heardAt = sent, s.now
	c.from, c.counted = st.From, st.Counted
	e.earn(h, from, st.Checks)
	e.noteToldUsage(s.now, h, from, st.Used)
	if st.At != 0 {
		c.at, c.spent, c.owed = st.At, st.Spent, true
	}
	if st.Checks > 0 {
		h.withheld = min(st.Withheld, k.entry.Limit.Capacity())
	}
	if st.Flooded {
		h.floodedAt = s.now
	}
	h.drop(c, func(pl *place) bool {
		return !slices.ContainsFunc(st.Tickets, func(t wire.Ticket) bool { return t.Number == pl.Number })
	})
	for _, t := range st.Tickets[:min(len(st.Tickets), maxTickets)] {
		if i := slices.IndexFunc(c.places, func(pl *place) bool { return pl.Number == t.Number }); i >= 0 {
			pl := c.places[i]
			pl.Amount, pl.reserved = t.Amount, min(pl.reserved, t.Amount)
			continue
		}
		pl := &place{Ticket: t, caller: c, arrivedAt: s.now, due: s.now + min(t.Patience, e.newsLife())}
		c.places, h.queue, c.kept = append(c.places, pl), append(h.queue, pl), max(c.kept, t.Number)
		e.collectFirst(s, k, pl)
	}
}

// drop forgets some of a caller's places.
func (h *home) drop(c *caller, over func(*place) bool) {
	c.places = slices.DeleteFunc(c.places, func(pl *place) bool {
		gone := over(pl)
		if gone && !pl.decided {
			h.queue = slices.DeleteFunc(h.queue, func(other *place) bool { return other == pl })
		}
		return gone
	})
}

// overtaken returns how much of a caller's counts has come ahead of its next statement.
func (e *Engine) overtaken(k *contest, c *caller) int64 {
	replica, named := e.names.name(c.peer.id)
	if !named {
		return 0
	}
	return max(0, k.entry.State.Counts().Spent(replica, c.from)-c.counted)
}

// noteToldUsage keeps a peer's word on the usage, for as long as tickets may wait for it.
func (e *Engine) noteToldUsage(now int64, h *home, from *peer, used int64) {
	if now >= h.toldUntil {
		h.told = 0
	}
	if used > 0 {
		h.told, h.toldUntil = max(h.told, used), now+from.overdueAfter()
	}
}
