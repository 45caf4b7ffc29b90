package engine

import (
	"encoding/binary"
	"slices"
	"time"
)

// rank says how fit a member is to be a home.
type rank uint8

const (
	unfit    rank = iota // it is away, leaving, or of a release that has no homes
	starting             // it is a home only where no member is ready
	fit
)

// ranking is what decides the homes. Members that hear each other rank alike.
type ranking struct {
	version  int64
	changes  []rankChange
	tendedAt int64
}

// rankChange says that keys may have moved to or from a member.
type rankChange struct {
	id ID
	at int64
}

// score orders the members for a key, as in rendezvous hashing: when a member comes
// or goes, only its own keys move. Every release must score alike.
func score(id ID, key *Key) uint64 {
	x := id ^ binary.LittleEndian.Uint64(key[:8]) ^ binary.LittleEndian.Uint64(key[8:])*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// first returns the member that comes first for a key, of those that are not passed
// over. If this replica is passed over it comes last in its rank, so there is always one.
func (e *Engine) first(key *Key, passOver func(*peer) bool) *peer {
	best, bestScore := e.self, score(e.self.id, key)
	if passOver(best) {
		bestScore = 0
	}
	for _, p := range e.peers.list {
		if p.rank < best.rank || passOver(p) {
			continue
		}
		if s := score(p.id, key); p.rank > best.rank || s > bestScore {
			best, bestScore = p, s
		}
	}
	return best
}

func (e *Engine) homeOf(k *contest) *peer {
	if k.ranked != e.ranking.version {
		k.ranked, k.homePeer = e.ranking.version, e.first(&k.entry.Key, func(*peer) bool { return false })
	}
	return k.homePeer
}

// deputyOf returns the member that would be the home, were the home and all who are
// absent gone.
func (e *Engine) deputyOf(k *contest) *peer {
	home := e.homeOf(k)
	return e.first(&k.entry.Key, func(p *peer) bool { return p == home || p.absent })
}

// rerank brings a member's rank up to date.
func (e *Engine) rerank(now int64, p *peer) {
	r := fit
	switch {
	case p == e.self && !e.ready.Load():
		r = starting
	case p == e.self:
	case p.away || p.leaving || p.legacy():
		r = unfit
	case !p.vitals.Ready:
		r = starting
	}
	if r != p.rank {
		p.rank = r
		e.noteMove(now, p.id)
	}
}

func (e *Engine) noteMove(now int64, id ID) {
	r := &e.ranking
	r.version++
	r.changes = append(slices.DeleteFunc(r.changes, func(c rankChange) bool { return c.id == id }), rankChange{id, now})
	for _, k := range e.contests.timed {
		e.schedule(k, now)
	}
}

// noteStall finds that this replica has been stopped for so long that the others may
// have given its keys another home meanwhile.
func (e *Engine) noteStall(now int64) {
	if now-e.ranking.tendedAt > awayAfter {
		e.ranking.tendedAt = now
		e.noteMove(now, e.self.id)
	}
}

func (e *Engine) tendRanking(now int64) {
	e.noteStall(now)
	e.rerank(now, e.self)
	// By then the stream has brought what the earlier homes knew.
	settled := int64(max(2*time.Second, 10*e.cfg.SyncInterval))
	e.ranking.tendedAt = now
	e.ranking.changes = slices.DeleteFunc(e.ranking.changes, func(c rankChange) bool { return now-c.at > settled })
}

// movedAt returns when a key may last have had a home that comes before this replica,
// or 0 if that is long ago.
func (e *Engine) movedAt(now int64, k *contest) (at int64) {
	e.noteStall(now)
	own := score(e.self.id, &k.entry.Key)
	for _, c := range e.ranking.changes {
		if score(c.id, &k.entry.Key) >= own {
			at = max(at, c.at)
		}
	}
	return at
}
