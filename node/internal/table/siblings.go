package table

// A key has one entry for each slicing that it has been counted under, as after a
// change of window or algorithm. These are siblings, and follow each other's usage.

// Changed notes a change in an entry's counts, for its siblings to inherit.
func (sh *Shard) Changed(en *Entry) {
	if en.has(flagSiblings) {
		sh.tellSiblings(en)
	}
}

func (sh *Shard) tellSiblings(en *Entry) {
	sh.Each(&en.Key, func(other *Entry) {
		if other != en {
			other.flags |= flagInherit
		}
	})
}

// Inherit converts the usage that an entry's siblings have gained.
func (sh *Shard) Inherit(en *Entry, clock int64) {
	if en.has(flagInherit) {
		sh.inherit(en, clock)
	}
}

func (sh *Shard) inherit(en *Entry, clock int64) {
	en.flags &^= flagInherit
	var busiest *Entry
	sh.Each(&en.Key, func(other *Entry) {
		if other != en && (busiest == nil || other.State.Counts().Total() > busiest.State.Counts().Total()) {
			busiest = other
		}
	})
	if busiest == nil {
		en.flags &^= flagSiblings
		return
	}
	en.Limit.Inherit(&en.State, clock, busiest.Limit.Meter, &busiest.State)
}

// View returns an entry for someone who only looks at a key under a limit. It is the
// table's own only if that has the same limit, since reading applies the rule. Otherwise
// it is a copy, in spare.
func (sh *Shard) View(spare *Entry, hash uint64, key *Key, l *Limit, clock int64) *Entry {
	*spare = Entry{Key: *key, Limit: l}
	en := sh.Find(hash, key, l)
	if en == nil {
		sh.inherit(spare, clock)
		return spare
	}
	sh.Inherit(en, clock)
	if en.Limit == l {
		return en
	}
	spare.State = en.State.Clone()
	en.Limit.HandOver(&spare.State, l.Meter, clock)
	return spare
}
