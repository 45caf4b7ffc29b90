package engine

import (
	"cmp"
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/table"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// mailbag gathers the records of one step, so that each peer gets them in as few
// packets as they fit.
type mailbag struct {
	letters []letter
	// The memory that the letters point into.
	stated     []wire.Cell
	statements []wire.Statement
	rulings    []wire.Ruling
}

type letter struct {
	to     *peer // nil for every peer
	kind   wire.Kind
	stamp  int64
	record wire.Record
}

func (m *mailbag) mail(to *peer, kind wire.Kind, en *table.Entry, rec wire.Record) *letter {
	rec.Key, rec.Shape = en.Key, &en.Limit.Shape
	m.letters = append(m.letters, letter{to: to, kind: kind, record: rec})
	return &m.letters[len(m.letters)-1]
}

func (m *mailbag) newStatement() *wire.Statement {
	m.statements = slices.Grow(m.statements, 1)[:len(m.statements)+1]
	st := &m.statements[len(m.statements)-1]
	*st = wire.Statement{Tickets: st.Tickets[:0]}
	return st
}

func (m *mailbag) newRuling(like wire.Ruling) *wire.Ruling {
	m.rulings = slices.Grow(m.rulings, 1)[:len(m.rulings)+1]
	r := &m.rulings[len(m.rulings)-1]
	like.Grants = r.Grants[:0]
	*r = like
	return r
}

// unsyncedFrom returns the first slice in which some peer may lack this replica's
// cells. A strict limit may not lean on the stream, which gives up on slow peers.
func (e *Engine) unsyncedFrom(l *Limit) int64 {
	if l.Shape.Strict || l.Holds() {
		return 0
	}
	return l.Slice(e.stream.confirmedAt)
}

// ownCells returns this replica's newest cells from a slice onward, for a letter.
func (e *Engine) ownCells(s *scratch, en *table.Entry, from int64) []wire.Cell {
	s.cells = en.State.Counts().Delta(s.cells[:0], self, from)
	start := len(s.stated)
	s.stated = e.names.toWire(s.stated, s.cells)
	return newest(s.stated[start:], maxStated)
}

// newest returns up to n cells. A refund goes only with the charge that it takes back.
func newest(cells []wire.Cell, n int) []wire.Cell {
	if len(cells) <= n {
		return cells
	}
	cells = cells[len(cells)-n:]
	if len(cells) > 0 && cells[0].Refunds {
		return cells[1:]
	}
	return cells
}

func (l *letter) compare(o *letter) int {
	id := func(p *peer) ID {
		if p == nil {
			return 0
		}
		return p.id
	}
	return cmp.Or(cmp.Compare(id(l.to), id(o.to)), cmp.Compare(l.kind, o.kind), cmp.Compare(l.stamp, o.stamp))
}

// post sends the letters. The caller holds mu.
func (e *Engine) post(s *scratch) {
	letters := make([]*letter, 0, 16)
	for i := range s.letters {
		letters = append(letters, &s.letters[i])
	}
	slices.SortStableFunc(letters, (*letter).compare)
	for len(letters) > 0 {
		first, n := letters[0], 0
		s.writer.Reset(e.cfg.ID)
		for n < len(letters) && letters[n].compare(first) == 0 && s.writer.Add(&letters[n].record, wire.MaxPayload) {
			n++
		}
		if n == 0 && len(first.record.Cells) > 0 {
			// The oldest cells are the likeliest to have come by the stream.
			first.record.Cells = newest(first.record.Cells, len(first.record.Cells)/2)
			continue
		}
		e.postPacket(s, first)
		letters = letters[max(1, n):]
	}
	clear(s.letters)
	s.letters, s.stated, s.statements, s.rulings = s.letters[:0], s.stated[:0], s.statements[:0], s.rulings[:0]
}

func (e *Engine) postPacket(s *scratch, like *letter) {
	m := wire.Message{Kind: like.kind, Stamp: like.stamp, Payload: s.writer.Bytes()}
	if like.to == nil {
		e.send(s, &m, e.peers.list...)
		return
	}
	if like.to == s.from {
		m.Echo = s.in.Sent
	}
	e.send(s, &m, like.to)
}

// onAdmission takes in a ToHome or a FromHome.
func (e *Engine) onAdmission(s *scratch, p *peer, changes changes) {
	if s.in.Echo != 0 {
		p.measure(s.in.Echo, s.now)
	}
	e.mergeEach(s.now, changes, true, func(sh *table.Shard, rec *wire.Record, l *Limit, en *table.Entry) {
		switch {
		case en == nil:
		case rec.Statement != nil:
			if len(rec.Statement.Tickets) > 0 {
				e.applyLimit(e.Time(s.now), en, l)
			}
			k := e.contest(s.now, sh, en)
			e.takeStatement(s, k, p, s.in.Sent, rec.Statement)
			if home := e.homeOf(k); home != e.self && home != p && rec.Statement.Recall == 0 && len(rec.Cells) > 0 && !l.Shape.Strict {
				s.mail(home, wire.Tell, en, wire.Record{Cells: rec.Cells}) // a deputy passes the counts on
			}
		case rec.Ruling != nil:
			e.takeRuling(s, e.contest(s.now, sh, en), p, s.in.Sent, rec.Ruling)
		}
	})
}
