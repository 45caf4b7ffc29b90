package engine

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A report must fit one packet, whatever its numbers.
const (
	maxReportCells  = 32
	maxReportClaims = 8
)

func (e *Engine) reportLife() int64 {
	return int64(max(reportLife, 4*e.cfg.SyncInterval, 4*e.cfg.MaxHold, 2*e.cfg.StrictHold))
}

// sendReports sends this replica's account of some keys, in as many messages like
// m as that takes. The caller holds mu.
func (e *Engine) sendReports(s *scratch, m *wire.Message, keys []pushed, to []*peer) {
	if len(keys) == 0 || len(to) == 0 {
		return
	}
	flush := func() {
		m.Payload = s.writer.Bytes()
		e.send(s, m, to...)
		s.writer.Reset(e.cfg.ID)
	}
	s.writer.Reset(e.cfg.ID)
	for i := range keys {
		rec := e.report(s, &keys[i], m, to[0].id)
		if !s.writer.Add(&rec, wire.MaxPayload) {
			flush()
			s.writer.Add(&rec, wire.MaxPayload)
		}
	}
	flush()
}

// report returns what this replica has spent on a key that peers may lack, and
// what waits here. An answer adds all that is known to come before the asker.
func (e *Engine) report(s *scratch, k *pushed, m *wire.Message, asker ID) wire.Record {
	rec := wire.Record{Key: k.key, Shape: &k.limit.shape}
	sh, hash := e.table.lock(&k.key)
	defer sh.mu.Unlock()
	en := sh.find(hash, &k.key, k.limit)
	if en == nil {
		return rec
	}
	reading, rep := e.read(sh, en, s.now), &rec.Report
	// A strict round may not lean on the stream, which gives up on slow peers.
	if !k.limit.shape.Strict && !k.limit.is(bucket.Concurrency) {
		rep.From = k.limit.Slice(e.stream.confirmedAt)
	}
	counts := en.state.Counts()
	s.cells = counts.Delta(s.cells[:0], self, rep.From)
	cells := s.cells[max(0, len(s.cells)-maxReportCells):]
	if len(s.cells) > 0 {
		rep.From = s.cells[0].Slice
		rep.Spent = max(0, counts.Spent(self, rep.From))
	}
	if len(cells) < len(s.cells) {
		rep.Omitted = max(0, rep.Spent-counts.Spent(self, cells[0].Slice+1))
	}
	s.wired = e.names.toWire(s.wired[:0], cells)
	rec.Cells = s.wired
	if en.hot != nil {
		rep.Claims = fewClaims(en.hot.claims)
	}
	if m.Kind == wire.Answer {
		ahead := en.heat().ahead(s.now, m.Stamp, e.cfg.ID, asker)
		rep.Seen = crdt.Sum(crdt.Sum(reading.Used, en.hidden(s.now, &reading)), ahead)
	} else {
		en.flags |= flagPushed
	}
	if e.cfg.MaxHold == 0 {
		en.spent.keep(0) // with no rounds, a push is all the confirmation there is
	}
	return rec
}

// fewClaims folds the latest claims into an earlier one, which can only make
// rivals leave more room. Claims change only under mu, so no copy is needed.
func fewClaims(claims []wire.Claim) []wire.Claim {
	if len(claims) <= maxReportClaims {
		return claims
	}
	few := slices.Clone(claims[:maxReportClaims])
	for _, c := range claims[maxReportClaims:] {
		few[maxReportClaims-1].Amount = crdt.Sum(few[maxReportClaims-1].Amount, c.Amount)
	}
	return few
}

// onReports takes in an Ask, an Answer or a Tell.
func (e *Engine) onReports(s *scratch, p *peer, changes changes) {
	m, rs := &s.in, &e.rounds
	replica, named := e.names.name(p.id)
	if !named {
		e.stats.drop(DropTableFull)
		return
	}
	var answers *round
	if m.Kind == wire.Answer {
		if i := slices.IndexFunc(rs.flying, func(r *round) bool { return r.stamp == m.Stamp }); i >= 0 {
			answers = rs.flying[i]
		}
		p.measure(m.Echo, s.now)
	}
	var asked []pushed
	e.mergeEach(s.now, changes, true, func(rec *wire.Record, l *Limit, en *entry) {
		if m.Kind == wire.Ask {
			asked = append(asked, pushed{key: rec.Key, limit: l})
		}
		if en != nil {
			e.heed(s, en, rec, report{Report: rec.Report, peer: p.id, replica: replica, sent: m.Sent})
		}
		if answers != nil {
			answers.answered(p, en, rec.Report.Seen)
		}
	})
	e.sendReports(s, &wire.Message{Kind: wire.Answer, Stamp: m.Stamp, Echo: m.Sent}, asked, []*peer{p})
	if answers != nil && answers.missing == 0 {
		e.endRound(s.now, answers)
		e.cfg.Wake()
	}
}

func (e *Engine) heed(s *scratch, en *entry, rec *wire.Record, r report) {
	for _, c := range r.Claims {
		e.rounds.stamp = max(e.rounds.stamp, min(c.Stamp, lastTime))
	}
	patience := e.cfg.MaxHold
	if rec.Shape.Strict {
		patience = e.cfg.StrictHold
	}
	r.liveTill, r.expires = s.now+int64(patience), s.now+e.reportLife()
	if r.Omitted > 0 || len(r.Claims) > 0 {
		r.arrived = en.state.Counts().Spent(r.replica, r.From)
	}
	if r.Omitted > 0 && len(r.Claims) == 0 {
		r.expires = min(r.expires, s.now+int64(en.limit.Rule().Window))
	}
	en.heat().take(s.now, r)
}
