package engine

import (
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// Members of the last release have no homes. Past its share one asks every peer for its
// counts, and a home recalls a key from one in the same way. This file can go when no
// release of protocol 0 is adjacent.

// legacy reports whether a peer is of that release, or has yet to say that it is not.
func (p *peer) legacy() bool { return p.vitals.Protocol < wire.HomeProtocol }

func (e *Engine) askLegacy(s *scratch, k *contest, to *peer, recall int64) {
	s.mail(to, wire.Ask, k.entry, wire.Record{Cells: e.ownCells(s, k.entry, e.unstatedFrom(k, nil))}).stamp = recall
}

// onAsk answers with this replica's counts, and all that it knows to come first.
func (e *Engine) onAsk(s *scratch, p *peer, changes changes) {
	e.mergeEach(s.now, changes, true, func(sh *table.Shard, rec *wire.Record, l *Limit, en *table.Entry) {
		var answer wire.Record
		if en == nil {
			en = &table.Entry{Key: rec.Key, Limit: l}
		}
		answer.Report.Seen = e.read(sh, en, s.now).Used
		// A home asks this way until it knows better, and may have the very tickets that are reserved for.
		if k := e.contestOf(en); k != nil && k.home != nil && p.legacy() {
			answer.Report.Seen = crdt.Sum(answer.Report.Seen, k.home.reserved)
		}
		answer.Cells = e.ownCells(s, en, e.unsyncedFrom(l))
		s.mail(p, wire.Answer, en, answer).stamp = s.in.Stamp
	})
}

func (e *Engine) onAnswer(s *scratch, p *peer, changes changes) {
	e.mergeEach(s.now, changes, true, func(sh *table.Shard, rec *wire.Record, _ *Limit, en *table.Entry) {
		if en == nil {
			return
		}
		if k := e.contestOf(en); k != nil && k.home != nil {
			c := k.home.caller(p)
			c.heard = max(c.heard, s.in.Stamp)
			k.home.credit--
			if !en.Limit.Holds() { // what a third party knows of slots is stale
				e.noteToldUsage(s.now, k.home, p, rec.Report.Seen)
			}
			e.stir(e.contest(s.now, sh, en))
		}
	})
}
