package store

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Reset is the forgiving of one key's usage, under every window and algorithm. Held slots
// are left alone. It remembers what it has covered, so that it can go on to forgive what
// peers had counted and not yet synced.
type Reset struct {
	store   *Store
	key     Key
	covered []covered
	// If refundOf is set, it is no reset but a refund under that limit, of which owed is left.
	refundOf *Limit
	owed     int64
}

// covered is the counts that one entry had at the reset.
type covered struct {
	limit  *Limit
	counts crdt.Counter
}

// Forgive resets the usage that is counted here. The next sync carries the records that it
// returns, which peers may be told sooner.
func (s *Store) Forgive(now int64, key Key) (r *Reset, news []wire.Record) {
	r, news = s.forgive(now, key)
	for _, c := range r.covered {
		s.noteReset(now, key, c.limit)
	}
	return r, news
}

// OweRefund returns a Reset that forgives nothing, and refunds up to so many units as it is extended.
func (s *Store) OweRefund(l *Limit, key Key, units int64) *Reset {
	sh, _ := s.lock(&key)
	defer sh.Unlock()
	r := &Reset{store: s, key: key, refundOf: l, owed: units}
	sh.each(&key, func(en *Entry) { r.covered = append(r.covered, covered{en.limit, en.state.Counts().Clone()}) })
	return r
}

// A bucket folds its slices, and then nothing in them says that a reset has given a charge
// back. So a register beside the key has the microsecond of its last reset, for as long as
// an earlier charge could otherwise still raise the level.

func resetRegister(key Key) Key {
	key[len(key)-1] ^= 1 // a key is a digest, so no client's lies this near
	return key
}

func (s *Store) noteReset(now int64, key Key, l *Limit) {
	if keep := l.Refills(); keep > 0 {
		registers, _ := s.RegisterLimit("\x00resets", keep, l.Shape.Known) // its rule is valid
		s.Raise(now, registers, resetRegister(key), s.Time(now)/int64(time.Microsecond), keep)
	}
}

// resetSince reports whether a bucket has been reset since a charge.
func (s *Store) resetSince(now int64, r *Receipt) bool {
	if r.Limit.Refills() == 0 {
		return false
	}
	register := resetRegister(r.Key)
	last := s.Register(now, &register)
	return r.spend.At != 0 && last >= r.spend.At/int64(time.Microsecond)
}

func (s *Store) forgive(now int64, key Key) (r *Reset, news []wire.Record) {
	sh, _ := s.lock(&key)
	defer sh.Unlock()
	sh.inheritAll(&key, s.Time(now))
	r = &Reset{store: s, key: key}
	sh.each(&key, func(en *Entry) {
		if !en.limit.Holds() {
			s.Read(now, en)
			r.covered = append(r.covered, covered{en.limit, en.state.Counts().Clone()})
			news = append(news, s.announce(en, en.limit.Reset(nil, &en.state, s.Time(now))))
		}
	})
	return r, news
}

// announce sends what has been forgiven. It also forgives the slices that a bucket has
// folded here, which a peer may still keep.
func (s *Store) announce(en *Entry, forgiven []crdt.Cell) wire.Record {
	rec := s.record(en, forgiven)
	rec.Reset = true
	rec.Through = en.state.Checkpoint().Through
	s.send(rec)
	return rec
}

// Unsynced returns this replica's cells of a key that a peer's Reset may not have covered. Of a
// budget it adds those of others, if it has any from a member that may have died unheard.
func (s *Store) Unsynced(key *Key) (records []wire.Record) {
	sh, _ := s.lock(key)
	defer sh.Unlock()
	sh.each(key, func(en *Entry) {
		from := s.UnconfirmedFrom(en.limit)
		if !en.limit.Holds() {
			records = append(records, s.OwnCells(en, from))
		}
		if en.ahead > 0 && en.limit.Rule().Budget() {
			records = append(records, s.record(en, en.state.Counts().Cells(nil, from)))
		}
	})
	return records
}

// Extend extends the reset to a peer's Unsynced records, which have been merged. It
// returns news, as Forgive does.
func (r *Reset) Extend(now int64, records []wire.Record) (news []wire.Record) {
	s := r.store
	sh, hash := s.lock(&r.key)
	defer sh.Unlock()
	for i := range records {
		rec := &records[i]
		l, err := s.LimitOf(rec.Shape)
		if err != nil || rec.Key != r.key {
			continue
		}
		en := sh.find(hash, &r.key, l)
		if en != nil && r.extendTo(now, en, rec.Cells) {
			news = append(news, s.announce(en, en.state.Counts().Delta(nil, crdt.Forgiven, 0)))
		}
	}
	return news
}

// extendTo extends the reset to the part of a peer's cells that it has not covered, and
// reports whether it has forgiven any.
func (r *Reset) extendTo(now int64, en *Entry, cells []wire.Cell) (forgave bool) {
	known := r.countsOf(en.limit)
	var news int64 // in the present cell's slice
	for i, cell := range cells {
		news += r.cover(known, cell)
		if i+1 < len(cells) && cells[i+1].Slice == cell.Slice {
			continue
		}
		switch {
		case r.refundOf != nil:
			r.refund(now, en, cell.Slice, news)
		case news > 0:
			en.limit.Add(&en.state, r.store.Time(now), cell.Slice, crdt.Forgiven, news)
			forgave = true
		case news < 0:
			// A refund was forgiven as well, and would come off the client's later requests.
			r.store.add(now, en, cell.Slice, self, -news)
		}
		news = 0
	}
	return forgave
}

// refund pays what is owed, out of some new charges in a slice that nothing else has given back.
func (r *Reset) refund(now int64, en *Entry, slice, charged int64) {
	counts := en.state.Counts()
	i := counts.Search(slice)
	if i == counts.Len() || counts.Slice(i) != slice || !en.limit.SameSlices(r.refundOf.Meter) {
		return
	}
	if units := min(charged, r.owed, counts.Value(i)); units > 0 {
		r.owed -= units
		r.store.add(now, en, slice, self.Refunds(), units)
	}
}

// add counts n more in one of this replica's columns.
func (s *Store) add(now int64, en *Entry, slice int64, column crdt.Replica, n int64) {
	en.limit.Add(&en.state, s.Time(now), slice, column, n)
	s.markDirty(en, slice)
	s.changed(en, false)
}

// countsOf returns what the reset has covered under a limit.
func (r *Reset) countsOf(l *Limit) *crdt.Counter {
	i := slices.IndexFunc(r.covered, func(c covered) bool { return c.limit.SameSlices(l.Meter) })
	if i < 0 {
		i = len(r.covered)
		r.covered = append(r.covered, covered{limit: l})
	}
	return &r.covered[i].counts
}

// cover merges a member's cell into what is known, and returns by how much that changes the usage.
func (r *Reset) cover(known *crdt.Counter, cell wire.Cell) int64 {
	column, named := r.store.names.name(cell.Replica)
	if !named || column < crdt.FirstReplica {
		return 0
	}
	sign := int64(1)
	if cell.Refunds {
		column = column.Refunds()
		sign = -1
	}
	news := max(0, cell.Count-known.Get(cell.Slice, column))
	known.Merge(crdt.Cell{Slice: cell.Slice, Replica: column, Count: cell.Count})
	return sign * news
}
