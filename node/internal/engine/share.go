package engine

import (
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
)

const (
	// A limit below smallLimit has no shares, and so is exact.
	smallLimit = 20
	// From usualLimit on, a share is at least 2 where the limit can afford that. With
	// 1, every second request of a page load that reaches a node would wait.
	usualLimit = 100
)

// tolerance is the overshoot that the guarantee allows. That much is also carried as
// debt. More comes of a partition or a lowered limit, which is not the client's doing.
func tolerance(l *Limit, members int64) int64 {
	if members == 1 {
		return 0
	}
	return max(l.Capacity()/10, members-1)
}

// share returns how much a member may spend that the key's home does not know of,
// while it takes the key to have so much room.
//
// The shares together are at most the tolerance, so the guarantee needs no word from
// the home to members that do not ask. The one exception is a share of 2, which the
// home has to recall in time, or else to narrow.
func share(l *Limit, room, members int64) int64 {
	capacity := l.Capacity()
	if l.Shape.Strict || l.Queues() || capacity < smallLimit || members == 1 {
		return 0
	}
	most := capacity / (10 * (members - 1))
	switch {
	case l.Holds():
	case capacity >= max(usualLimit, 5*members):
		most = max(most, 2)
	case capacity >= members:
		most = max(most, 1)
	}
	if room >= capacity-capacity/2 {
		return most
	}
	return min(most, max(0, room)/(members+members/2))
}

// ownShare is this replica's share, which is no exception while a home has narrowed them.
func (e *Engine) ownShare(l *Limit, room, members int64) int64 {
	if e.narrow.Load() && members > 1 {
		return min(share(l, room, members), tolerance(l, members)/(members-1))
	}
	return share(l, room, members)
}

// need is what a charge needs of its key's home.
type need uint8

const (
	// needNothing: the verdict on what is known is final.
	needNothing need = iota
	// needTell: so it is, but over half of the share is spent. Telling the home renews
	// the share before it runs out.
	needTell
	// needAsk: the check must wait for the home's verdict.
	needAsk
)

// needOf places a charge that has its verdict on what is known.
func (e *Engine) needOf(now int64, c *Charge, members int64) need {
	switch {
	case c.Verdict.Never:
		return needNothing
	case c.Overflow && (!c.Limit.Shape.Strict || !c.Verdict.Allowed):
		return needNothing
	case !c.Verdict.Allowed && c.doubtful():
		return needAsk
	case !c.Verdict.Allowed:
		return needNothing
	case !e.ready.Load():
		return needAsk
	}
	spent := c.entry.Unconfirmed.Age(e.confirmed.Load())
	room, k := crdt.Sum(c.Verdict.Remaining+c.Cost, spent), c.contest
	if k != nil {
		room, spent = k.narrow(now, room, c.Withheld), crdt.Sum(spent, k.unasked)
	}
	switch wanted, allowed := crdt.Sum(spent, c.Cost), e.ownShare(c.Limit, room, members); {
	case wanted > allowed:
		return needAsk
	case c.entry.Refused && allowed <= 2:
		// So small a share is spent before the home hears of it. A client that floods would
		// gain all of them each time that its window opens.
		return needAsk
	case (spent > 0 || allowed == 2) && wanted > allowed/2 && (k == nil || now >= k.tellingUntil):
		// A share of 2 is told even if one check spends it, as its home may not afford a recall.
		return needTell
	}
	return needNothing
}

// doubtful reports whether a refusal may rest on charges that peers have given back
// since they last synced. The home hears of that at once.
func (c *Charge) doubtful() bool {
	givesBack := c.Limit.Holds() || c.entry.State.Counts().Refunded()
	return givesBack && c.ownSlots() <= c.ceiling()-c.Cost
}

// spendShare counts a charge against the share. The entry is already dirty, so
// the sync that ends the epoch read here is sure to send it.
func (e *Engine) spendShare(en *table.Entry, k *contest, cost int64) {
	en.Unconfirmed.Add(e.epoch.Load(), cost)
	if k != nil {
		k.spent, k.checks = crdt.Sum(k.spent, cost), k.checks+1
	}
}
