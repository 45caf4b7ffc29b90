package store

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

const (
	// A cursor is a shard's index plus one, then a page. The marks follow the last shard.
	cursorPageBits = 24
	// FirstCursor is where a copy of the table begins.
	FirstCursor = 1 << cursorPageBits
)

// Copier copies a table out, a page at a time. Entries never move, so every key that
// lives through a copy is in it. The zero value is ready. It is not safe for concurrent use.
type Copier struct {
	// Lasting leaves out the counters of limits that are no budget.
	Lasting bool

	records []wire.Record
	wired   []wire.Cell // of the records
	cells   []crdt.Cell
}

// Page returns the records at a cursor, which hold until the next call, and the next
// cursor, which is 0 after the last.
func (c *Copier) Page(s *Store, cursor int64) (records []wire.Record, next int64) {
	c.records = c.records[:0]
	c.wired = c.wired[:0]
	index := cursor>>cursorPageBits - 1
	if index < 0 || index > shardCount {
		return nil, 0
	}
	page := int(cursor % FirstCursor)
	if index == shardCount {
		c.records = s.marks.appendPage(c.records, page)
		if page >= markPages-1 {
			return c.records, 0
		}
		return c.records, cursor + 1
	}
	if s.shards[index].scanPage(page, func(en *Entry) { c.add(s, en) }) {
		return c.records, cursor + 1
	}
	return nil, (index + 2) << cursorPageBits
}

func (c *Copier) add(s *Store, en *Entry) {
	if en.has(flagLocal) || en.state.Empty() || c.Lasting && !en.limit.lasts() {
		return
	}
	start := len(c.wired)
	c.cells = en.state.Counts().Cells(c.cells[:0], 0)
	c.wired = s.names.toWire(c.wired, c.cells)
	past := en.state.Checkpoint()
	c.records = append(c.records, wire.Record{
		Key:      en.key,
		Shape:    &en.limit.Shape,
		Cells:    slices.Clip(c.wired[start:]),
		Through:  past.Through,
		Carry:    past.Carry,
		Part:     past.Part,
		Outdated: en.has(flagOutdated) && en.has(flagSiblings),
		Ahead:    en.has(flagDirty) || en.ahead > 0,
	})
}
