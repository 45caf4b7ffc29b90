package store

// A key has one entry for each slicing that it has been counted under, as after a
// change of window or algorithm. These are siblings, and follow each other's usage.

// joinSiblings is told of an entry that is about to be added.
func (sh *shard) joinSiblings(en *Entry) {
	sh.each(&en.key, func(other *Entry) {
		other.flags |= flagSiblings
		en.flags |= flagSiblings | flagInherit
	})
}

// partSiblings is told of an entry that is about to be removed. A last sibling is then alone.
func (sh *shard) partSiblings(en *Entry) {
	if !en.has(flagSiblings) {
		return
	}
	var others []*Entry
	sh.each(&en.key, func(other *Entry) {
		if other != en {
			others = append(others, other)
		}
	})
	if len(others) == 1 {
		others[0].flags &^= flagSiblings | flagInherit
	}
}

// changed notes a change in an entry's counts, for its siblings to inherit.
func (s *Store) changed(en *Entry) {
	if en.has(flagSiblings) {
		s.shards[en.shard].tellSiblings(en)
	}
}

func (sh *shard) tellSiblings(en *Entry) {
	en.flags &^= flagOutdated
	sh.each(&en.key, func(other *Entry) {
		if other != en && other.limit.Shape.Group == en.limit.Shape.Group {
			other.flags |= flagInherit | flagOutdated
		}
	})
}

// latest returns the entry in which a key was last counted, among those of a group, or nil.
func (sh *shard) latest(key *Key, group uint64) (latest *Entry) {
	sh.each(key, func(en *Entry) {
		if en.limit.Shape.Group == group && (latest == nil || !en.has(flagOutdated)) {
			latest = en
		}
	})
	return latest
}

// inherit converts the usage that an entry's siblings have gained.
func (s *Store) inherit(en *Entry, clock int64) {
	if en.has(flagInherit) {
		s.shards[en.shard].inheritFromBusiest(en, clock)
	}
}

func (sh *shard) inheritFromBusiest(en *Entry, clock int64) {
	en.flags &^= flagInherit
	var busiest *Entry
	sh.each(&en.key, func(other *Entry) {
		if other == en || other.limit.Shape.Group != en.limit.Shape.Group {
			return
		}
		if busiest == nil || other.state.Counts().Total() > busiest.state.Counts().Total() {
			busiest = other
		}
	})
	if busiest != nil {
		en.limit.Inherit(&en.state, clock, busiest.limit.Meter, &busiest.state)
	}
}
