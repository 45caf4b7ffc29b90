package store

import (
	"slices"
	"sync"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// maxExtra caps the records that wait beside this replica's own changes. To send all of
// a table would be a transfer, which peers ask for when they need one.
const maxExtra = 20_000

// extra is the records for the next sync that are not simply this replica's latest cells.
type extra struct {
	mu      sync.Mutex
	records []wire.Record
}

// send has the next sync carry a record, which it keeps.
func (s *Store) send(rec wire.Record) {
	s.extra.mu.Lock()
	defer s.extra.mu.Unlock()
	if len(s.extra.records) == maxExtra {
		s.Dropped(DropQueueFull)
		return
	}
	s.extra.records = append(s.extra.records, rec)
}

// sendColumn has the next sync carry a derived column, from a slice onward.
func (s *Store) sendColumn(en *Entry, column crdt.Replica, from int64) {
	if !en.has(flagLocal) {
		s.send(s.record(en, en.state.Counts().Delta(nil, column, from)))
	}
}

// record returns some of an entry's cells as they travel.
func (s *Store) record(en *Entry, cells []crdt.Cell) wire.Record {
	return wire.Record{Key: en.key, Shape: &en.limit.Shape, Cells: s.names.toWire(nil, cells)}
}

// OwnCells returns a record of this replica's cells, from a slice onward.
func (s *Store) OwnCells(en *Entry, from int64) wire.Record {
	cells := make([]crdt.Cell, 0, 8)
	return s.record(en, en.ownCells(cells, from))
}

func (en *Entry) ownCells(dst []crdt.Cell, from int64) []crdt.Cell {
	counts := en.state.Counts()
	dst = counts.Delta(dst, self, from)
	if en.has(flagSettled) {
		dst = counts.Delta(dst, settler, from)
	}
	return dst
}

// LatestCells returns a record of every replica's cells that a peer may lack, in at most
// so many of the newest slices.
func (s *Store) LatestCells(en *Entry, slices int) wire.Record {
	counts := en.state.Counts()
	from := s.UnconfirmedFrom(en.limit)
	if counts.Len() > slices {
		from = max(from, counts.Slice(counts.Len()-slices))
	}
	return s.record(en, counts.Cells(make([]crdt.Cell, 0, 32), from))
}

// TakeChanges ends an epoch, and visits all that peers have yet to be sent. The visitor
// may run under a shard's lock, and must not keep the record.
func (s *Store) TakeChanges(visit func(*wire.Record)) (epoch uint32) {
	epoch = s.epochs.present.Add(1) - 1
	s.marks.visitUnsent(visit, true)
	var cells []crdt.Cell
	var rec wire.Record
	s.drain(dirty, func(c change) (stays bool) {
		cells = c.entry.ownCells(cells[:0], c.from)
		rec.Key = c.entry.key
		rec.Shape = &c.entry.limit.Shape
		rec.Cells = s.names.toWire(rec.Cells[:0], cells)
		visit(&rec)
		if c.newLimit && len(cells) > 0 {
			rec.Cells = rec.Cells[:0] // a bare record, which only says the limit
			visit(&rec)
		}
		return false
	})
	s.extra.mu.Lock()
	records := s.extra.records
	s.extra.records = nil
	s.extra.mu.Unlock()
	for i := range records {
		visit(&records[i])
	}
	s.marks.visitUnsent(visit, true) // those of what has been settled meanwhile
	return epoch
}

// Quiet reports whether there is nothing to send, and no slot to renew.
func (s *Store) Quiet() bool {
	s.extra.mu.Lock()
	defer s.extra.mu.Unlock()
	return len(s.extra.records) == 0 && s.queued[dirty].empty() && s.queued[leased].empty() && s.marks.quiet()
}

// Resend has the next sync carry the cells of a key that came ahead of their stream.
func (s *Store) Resend(key *Key) {
	sh, _ := s.lock(key)
	defer sh.Unlock()
	sh.each(key, func(en *Entry) {
		if en.ahead > 0 {
			s.send(s.record(en, en.state.Counts().Cells(nil, 0)))
		}
	})
}

// AdoptOrphans has the next sync carry the recent cells that came here ahead of their streams,
// and whose owners are not among the members. An owner that has failed can no longer fill the
// gap, so some peers would never have them.
func (s *Store) AdoptOrphans(now int64, members []ID) {
	var live []crdt.Replica
	for _, id := range members {
		for _, column := range [...]ID{id, settlerOf(id)} {
			if replica, ok := s.names.name(column); ok {
				live = append(live, replica)
			}
		}
	}
	hasOwner := func(c crdt.Cell) bool {
		owner, _ := c.Replica.Owner()
		return owner < self || slices.Contains(live, owner)
	}
	s.scan(func(en *Entry) {
		if en.ahead == 0 {
			return
		}
		from := en.limit.Slice(s.Time(now) - int64(aheadSweeps*sweepTime))
		if en.limit.Rule().Budget() {
			from = 0 // a settlement goes to the slice of its charge
		}
		orphans := slices.DeleteFunc(en.state.Counts().Cells(nil, from), hasOwner)
		if len(orphans) > 0 {
			s.send(s.record(en, orphans))
		}
	})
}
