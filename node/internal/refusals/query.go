package refusals

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/decide"
)

// An answer of this many series and minutes fits one reply between members.
const (
	maxSeries  = 800
	maxMinutes = 12_000
)

// Query asks a record for some refusals. It and its Answer travel as JSON.
type Query struct {
	decide.Wanted
	// Limit is empty for all.
	Limit string
	// Since is the first minute.
	Since uint32
}

// Answer is what one record has for a Query.
type Answer struct {
	Series []Series
	// Lost tells only of minutes that were asked for.
	Lost Lost
}

// Series is the refusals of one kind. Counts is by minute.
type Series struct {
	decide.Refusal
	Counts map[uint32]int64
}

// Find returns the refusals that a query means or, if they are very many, the latest.
func (rec *Record) Find(q *Query) (a Answer) {
	var rows []row
	for i := range rec.shards {
		rows = rec.shards[i].find(rows, &a.Lost, q)
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.minute, a.minute) })
	byHash, minutes := make(map[uint64]Series), 0
	for i := range rows {
		r := &rows[i]
		series, seen := byHash[r.hash]
		_, counted := series.Counts[r.minute]
		if !seen && len(byHash) == maxSeries || !counted && minutes == maxMinutes {
			a.Lost.note(r.Known, r.minute)
			continue
		}
		if !seen {
			series = Series{Refusal: r.Refusal, Counts: make(map[uint32]int64)}
			byHash[r.hash] = series
		}
		if !counted {
			minutes++
		}
		series.Counts[r.minute] += int64(r.count)
	}
	for _, hash := range slices.Sorted(maps.Keys(byHash)) {
		a.Series = append(a.Series, byHash[hash])
	}
	return a
}

func (s *shard) find(dst []row, lost *Lost, q *Query) []row {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost.Known >= q.Since {
		lost.note(true, s.lost.Known)
	}
	if s.lost.Strangers >= q.Since {
		lost.note(false, s.lost.Strangers)
	}
	for _, g := range s.rings {
		for i := range g.rows {
			if r := &g.rows[i]; r.count > 0 && r.minute >= q.Since && q.Has(&r.Tags) && (q.Limit == "" || q.Limit == r.Limit) {
				dst = append(dst, *r)
			}
		}
	}
	return dst
}

// LostIn returns what any of some answers has lost.
func LostIn(answers []Answer) (lost Lost) {
	for _, a := range answers {
		lost.merge(a.Lost)
	}
	return lost
}
