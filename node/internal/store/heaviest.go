package store

import (
	"bytes"
	"cmp"
	"slices"
)

// Weighed is a key and its usage.
type Weighed struct {
	Key  Key
	Used int64
}

// Heaviest returns the keys with most usage under some limits, heaviest first. Counts says how
// many, by the limit's name. It reads the whole table, and holds no lock for more than a page.
func (s *Store) Heaviest(now int64, counts map[string]int) map[string][]Weighed {
	byGroup := make(map[uint64]*ranking)
	for name, n := range counts {
		byGroup[(&LimitSpec{Name: name}).group()] = &ranking{name: name, n: n}
	}
	s.scan(func(en *Entry) {
		r := byGroup[en.limit.Shape.Group]
		if r == nil || en.has(flagLocal) {
			return
		}
		if en.has(flagSiblings) && s.shards[en.shard].latest(&en.key, en.limit.Shape.Group) != en {
			return
		}
		if used := s.Read(now, en).Used; used > r.cutoff {
			r.keys = append(r.keys, Weighed{en.key, used})
		}
		if len(r.keys) > 2*r.n {
			r.cut()
		}
	})
	heaviest := make(map[string][]Weighed)
	for _, r := range byGroup {
		r.cut()
		heaviest[r.name] = r.keys
	}
	return heaviest
}

// ranking is a limit's n heaviest keys so far. It takes no more whose usage is at most the cutoff.
type ranking struct {
	name   string
	n      int
	keys   []Weighed
	cutoff int64
}

func (r *ranking) cut() {
	SortHeaviest(r.keys)
	if len(r.keys) > r.n {
		r.keys = r.keys[:r.n]
		r.cutoff = r.keys[r.n-1].Used
	}
}

// SortHeaviest puts the heaviest first, and equals in the order of their keys.
func SortHeaviest(keys []Weighed) {
	slices.SortFunc(keys, func(a, b Weighed) int {
		return cmp.Or(cmp.Compare(b.Used, a.Used), bytes.Compare(a.Key[:], b.Key[:]))
	})
}
