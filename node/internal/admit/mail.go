package admit

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// outbox gathers the records of one step, so that each peer gets them in as few packets as they fit.
type outbox struct{ letters []letter }

type letter struct {
	to      ID
	echo    int64 // see [gossip.Gossip.Post]
	records []wire.Record
}

func (o *outbox) letter(to ID) *letter {
	i := slices.IndexFunc(o.letters, func(l letter) bool { return l.to == to })
	if i < 0 {
		i = len(o.letters)
		o.letters = append(o.letters, letter{to: to})
	}
	return &o.letters[i]
}

func (o *outbox) add(to ID, rec wire.Record) {
	l := o.letter(to)
	l.records = append(l.records, rec)
}

func (o *outbox) post(g *gossip.Gossip, now int64) {
	for _, l := range o.letters {
		if len(l.records) > 0 {
			g.Post(now, l.to, l.echo, l.records)
		}
	}
}

// Receive takes in the statements and rulings that a peer has posted. It is a [gossip.Config.Admit].
func (a *Admission) Receive(now int64, from ID, sent int64, records []wire.Record) {
	a.begin(now)
	defer a.end()
	peer := a.homes.find(from)
	if peer == nil {
		return
	}
	peer.owedSince = 0
	a.outbox.letter(from).echo = sent
	for i := range records {
		a.receive(from, &records[i])
	}
}

func (a *Admission) receive(from ID, rec *wire.Record) {
	l, err := a.store.LimitOf(rec.Shape)
	if err != nil || rec.Statement == nil && rec.Ruling == nil {
		return
	}
	en := a.store.Open(&rec.Key, l)
	if en == nil {
		return // the merge has counted that
	}
	defer a.store.Release(en)
	switch {
	case rec.Statement != nil:
		if rec.Statement.Want > 0 {
			a.store.Adopt(a.now, en, l)
		}
		a.hear(a.contest(en), from, rec.Statement)
	case rec.Ruling.Number == 0:
		a.takeWarning(a.contest(en), from, rec.Ruling)
	default:
		a.takeRuling(a.contest(en), from, rec.Ruling)
	}
}
