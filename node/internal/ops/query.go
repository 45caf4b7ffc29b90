package ops

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// An answer of this many series and minutes fits one reply between members.
const (
	maxSeries  = 800
	maxMinutes = 12_000
)

// maxTags is well above what one subject has, and bounds the cost of a search.
const maxTags = 64

// wanted is whose refusals an operator means.
type wanted struct {
	Tags []tag
	// Account is the client of a token. Its refusals count, but for those of its other tokens.
	Account tag
}

// has reports whether a refusal is one of those meant.
func (w *wanted) has(t *tags) bool {
	for _, tag := range w.Tags {
		if tag == t.Sender || tag == t.First || tag == t.Token || tag == t.Address {
			return true
		}
	}
	return w.Account != 0 && w.Account == t.Sender && t.Token == 0
}

// query asks a record for some refusals. It and its answer travel as JSON.
type query struct {
	wanted
	// Limit is empty for all.
	Limit string
	// Since is the first minute.
	Since uint32
}

// answer is what one record has for a query.
type answer struct {
	Series []series
	// Lost tells only of minutes that were asked for.
	Lost loss
	// Started and LostPeer are the member's Witness.
	Started, LostPeer int64
	// NoLookup counts the refusals, other than those meant, that went without their plan lookup.
	NoLookup int64
}

// series is the refusals of one kind. Counts is by minute.
type series struct {
	refusal
	Counts map[uint32]int64
}

// answer answers a member's call on wire.TopicRefusals.
func (o *Operator) answer(_ int64, body []byte) ([]byte, error) {
	var q query
	if err := json.Unmarshal(body, &q); err != nil {
		return nil, err
	}
	if len(q.Tags) > maxTags {
		return nil, wire.ErrOversized
	}
	a := o.refusals.find(&q)
	a.Started, a.LostPeer = o.engine.Witness()
	return json.Marshal(a)
}

// find returns the refusals that a query means or, if they are very many, the latest.
func (rec *record) find(q *query) (a answer) {
	var rows []row
	for i := range rec.shards {
		rows = rec.shards[i].find(rows, &a, q)
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.minute, a.minute) })
	byHash, minutes := make(map[uint64]series), 0
	for i := range rows {
		r := &rows[i]
		s, seen := byHash[r.hash]
		_, counted := s.Counts[r.minute]
		tooManySeries := !seen && len(byHash) == maxSeries
		tooManyMinutes := !counted && minutes == maxMinutes
		if tooManySeries || tooManyMinutes {
			a.Lost.note(r.Known, r.minute)
			continue
		}
		if !seen {
			s = series{refusal: r.refusal, Counts: make(map[uint32]int64)}
			byHash[r.hash] = s
		}
		if !counted {
			minutes++
		}
		s.Counts[r.minute] += int64(r.count)
	}
	for _, hash := range slices.Sorted(maps.Keys(byHash)) {
		a.Series = append(a.Series, byHash[hash])
	}
	return a
}

func (s *shard) find(dst []row, a *answer, q *query) []row {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost.Known >= q.Since {
		a.Lost.note(true, s.lost.Known)
	}
	if s.lost.Strangers >= q.Since {
		a.Lost.note(false, s.lost.Strangers)
	}
	for _, g := range s.rings {
		for i := range g.rows {
			switch r := &g.rows[i]; {
			case r.count == 0 || r.minute < q.Since:
			case q.Limit != "" && q.Limit != r.Limit:
			case q.has(&r.Tags):
				dst = append(dst, *r)
			case r.Origin == check.FromNoLookup:
				a.NoLookup += int64(r.count)
			}
		}
	}
	return dst
}

// keptSince returns the Time from which the members that have answered have seen every
// refusal. A member's refusals end with it, and the oldest member knows of all that have gone
// since it started.
func keptSince(answers []answer) int64 {
	var oldest, lastLoss int64
	for i, a := range answers {
		if i == 0 || a.Started < oldest {
			oldest = a.Started
		}
		lastLoss = max(lastLoss, a.LostPeer)
	}
	return max(oldest, lastLoss)
}
