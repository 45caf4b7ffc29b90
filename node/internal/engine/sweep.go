package engine

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
)

// sweepTime is how long one pass over the table takes, and so the longest that
// an expired key stays in it.
const sweepTime = 8 * time.Second

// sweptShards is how many shards each call tidies. It divides table.Shards.
const sweptShards = table.Shards / int(sweepTime/TendInterval)

// sweeper is the state of the pass that frees expired keys.
type sweeper struct {
	tendedAt  int64
	nextShard int
	marking   bool // this pass notes which replica names are in use
	replicas  []crdt.Replica
	retired   []Key
}

// sweep tidies the next few shards.
func (e *Engine) sweep(now int64) {
	spares := takeSpares()
	defer sparesPool.Put(spares)
	visit := func(sh *table.Shard, en *table.Entry) {
		e.tidy(now, sh, en)
		e.noteRetired(now, en)
		spares.Shrink(en.State.Counts())
	}
	for i := range sweptShards {
		sh := e.table.At(e.nextShard + i)
		sh.Scan(visit)
		sh.Trim()
	}
	e.dropRetired()
	e.nextShard = (e.nextShard + sweptShards) % table.Shards
	if e.nextShard == 0 {
		if e.marking {
			e.names.recycle()
		}
		e.marking = e.names.crowded()
		e.stats.endSweep()
	}
}

func (e *Engine) tidy(now int64, sh *table.Shard, en *table.Entry) {
	if en.Refused {
		en.Refused = false
		e.stats.observe(en, e.read(sh, en, now).Used)
	}
	en.Limit.Tidy(&en.State, e.Time(now), tolerance(en.Limit, e.members.Load()))
	en.Unconfirmed.Age(e.confirmed.Load()) // before the short epochs can wrap
	en.Unrepaired -= min(1, en.Unrepaired)
	if e.marking {
		e.replicas = en.State.Counts().Replicas(e.replicas[:0])
		e.names.mark(e.replicas)
	}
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
	e.table.Scan(func(_ *table.Shard, en *table.Entry) {
		if en.Unrepaired == 0 {
			return
		}
		cells := slices.DeleteFunc(en.State.Counts().Cells(nil), func(c crdt.Cell) bool {
			owner, _ := c.Replica.Owner()
			return !slices.Contains(dead, owner)
		})
		if len(cells) > 0 {
			orphans = append(orphans, outgoing{key: en.Key, limit: en.Limit, cells: cells})
		}
	})
	e.mu.Lock()
	defer e.mu.Unlock()
	e.enqueue(orphans)
}
