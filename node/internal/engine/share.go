package engine

import (
	"math"

	"github.com/gossiplimit/gossiplimit/bucket"
)

// unconfirmed is what this replica has spent on a key that some peer may not
// know of. It keeps two amounts, so that a key in constant use still sees its
// older spending confirmed. An amount saturates, and is then past any share.
type unconfirmed struct {
	older, newer           uint32
	olderEpoch, newerEpoch uint16
}

// age drops what the confirmed epoch covers, and returns the rest.
func (u *unconfirmed) age(confirmed uint32) int64 {
	if int16(u.newerEpoch-uint16(confirmed)) <= 0 {
		u.newer = 0
	}
	if int16(u.olderEpoch-uint16(confirmed)) <= 0 {
		u.older = 0
	}
	if u.newer == math.MaxUint32 || u.older == math.MaxUint32 {
		return math.MaxInt64 / 4
	}
	return int64(u.older) + int64(u.newer)
}

func (u *unconfirmed) add(epoch uint32, n int64) {
	if u.older == 0 && u.newerEpoch != uint16(epoch) {
		u.older, u.olderEpoch, u.newer = u.newer, u.newerEpoch, 0
	}
	u.newer, u.newerEpoch = uint32(min(int64(u.newer)+min(n, math.MaxUint32), math.MaxUint32)), uint16(epoch)
}

// keep drops all but the latest n units.
func (u *unconfirmed) keep(n int64) {
	n = max(0, n)
	u.newer = uint32(min(int64(u.newer), n))
	u.older = uint32(min(int64(u.older), n-int64(u.newer)))
}

// standing is where a request that fits what is known stands against the share.
type standing uint8

const (
	// withinShare may be admitted at once.
	withinShare standing = iota
	// lastOfShare may be admitted at once, and peers should be told.
	lastOfShare
	// contested may be admitted at once, but others may be doing the same, so it
	// is better to ask while rounds are cheap.
	contested
	// pastShare needs a round.
	pastShare
)

// standing places a request that the known counts allow. Room is what they leave.
//
// Each of n members may spend 1/n of the remainder unconfirmed, so together they
// cannot spend more than all of it. A share of less than one is rounded up, which
// is where the n-1 in the bound comes from.
func (e *Engine) standing(now int64, en *entry, cost, room, members int64) standing {
	if en.limit.shape.Strict || !e.ready.Load() {
		return pastShare
	}
	spent := en.spent.age(e.confirmed.Load())
	remainder := room + min(spent, math.MaxInt64-room)
	share, wanted := remainder/members, spent+min(cost, math.MaxInt64-spent)
	if h := en.hot; h != nil {
		share = h.share(now, remainder, members, en.limit.Capacity())
		wanted += min(h.waiting, math.MaxInt64-wanted)
	}
	switch {
	case wanted > max(1, share):
		return pastShare
	case en.limit.is(bucket.LeakyBucket):
		return contested // two requests given one turn would leave together
	case wanted < share:
		return withinShare
	case share == 0 && (en.has(flagOver) || en.hot.contended(now)):
		return contested
	}
	return lastOfShare
}

// share is what may be spent unconfirmed on a key that has seen a round or a push.
func (h *hot) share(now, remainder, members, capacity int64) int64 {
	// Claims that may have been granted are no part of the remainder.
	remainder = max(0, remainder-h.lapsed)
	share := remainder / members
	// A round cannot see what is spent after it was answered, so spending beside
	// claims is safe only while they are too small to matter.
	if h.claimed+h.lapsed > min(share, remainder/20) {
		return 0
	}
	if now < h.knownUntil {
		// Every peer has just heard that this replica spends. A few spenders may
		// then go faster, on half of the overshoot that the bound allows.
		share = max(share, min(remainder/4, capacity/20)/h.spenders())
	}
	return share
}
