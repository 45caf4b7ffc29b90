package engine

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

// sweepTime is how long one pass over the table takes, and so the longest that
// an expired key stays in it.
const sweepTime = 8 * time.Second

// sweeper is the state of the pass that frees expired keys.
type sweeper struct {
	tendedAt  int64
	nextShard int
	marking   bool // this pass notes which replica names are in use
	replicas  []crdt.Replica
}

// sweep tidies the next few shards.
func (e *Engine) sweep(now int64) {
	for range shardCount / int(sweepTime/TendInterval) {
		sh := &e.table.shards[e.nextShard]
		sh.scan(func(position int, en *entry) {
			if e.tidy(now, sh, en) {
				sh.remove(position, en)
			}
		})
		if e.nextShard = (e.nextShard + 1) % shardCount; e.nextShard == 0 {
			if e.marking {
				e.names.recycle()
			}
			e.marking = e.names.crowded()
			e.stats.endSweep()
		}
	}
}

// tidy reports whether the entry can go.
func (e *Engine) tidy(now int64, sh *shard, en *entry) bool {
	if en.hot != nil && en.hot.cold(now) {
		en.hot = nil
	}
	if en.has(flagOver) {
		e.stats.observe(en, e.read(sh, en, now).Used)
	}
	en.limit.Tidy(&en.state, e.Time(now), e.maxDebt(en))
	en.spent.age(e.confirmed.Load()) // before the short epochs can wrap
	en.flags &^= flagPushed
	en.rumour -= min(1, en.rumour)
	if e.marking {
		e.replicas = en.state.Counts().Replicas(e.replicas[:0])
		e.names.mark(e.replicas)
	}
	return en.state.Empty() && en.hot == nil && !en.has(flagDirty|flagLeased)
}

// adoptOrphans sends on the cells of failed members that came here outside the
// order of their streams. Their owner can no longer fill the gap, so some peers
// would never have them.
func (e *Engine) adoptOrphans(failed []ID) {
	var dead []crdt.Replica
	for _, id := range failed {
		if replica, ok := e.names.name(id); ok {
			dead = append(dead, replica)
		}
	}
	if len(dead) == 0 {
		return
	}
	var orphans []outgoing
	e.table.scan(func(en *entry) {
		if en.rumour == 0 {
			return
		}
		cells := slices.DeleteFunc(en.state.Counts().Cells(nil), func(c crdt.Cell) bool {
			owner, _ := c.Replica.Owner()
			return !slices.Contains(dead, owner)
		})
		if len(cells) > 0 {
			orphans = append(orphans, outgoing{key: en.key, limit: en.limit, cells: cells})
		}
	})
	e.relay(orphans)
}
