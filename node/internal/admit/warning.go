package admit

import (
	"time"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A member's warnings take at most one packet for each warningGap, after a first second's worth.
const (
	warningGap   = int64(time.Millisecond)
	warningBurst = int64(time.Second)
)

// warning is what a home knows of the shares that are out.
type warning struct {
	shares   int64 // what the others may spend, going by the usage at markedAt
	markedAt int64
	warnedAt int64 // or 0 if there has been no warning since then
}

// warn keeps a fast burst near its limit. When the room falls to what the shares could
// spend, the home tells everyone once, and keeps that much back for a round trip. The bound
// does not rest on it, so a warning may be dropped or lost.
//
// Left is the key's room before the checks that wait, and room is after them. It returns the
// share that members may now have, and how much to keep back.
func (a *Admission) warn(k *contest, left, room int64) (allowed, keptBack int64) {
	w, l := &k.home.warning, k.entry.Limit()
	n := int64(len(a.homes.members))
	if w.markedAt == 0 || a.now > w.markedAt+a.newsLife {
		*w = warning{markedAt: a.now, shares: min((n-1)*share(l, l.Capacity(), left, n), l.Capacity()/8*3)}
	}
	allowed = share(l, l.Capacity(), room, n)
	if w.shares <= l.Capacity()/100 || w.warnedAt == 0 && room >= w.shares+w.shares/3 {
		return allowed, 0
	}
	allowed = min(allowed, leastShare(l, n))
	if w.warnedAt == 0 && a.mayWarn() {
		w.warnedAt = a.now
		for _, m := range a.homes.members {
			a.sendWarning(k, m.ID, &wire.Ruling{Share: allowed})
		}
	}
	// A check must have the time to be answered, wait that out, and be answered again.
	trip := a.homes.usual + a.homes.usual/8
	affordable := 3*trip <= a.patience(l)
	if w.warnedAt != 0 && a.now < w.warnedAt+trip && affordable {
		return min(allowed, max(0, room-w.shares)), w.shares
	}
	return allowed, 0
}

// mayWarn is the rate limit on warnings. It counts one that it allows.
func (a *Admission) mayWarn() bool {
	if a.warnAt > a.now+warningBurst {
		return false
	}
	a.warnAt = max(a.warnAt, a.now) + warningGap*int64(len(a.homes.members)-1)
	a.waits.Warnings++
	return true
}

func (a *Admission) sendWarning(k *contest, to ID, r *wire.Ruling) {
	if to == a.homes.self().ID {
		a.takeWarning(k, to, r)
		return
	}
	a.outbox.add(to, wire.Record{Key: *k.entry.Key(), Shape: &k.entry.Limit().Shape, Ruling: r})
}
