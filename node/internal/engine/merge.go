package engine

import (
	"cmp"
	"slices"
	"sync"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// unrepairedSweeps outlasts the time that a cluster takes to declare a member dead.
const unrepairedSweeps = 4

// sharedShapes is the most shapes of a payload that are taken to be the policy's. With
// more, keys are likely to have their own.
const sharedShapes = 8

// sparesPool passes the memory that the sweep frees to the merges that need it.
var sparesPool = sync.Pool{New: func() any { return new(crdt.Spares) }}

func takeSpares() *crdt.Spares {
	return sparesPool.Get().(*crdt.Spares) //nolint:forcetypeassert // the pool holds nothing else
}

// changes is the records of a payload whose rules this replica can apply.
type changes struct {
	records []wire.Record
	limits  []*Limit // one for each record
}

// resolve finds the limits of the records that s.reader has just read. It leaves out, and
// returns the cause for, those that it cannot, such as a later release's algorithm: the
// rest must still count.
func (e *Engine) resolve(s *scratch, records []wire.Record) (c changes, skipped error) {
	shapes, indexes := s.reader.Shapes()
	s.shapeLimits, s.recordLimits = append(s.shapeLimits[:0], make([]*Limit, len(shapes))...), s.recordLimits[:0]
	if len(shapes) > sharedShapes {
		e.findOwnLimits(s.shapeLimits, records, indexes)
	}
	for i, shape := range shapes {
		if s.shapeLimits[i] == nil {
			l, err := e.limitOf(shape)
			s.shapeLimits[i], skipped = l, cmp.Or(skipped, err)
		}
	}
	for i, index := range indexes {
		l := s.shapeLimits[index]
		if l == nil {
			continue
		}
		if skipped != nil {
			records[len(s.recordLimits)] = records[i]
		}
		s.recordLimits = append(s.recordLimits, l)
	}
	return changes{records: records[:len(s.recordLimits)], limits: s.recordLimits}, skipped
}

// findOwnLimits fills in, by the index of its shape, each limit that a record's entry
// already has. The cache of limits is too small to hold one for each key.
func (e *Engine) findOwnLimits(limits []*Limit, records []wire.Record, indexes []int) {
	var g table.Group
	for some := range slices.Chunk(records, table.GroupSize) {
		for i, l := range e.table.LikelyLimits(&g, some) {
			if l != nil && l.Shape == *some[i].Shape {
				limits[indexes[i]] = l
			}
		}
		indexes = indexes[len(some):]
	}
}

// mergeEach merges every record into the table. Unordered says that they have come
// outside the stream's order. If then is not nil it is called for each record
// while its entry is borrowed, with a nil entry if the table has no room.
func (e *Engine) mergeEach(now int64, c changes, unordered bool, then func(*table.Shard, *wire.Record, *Limit, *table.Entry)) {
	m := merger{Engine: e, clock: e.Time(now), spares: takeSpares()}
	defer sparesPool.Put(m.spares)
	var g table.Group
	for records, limits := c.records, c.limits; len(records) > 0; {
		entries := e.table.BorrowGroup(&g, records, limits)
		for i, en := range entries {
			rec, sh := &records[i], g.Shard(i)
			if l := limits[i]; l != m.limit {
				m.limit, m.latest = l, l.Slice(m.clock+int64(MaxSkew))
			}
			m.mergeInto(sh, en, rec, unordered)
			if then != nil {
				then(sh, rec, m.limit, en)
			}
		}
		records, limits = records[len(entries):], limits[len(entries):]
		e.table.ReturnGroup(&g)
	}
}

func (m *merger) mergeInto(sh *table.Shard, en *table.Entry, rec *wire.Record, unordered bool) {
	if en == nil {
		m.stats.drop(DropTableFull)
		return
	}
	if rec.Reset {
		m.forgetNews(en)
	}
	if m.merge(en, rec) {
		sh.Changed(en)
		if unordered {
			en.Unrepaired = unrepairedSweeps
		}
	}
}

// merger remembers the limit and the replica, which seldom change in a payload.
type merger struct {
	*Engine
	spares  *crdt.Spares
	clock   int64
	limit   *Limit
	latest  int64 // the last slice that a tolerable skew explains
	id      ID
	replica crdt.Replica // the zero values of the two belong together
}

func (m *merger) merge(en *table.Entry, rec *wire.Record) (changed bool) {
	if rec.Through != 0 && rec.Through <= m.latest {
		m.limit.MergeCheckpoint(&en.State, bucket.Checkpoint{Through: rec.Through, Carry: rec.Carry})
	}
	if rec.Reset {
		m.limit.ResetCheckpoint(&en.State)
	}
	for i := range rec.Cells {
		changed = m.mergeCell(en, &rec.Cells[i]) || changed
	}
	if changed {
		// New counts show the amount in force, by which debt and drain are reckoned.
		m.applyLimit(m.clock, en, m.limit)
	}
	return changed
}

func (m *merger) mergeCell(en *table.Entry, c *wire.Cell) bool {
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
	m.spares.Grow(en.State.Counts(), cell)
	return m.limit.Merge(&en.State, m.clock, cell)
}
