package admit

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

const (
	// silence is how long a home may owe an answer before it is passed over. It outlasts the
	// 100 ms for which a CPU limit freezes a process: two homes of one key both grant all of it.
	silence = int64(125 * time.Millisecond)
	// passedOverFor is how long it is then left alone.
	passedOverFor = int64(time.Second)
	// moveLife is longer than any settleTime.
	moveLife = int64(10 * time.Minute)
)

// ID names a member.
type ID = store.ID

// homes says which member is the home of a key.
type homes struct {
	view    *gossip.View
	members []*member // those of the view, this one first
	slowest int64     // the longest round trip to any that answers
	usual   int64     // the longest of their usual trips
	// moves has the last time that each member's rank changed, so that keys moved to or from it.
	moves []move
	// changedAt is when some key last had a new home, or will have, as a passing over ends.
	changedAt int64
}

type member struct {
	gossip.Member
	owedSince   int64 // when it was sent the first statement since its last word, or 0
	passedUntil int64
}

type move struct {
	id ID
	at int64
	// planned says that the member became ready or left, and no fault was the cause.
	planned bool
}

func (hs *homes) self() *member { return hs.members[0] }

func (hs *homes) find(id ID) *member {
	i := slices.IndexFunc(hs.members, func(m *member) bool { return m.ID == id })
	if i < 0 {
		return nil
	}
	return hs.members[i]
}

// follow takes in the latest view, at a step that comes so long after the last.
func (hs *homes) follow(v *gossip.View, now, elapsed int64) {
	if elapsed > gossip.AwayAfter {
		hs.noteMove(move{id: v.Members[0].ID, at: now}) // it has been stopped, and others may have taken its keys
	}
	if v == hs.view {
		return
	}
	before := make(map[ID]*member, len(hs.members))
	for _, m := range hs.members {
		before[m.ID] = m
	}
	members := make([]*member, 0, len(v.Members))
	hs.slowest = int64(gossip.LeastRoundTrip)
	hs.usual = hs.slowest
	for _, seen := range v.Members {
		m := before[seen.ID]
		delete(before, seen.ID)
		if m == nil {
			m = new(member)
		}
		if m.Rank != seen.Rank {
			fit := m.Rank == gossip.Fit || seen.Rank == gossip.Fit
			hs.noteMove(move{id: seen.ID, at: now, planned: fit && !m.Away && !seen.Away})
		}
		if !seen.Away {
			hs.slowest = max(hs.slowest, seen.RoundTrip)
			hs.usual = max(hs.usual, seen.UsualTrip)
		}
		m.Member = seen
		members = append(members, m)
	}
	for id, gone := range before {
		if gone.Rank != gossip.Unfit {
			hs.noteMove(move{id: id, at: now, planned: gone.Rank == gossip.Fit})
		}
	}
	hs.view = v
	hs.members = members
}

func (hs *homes) noteMove(latest move) {
	outdated := func(m move) bool {
		return m.id == latest.id && m.planned == latest.planned || latest.at-m.at > moveLife
	}
	hs.moves = append(slices.DeleteFunc(hs.moves, outdated), latest)
	hs.changedAt = max(hs.changedAt, latest.at)
}

// movedAt returns when a locked entry may last have had a home that comes before this member,
// or 0 if that was before since. Unless the key is strict, only planned moves count.
func (hs *homes) movedAt(en *store.Entry, since int64) (at int64) {
	key, strict := en.Key(), en.Limit().Shape.Strict
	own := score(hs.self().ID, key)
	for _, m := range hs.moves {
		if m.at >= since && (m.planned || strict) && score(m.id, key) >= own {
			at = max(at, m.at)
		}
	}
	return at
}

// of returns the home of a locked entry. Members that hear each other agree on it, but for
// the homes that some have passed over, which a strict key never does.
func (hs *homes) of(en *store.Entry, now int64) *member {
	strict := en.Limit().Shape.Strict
	return hs.first(en.Key(), func(m *member) bool { return !strict && now < m.passedUntil })
}

// standsIn reports whether a key has its home only because one that comes before it is silent.
func (hs *homes) standsIn(home *member, key *store.Key, now int64) bool {
	return slices.ContainsFunc(hs.members, func(m *member) bool {
		silent := m.Away || now < m.passedUntil
		return silent && score(m.ID, key) > score(home.ID, key)
	})
}

// first returns the member that comes first for a key, by rank and then by score, or nil if
// all are left out.
func (hs *homes) first(key *store.Key, leftOut func(*member) bool) (best *member) {
	var bestScore uint64
	for _, m := range hs.members {
		if leftOut(m) || best != nil && m.Rank < best.Rank {
			continue
		}
		if s := score(m.ID, key); best == nil || m.Rank > best.Rank || s > bestScore {
			best = m
			bestScore = s
		}
	}
	return best
}

// score orders the members for a key, as in rendezvous hashing: when a member comes
// or goes, only its own keys move. Every release must score alike.
func score(id ID, key *store.Key) uint64 {
	x := id ^ binary.LittleEndian.Uint64(key[:8]) ^ binary.LittleEndian.Uint64(key[8:])*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// tripTo is how long to give a home before a statement is repeated. This member itself has
// no way to go, and waits for word from the others.
func (hs *homes) tripTo(m *member) int64 {
	if m == hs.self() {
		return hs.slowest
	}
	return m.RoundTrip
}

// owe notes that a member has been sent a statement.
func (m *member) owe(now int64) {
	if m.owedSince == 0 {
		m.owedSince = now
	}
}

// excuse takes the time for which this member has stalled off the silence of the others. Their
// answers may be waiting to be read.
func (hs *homes) excuse(now, stalled int64) {
	for _, m := range hs.members {
		if m.owedSince != 0 && stalled > 0 {
			m.owedSince = min(now, m.owedSince+stalled)
		}
	}
}

// passOverSilent passes over the members that have owed an answer for too long, and counts them.
func (hs *homes) passOverSilent(now int64) (passed uint64) {
	for _, m := range hs.members {
		if m.owedSince != 0 && now >= m.owedSince+silence {
			m.owedSince = 0
			m.passedUntil = now + passedOverFor
			hs.changedAt = m.passedUntil
			passed++
		}
	}
	return passed
}

// nextSilence returns when a member may next have to be passed over.
func (hs *homes) nextSilence() (at int64) {
	at = never
	for _, m := range hs.members {
		if m.owedSince != 0 {
			at = min(at, m.owedSince+silence)
		}
	}
	return at
}
