package store

import "github.com/gossiplimit/gossiplimit/bucket"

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

// changed notes a change in an entry's counts, for its siblings to inherit. Charged says that
// it is a charge, which makes the entry the latest.
func (s *Store) changed(en *Entry, charged bool) {
	if en.has(flagSiblings) {
		s.shards[en.shard].tellSiblings(en, charged)
	}
}

func (sh *shard) tellSiblings(en *Entry, charged bool) {
	news := flagInherit
	if charged {
		en.flags &^= flagOutdated
		news |= flagOutdated
	}
	sh.each(&en.key, func(other *Entry) {
		if other != en && other.limit.Shape.Group == en.limit.Shape.Group {
			other.flags |= news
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
		s.shards[en.shard].inheritFromSiblings(en, clock)
	}
}

// inheritAll comes before a reset of a key, or one entry would inherit what another has
// just been forgiven.
func (sh *shard) inheritAll(key *Key, clock int64) {
	sh.each(key, func(en *Entry) { sh.store.inherit(en, clock) })
}

func (sh *shard) inheritFromSiblings(en *Entry, clock int64) {
	en.flags &^= flagInherit
	sources := make([]bucket.Source, 0, maxWindows)
	sh.each(&en.key, func(other *Entry) {
		if other != en && other.limit.Shape.Group == en.limit.Shape.Group {
			sources = append(sources, bucket.Source{Meter: other.limit.Meter, State: &other.state})
		}
	})
	en.limit.Inherit(&en.state, clock, sources...)
}
