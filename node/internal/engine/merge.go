package engine

import (
	"cmp"
	"slices"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// rumourSweeps outlasts the time that a cluster takes to declare a member dead.
const rumourSweeps = 4

// changes is the records of a payload whose rules this replica can apply.
type changes struct {
	records []wire.Record
	shapes  []*wire.Shape
	limits  []*Limit // by index in shapes
}

// resolve finds the records' limits. It leaves out, and returns the cause for, those
// that it cannot, such as a later release's algorithm: the rest must still count.
func (e *Engine) resolve(records []wire.Record) (c changes, skipped error) {
	for i := range records {
		if shape := records[i].Shape; !slices.Contains(c.shapes, shape) {
			l, err := e.limitOf(shape)
			c.shapes, c.limits, skipped = append(c.shapes, shape), append(c.limits, l), cmp.Or(skipped, err)
		}
	}
	if c.records = records; skipped != nil {
		c.records = slices.DeleteFunc(records, func(r wire.Record) bool { return c.limits[slices.Index(c.shapes, r.Shape)] == nil })
	}
	return c, skipped
}

// mergeEach merges every record into the table. Rumour says that they have come
// outside the stream's order. If then is not nil it is called for each record
// under the lock, with a nil entry if the table has no room.
func (e *Engine) mergeEach(now int64, c changes, rumour bool, then func(*wire.Record, *Limit, *entry)) {
	m := merger{Engine: e, clock: e.Time(now)}
	var g group
	for records := range slices.Chunk(c.records, groupSize) {
		e.table.lockGroup(&g, records)
		for i := range records {
			rec := &records[i]
			if m.shape != rec.Shape {
				m.shape, m.limit = rec.Shape, c.limits[slices.Index(c.shapes, rec.Shape)]
				m.latest = m.limit.Slice(m.clock + int64(MaxSkew))
			}
			if en := m.mergeInto(g.hashes[i], rec, rumour); then != nil {
				then(rec, m.limit, en)
			}
		}
		e.table.unlock(&g.locks)
	}
}

func (m *merger) mergeInto(hash uint64, rec *wire.Record, rumour bool) *entry {
	sh := m.table.shard(hash)
	en := sh.open(hash, &rec.Key, m.limit)
	if en == nil {
		m.stats.drop(DropTableFull)
	} else if m.merge(en, rec) {
		if sh.changed(en); rumour {
			en.rumour = rumourSweeps
		}
	}
	return en
}

// merger remembers the shape and the replica, which seldom change in a payload.
type merger struct {
	*Engine
	clock   int64
	shape   *wire.Shape
	limit   *Limit
	latest  int64 // the last slice that a tolerable skew explains
	id      ID
	replica crdt.Replica // the zero values of the two belong together
}

func (m *merger) merge(en *entry, rec *wire.Record) (changed bool) {
	if rec.Through != 0 && rec.Through <= m.latest {
		m.limit.MergeCheckpoint(&en.state, bucket.Checkpoint{Through: rec.Through, Carry: rec.Carry})
	}
	if rec.Reset {
		m.limit.ResetCheckpoint(&en.state)
		en.flags &^= flagOver
	}
	for i := range rec.Cells {
		changed = m.mergeCell(en, &rec.Cells[i]) || changed
	}
	if changed {
		// New counts show the amount in force, by which debt and drain are reckoned.
		en.limit = m.limit
	}
	return changed
}

func (m *merger) mergeCell(en *entry, c *wire.Cell) bool {
	if c.Slice > m.latest {
		m.stats.drop(DropFuture)
		return false
	}
	if c.Replica != m.id {
		replica, ok := m.names.name(c.Replica)
		if !ok {
			m.stats.drop(DropTableFull)
			return false
		}
		m.id, m.replica = c.Replica, replica
	}
	cell := crdt.Cell{Slice: c.Slice, Replica: m.replica, Count: c.Count}
	if c.Refunds {
		cell.Replica = cell.Replica.Refunds()
	}
	if en.hot == nil {
		return m.limit.Merge(&en.state, m.clock, cell)
	}
	before := en.state.Counts().Get(cell.Slice, cell.Replica)
	changed := m.limit.Merge(&en.state, m.clock, cell)
	if changed {
		en.hot.merged(cell, cell.Count-before)
	}
	return changed
}
