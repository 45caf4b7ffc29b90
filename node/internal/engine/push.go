package engine

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// maxPushed is about what fits one packet. The next sync carries the rest.
const maxPushed = 24

// pushed names an entry without holding on to it.
type pushed struct {
	key   Key
	limit *Limit
}

// pushQueue holds the keys that peers should hear of before the next sync.
type pushQueue struct {
	// Checks skip the queue, and its lock, while the budget is used up.
	opensAt, opensForFirstAt atomic.Int64
	pending                  atomic.Bool

	mu       sync.Mutex
	keys     []pushed
	repeated bool // some key has been spent on before

	sentAt int64 // guarded by the engine's mu
}

// push queues the keys on which an admitted request has used up the share.
func (e *Engine) push(now int64, charges []Charge) {
	for i := range charges {
		c := &charges[i]
		if c.standing == withinShare || c.Overflow {
			continue
		}
		if k := (pushed{key: c.Key, limit: c.Limit}); !c.fresh {
			e.pushKey(now, k)
		} else if now >= e.pushes.opensForFirstAt.Load() {
			e.enqueue(k, false)
		}
	}
}

func (e *Engine) pushKey(now int64, k pushed) {
	if now >= e.pushes.opensAt.Load() {
		e.enqueue(k, true)
	}
}

func (e *Engine) enqueue(k pushed, repeated bool) {
	q := &e.pushes
	q.mu.Lock()
	if len(q.keys) < maxPushed && !slices.Contains(q.keys, k) {
		q.keys = append(q.keys, k)
	}
	q.repeated = q.repeated || repeated
	first := !q.pending.Swap(true)
	q.mu.Unlock()
	if first {
		e.cfg.Wake()
	}
}

// flushPushes sends the queue if the budget allows, or returns when to try again.
func (e *Engine) flushPushes(s *scratch) (next int64) {
	q, b := &e.pushes, &e.rounds.budget
	if !q.pending.Load() {
		return math.MaxInt64
	}
	if at := q.sentAt + minGap; q.sentAt != 0 && s.now < at {
		return at
	}
	q.mu.Lock()
	keys, repeated := q.keys, q.repeated
	q.keys, q.repeated = nil, false
	q.pending.Store(false)
	q.mu.Unlock()

	every := e.roundEvery()
	switch {
	case repeated && e.roundsAreCheap(s.now):
		b.rounds.take(s.now, every)
	case b.firstPushes.left(s.now, firstPushEvery, burstFirstPushes) > 0:
		b.firstPushes.take(s.now, firstPushEvery)
	default:
		keys = nil
	}
	q.opensAt.Store(int64(b.rounds) - (burstRounds/2-1)*every)
	q.opensForFirstAt.Store(int64(b.firstPushes) - (burstFirstPushes-1)*firstPushEvery)
	if len(keys) > 0 {
		q.sentAt = s.now
		e.stats.pushes.Add(1)
		e.sendReports(s, &wire.Message{Kind: wire.Tell}, keys, e.peers.list)
	}
	return math.MaxInt64
}
