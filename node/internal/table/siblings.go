package table

import "slices"

// A key has one entry for each slicing that it has been counted under, as after a
// change of window or algorithm. These are siblings, and follow each other's usage.
// An entry that has any must be borrowed for that.

// withSiblings returns a borrowed entry and its siblings, in the memory of spare if they fit.
func (sh *Shard) withSiblings(spare []*Entry, en *Entry) []*Entry {
	if !en.has(flagSiblings) {
		return append(spare[:0], en)
	}
	for {
		n := 0
		spare = spare[:cap(spare)]
		sh.Lock()
		sh.Each(&en.Key, func(sibling *Entry) {
			if n < len(spare) {
				spare[n] = sibling
			}
			n++
		})
		sh.Unlock()
		if n <= len(spare) {
			return spare[:n]
		}
		spare = make([]*Entry, n)
	}
}

// Changed notes a change in an entry's counts, for its siblings to inherit.
func (sh *Shard) Changed(en *Entry) {
	if en.has(flagSiblings) {
		sh.tellSiblings(en)
	}
}

func (sh *Shard) tellSiblings(en *Entry) {
	for _, other := range sh.withSiblings(make([]*Entry, 2), en) {
		if other != en {
			other.flags |= flagInherit
		}
	}
}

// Inherit converts the usage that an entry's siblings have gained.
func (sh *Shard) Inherit(en *Entry, clock int64) {
	if en.has(flagInherit) {
		en.inherit(sh.withSiblings(make([]*Entry, 2), en), clock)
	}
}

func (en *Entry) inherit(siblings []*Entry, clock int64) {
	en.flags &^= flagInherit
	var busiest *Entry
	for _, other := range siblings {
		if other != en && (busiest == nil || other.State.Counts().Total() > busiest.State.Counts().Total()) {
			busiest = other
		}
	}
	if busiest != nil {
		en.Limit.Inherit(&en.State, clock, busiest.Limit.Meter, &busiest.State)
	}
}

// partSiblings is told of an entry that is about to be removed. A last sibling is then alone.
func (sh *Shard) partSiblings(en *Entry) {
	var last *Entry
	others := 0
	sh.Each(&en.Key, func(other *Entry) {
		if other != en {
			last, others = other, others+1
		}
	})
	if others == 1 {
		last.flags &^= flagSiblings | flagInherit
	}
}

// View returns an entry for someone who has borrowed a key's entries only to look at it
// under a limit. It is the table's own only if that has the same limit, since reading applies
// the rule. Otherwise it is a copy, in spare.
func (sh *Shard) View(spare *Entry, entries []*Entry, l *Limit, clock int64) *Entry {
	*spare = Entry{Limit: l}
	i := slices.IndexFunc(entries, func(en *Entry) bool { return en.readableBy(l) })
	if i < 0 {
		spare.inherit(entries, clock)
		return spare
	}
	en := entries[i]
	sh.Inherit(en, clock)
	if en.Limit == l {
		return en
	}
	spare.State = en.State.Clone()
	en.Limit.HandOver(&spare.State, l.Meter, clock)
	return spare
}
