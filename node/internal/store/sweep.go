package store

import (
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

const (
	// TendInterval is how often the driver must call Tend.
	TendInterval = 250 * time.Millisecond
	// sweepTime is how long one pass over the table takes, and so the longest that
	// an expired key stays in it.
	sweepTime = 8 * time.Second
	// sweptShards is how many shards each Tend tidies. It divides shardCount.
	sweptShards = shardCount / int(sweepTime/TendInterval)
)

// sweeps is the state of the pass that frees expired keys.
type sweeps struct {
	mu        sync.Mutex // comes before the shards' locks
	nextShard int
	marking   bool // this pass notes which replica names are in use
	replicas  []crdt.Replica
	retired   []Key
}

// Tend renews the leases of slots, and tidies the next few shards.
func (s *Store) Tend(now int64) {
	w := &s.sweeps
	w.mu.Lock()
	defer w.mu.Unlock()
	s.renewLeases(now)
	s.marks.adoptOverdue()
	for range sweptShards {
		sh := &s.shards[w.nextShard]
		sh.scan(func(en *Entry) { s.tidy(now, en) })
		sh.trim()
		w.nextShard = (w.nextShard + 1) % shardCount
	}
	s.dropRetired()
	if w.nextShard != 0 {
		return
	}
	if w.marking {
		s.names.recycle()
	}
	w.marking = s.names.crowded()
	s.marks.tidy(s.Time(now), maxMarkBytes)
	s.stats.endSweep()
}

func (s *Store) tidy(now int64, en *Entry) {
	if en.refused == en.limit.sweeps { // since the last sweep
		s.stats.observe(en.limit, s.Read(now, en).Used)
	}
	en.refused -= min(1, en.refused)
	en.ahead -= min(1, en.ahead)
	if !en.has(flagOutdated) {
		s.inherit(en, s.Time(now)) // before its siblings expire
	}
	en.limit.Tidy(&en.state, s.Time(now))
	s.Unconfirmed(en) // it ages before the short epochs can wrap
	s.noteRetired(now, en)
	if w := &s.sweeps; w.marking {
		w.replicas = en.state.Counts().Replicas(w.replicas[:0])
		s.names.mark(w.replicas)
	}
}
