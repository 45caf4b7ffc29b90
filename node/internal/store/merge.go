package store

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// groupSize is about how many cache misses a core can have under way.
	groupSize = 16
	// aheadSweeps outlasts the time that a cluster takes to declare a member dead.
	aheadSweeps = 4
)

// Merge takes in a peer's records. Ahead says that they have come outside the order of
// their owner's stream. It leaves out those whose limit it cannot apply, such as a later
// release's algorithm, and returns the first cause: the rest must still count.
func (s *Store) Merge(now int64, records []wire.Record, ahead bool) error {
	m := merger{Store: s, now: now, clock: s.Time(now), ahead: ahead}
	for group := range slices.Chunk(records, groupSize) {
		m.mergeGroup(group)
	}
	return m.skipped
}

// merger is one Merge. It remembers the limit and the replica, which seldom change in a payload.
type merger struct {
	*Store
	now, clock int64
	ahead      bool
	skipped    error

	shape  *wire.Shape
	limit  *Limit // of shape, or nil
	latest int64  // the last slice of limit that a tolerable skew explains

	id      ID
	replica crdt.Replica // of id; the zero values of the two belong together
}

// mergeGroup merges up to groupSize records.
//
// A peer's batch touches keys all over the table, and each costs three cache misses that
// depend on each other: index, entry, counts. Taking each step for a whole group before
// the next lets the misses overlap.
func (m *merger) mergeGroup(records []wire.Record) {
	var locks Locks
	var hashes [groupSize]uint64
	var likely [groupSize]*Entry
	read := 0
	for i := range records {
		hashes[i] = m.hash(&records[i].Key)
		locks.add(hashes[i])
	}
	m.lockAll(&locks)
	defer m.unlockAll(&locks)
	for _, hash := range hashes[:len(records)] {
		if index := m.shardOf(hash).index; len(index) > 0 {
			read += int(index[hash&uint64(len(index)-1)])
		}
	}
	for i, hash := range hashes[:len(records)] {
		for likely[i] = range m.shardOf(hash).probe(hash) {
			break
		}
	}
	runtime.KeepAlive(read)
	prefetch(likely[:len(records)])
	for i := range records {
		m.mergeRecord(&records[i], hashes[i], likely[i])
	}
}

// mergeRecord merges a record whose shard is locked. Likely is a guess at its entry, or nil.
func (m *merger) mergeRecord(rec *wire.Record, hash uint64, likely *Entry) {
	if rec.Finished != nil {
		m.skipped = cmp.Or(m.skipped, m.marks.merge(m.clock, rec, m.ahead))
		return
	}
	if rec.Shape != m.shape {
		m.follow(rec.Shape, likely)
	}
	if m.limit == nil {
		return
	}
	sh := m.shardOf(hash)
	en := likely
	if en == nil || en.limit != m.limit || en.key != rec.Key {
		en = sh.open(hash, &rec.Key, m.limit)
	}
	if en == nil {
		m.Dropped(DropTableFull)
		m.stats.noteNoRoom(m.limit, m.clock)
		return
	}
	if rec.Reset {
		sh.inheritAll(&rec.Key, m.clock)
	}
	if rec.Outdated && en.state.Empty() {
		en.flags |= flagOutdated
	}
	changed, charged := m.mergeState(en, rec)
	if changed {
		m.changed(en, charged && !rec.Outdated)
	}
	// New counts show the limit in force, and a record with nothing else is sent to say it.
	if changed || bare(rec) {
		m.Adopt(m.now, en, m.limit)
	}
	if changed && m.ahead || rec.Ahead {
		en.ahead = aheadSweeps
	}
	// Their owner may die before its next sync, and a strict key's next home must have them.
	if changed && m.ahead && m.limit.Shape.Strict {
		m.send(wire.Record{Key: rec.Key, Shape: &m.limit.Shape, Cells: slices.Clone(rec.Cells)})
	}
	sh.removeIfIdle(en)
}

func bare(rec *wire.Record) bool {
	return len(rec.Cells) == 0 && rec.Through == 0 && !rec.Reset && rec.Ruling == nil
}

// follow finds the limit of a shape. It tries an entry's first, since the cache of limits
// is too small to hold one for each key.
func (m *merger) follow(shape *wire.Shape, likely *Entry) {
	m.shape = shape
	if likely != nil && likely.limit != nil && likely.limit.Shape == *shape {
		m.limit = likely.limit
	} else {
		var err error
		m.limit, err = m.LimitOf(shape)
		m.skipped = cmp.Or(m.skipped, err)
	}
	if m.limit != nil {
		m.latest = m.limit.Slice(m.clock + int64(MaxSkew))
	}
}

// mergeState reports whether a record has changed the entry, and whether by a charge.
func (m *merger) mergeState(en *Entry, rec *wire.Record) (changed, charged bool) {
	if rec.Through != 0 && rec.Through <= m.latest {
		m.limit.MergeCheckpoint(&en.state, bucket.Checkpoint{Through: rec.Through, Carry: rec.Carry, Part: rec.Part})
	}
	if rec.Reset {
		m.limit.ResetCheckpoint(&en.state)
	}
	for i := range rec.Cells {
		if c := &rec.Cells[i]; m.mergeCell(en, c) {
			changed = true
			charged = charged || !c.Refunds && (c.Replica >= wire.FirstID || c.Replica == ID(crdt.Sealed))
		}
	}
	return changed, charged
}

func (m *merger) mergeCell(en *Entry, c *wire.Cell) (changed bool) {
	if c.Slice > m.latest {
		m.Dropped(DropFuture)
		return false
	}
	if c.Replica != m.id {
		replica, ok := m.names.name(c.Replica)
		if !ok {
			m.Dropped(DropTableFull)
			return false
		}
		m.id = c.Replica
		m.replica = replica
	}
	cell := crdt.Cell{Slice: c.Slice, Replica: m.replica, Count: c.Count}
	if c.Refunds {
		cell.Replica = cell.Replica.Refunds()
	}
	changed = m.limit.Merge(&en.state, m.clock, cell)
	if changed && c.Refunds {
		en.refused = 0
	}
	return changed
}
