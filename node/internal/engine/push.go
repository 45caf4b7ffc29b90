package engine

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// A push sends a key's counts to every peer. It is for what is admitted past the share
// without the home's verdict, since others may be doing the same.
const (
	// pushGap is the least time between two.
	pushGap = int64(250 * time.Microsecond)
	// Each such check earns one packet, and up to burstPushes may be made ahead.
	burstPushes = 64
	// maxPushed is about what fits one packet. The next sync carries the rest.
	maxPushed = 24
)

type pushes struct {
	keys   []*contest
	owed   int64 // packets that have been sent and not earned
	sentAt int64
}

func (e *Engine) push(k *contest) {
	q := &e.pushes
	earned := int64(1)
	if e.hold == 0 {
		earned = packetsPerCheck // none go to the home
	}
	q.owed = max(0, q.owed-earned)
	peers := int64(len(e.peers.list))
	if q.owed+peers <= burstPushes*peers && len(q.keys) < maxPushed && !slices.Contains(q.keys, k) {
		q.keys = append(q.keys, k)
		k.pins++
	}
}

// flushPushes mails the keys that wait, or returns when to try again.
func (e *Engine) flushPushes(s *scratch) (next int64) {
	q := &e.pushes
	if len(q.keys) == 0 {
		return never
	}
	if at := q.sentAt + pushGap; q.sentAt != 0 && s.now < at {
		return at
	}
	for _, k := range q.keys {
		k.shard.Borrow(k.entry)
		k.pins--
		s.mail(nil, wire.Tell, k.entry, wire.Record{Cells: e.ownCells(s, k.entry, e.unstatedFrom(k, nil))})
		k.shard.Return(k.entry)
	}
	clear(q.keys)
	q.keys, q.owed, q.sentAt = q.keys[:0], q.owed+int64(len(e.peers.list)), s.now
	e.stats.pushes.Add(1)
	return never
}
