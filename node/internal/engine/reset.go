package engine

import (
	"slices"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// maxResets caps the resets that wait for peers. Beyond it, one covers only what has
// been synced.
const maxResets = 1024

// reset forgives what peers had counted and not yet synced when they heard of it.
type reset struct {
	key      Key
	stamp    int64
	forgiven []forgiven
	missing  []*peer
	askAt    int64
	began    int64
}

// forgiven is the counts of one entry that a reset has covered.
type forgiven struct {
	limit  *Limit
	counts crdt.Counter
}

// Reset forgives a key's usage on every member, under every window and algorithm.
// Held slots are left alone. What a peer counts after it has heard of the reset stays
// counted, and so does what one that is cut off has not yet synced.
func (e *Engine) Reset(now int64, key Key) {
	s := e.begin(now)
	defer e.end(s)
	e.mu.Lock()
	defer e.mu.Unlock()
	r := &reset{key: key, stamp: e.nextNumber(), began: now}
	sh, entries := e.table.BorrowAll(nil, &key)
	for _, en := range entries {
		e.read(sh, en, now)
	}
	for _, en := range entries {
		if !en.Limit.Holds() {
			r.forgiven = append(r.forgiven, forgiven{en.Limit, en.State.Counts().Clone()})
			e.announceReset(s, en, en.Limit.Reset(nil, &en.State))
		}
	}
	sh.Return(entries...)
	r.missing = slices.DeleteFunc(slices.Clone(e.peers.list), (*peer).legacy)
	if len(r.missing) > 0 && len(e.resets) < maxResets {
		e.resets = append(e.resets, r)
		e.flushBy(e.tendResets(s))
	}
	e.post(s)
}

// announceReset sends what has been forgiven at once, and in the stream. It also forgives
// the slices that a bucket has folded here, which a peer may still keep.
func (e *Engine) announceReset(s *scratch, en *table.Entry, cells []crdt.Cell) {
	e.forgetNews(en)
	through := en.State.Checkpoint().Through
	e.enqueue([]outgoing{{key: en.Key, limit: en.Limit, cells: cells, reset: true, through: through}})
	s.mail(nil, wire.Tell, en, wire.Record{Cells: e.names.toWire(nil, cells), Reset: true, Through: through})
}

// forgetNews drops what the home has said of a key that has been reset.
func (e *Engine) forgetNews(en *table.Entry) {
	if k := e.contestOf(en); k != nil {
		k.newsUntil, k.fullUntil = 0, 0
	}
}

// tendResets asks the peers that have not answered, and returns when to do so again.
func (e *Engine) tendResets(s *scratch) (next int64) {
	next = never
	e.resets = slices.DeleteFunc(e.resets, func(r *reset) bool {
		if len(r.missing) == 0 || s.now-r.began > 2*int64(e.cfg.SyncInterval) {
			return true
		}
		if s.now >= r.askAt {
			e.send(s, &wire.Message{Kind: wire.Collect, Stamp: r.stamp, Key: r.key}, r.missing...)
			r.askAt = s.now + max(s.now-r.began, 2*r.missing[0].overdueAfter())
		}
		next = min(next, r.askAt)
		return false
	})
	return next
}

func (e *Engine) onCollect(s *scratch, p *peer) {
	sh, entries := e.table.BorrowAll(nil, &s.in.Key)
	defer sh.Return(entries...)
	answered := false
	for _, en := range entries {
		if !en.Limit.Holds() {
			s.mail(p, wire.Collected, en, wire.Record{Cells: e.ownCells(s, en, e.unsyncedFrom(en.Limit))}).stamp = s.in.Stamp
			answered = true
		}
	}
	if !answered {
		e.send(s, &wire.Message{Kind: wire.Collected, Stamp: s.in.Stamp}, p)
	}
}

func (e *Engine) onCollected(s *scratch, p *peer, changes changes) {
	i := slices.IndexFunc(e.resets, func(r *reset) bool { return r.stamp == s.in.Stamp && slices.Contains(r.missing, p) })
	replica, named := e.names.name(p.id)
	if i < 0 || !named {
		return
	}
	r := e.resets[i]
	r.missing = slices.DeleteFunc(r.missing, func(other *peer) bool { return other == p })
	e.mergeEach(s.now, changes, true, func(_ *table.Shard, rec *wire.Record, _ *Limit, en *table.Entry) {
		if en != nil && en.Key == r.key && e.forgiveUnsynced(s.now, r, en, replica, rec.Cells) {
			e.announceReset(s, en, en.State.Counts().Delta(nil, crdt.Forgiven, 0))
		}
	})
}

// forgiveUnsynced forgives the part of a peer's cells that the reset has not covered,
// and reports whether there was any.
func (e *Engine) forgiveUnsynced(now int64, r *reset, en *table.Entry, replica crdt.Replica, cells []wire.Cell) (some bool) {
	covered := new(crdt.Counter)
	if i := slices.IndexFunc(r.forgiven, func(f forgiven) bool { return f.limit.SameSlices(en.Limit.Meter) }); i >= 0 {
		covered = &r.forgiven[i].counts
	}
	for i, cell := range cells {
		if cell.Refunds {
			continue
		}
		more := cell.Count - covered.Get(cell.Slice, replica)
		if i+1 < len(cells) && cells[i+1].Refunds && cells[i+1].Slice == cell.Slice {
			more -= max(0, cells[i+1].Count-covered.Get(cell.Slice, replica.Refunds()))
		}
		en.Limit.Add(&en.State, e.Time(now), cell.Slice, crdt.Forgiven, more)
		some = some || more > 0
	}
	return some
}
