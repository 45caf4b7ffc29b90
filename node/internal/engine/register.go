package engine

import (
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/node/internal/table"
)

// A register is a number that only rises, which any member may write and the highest
// wins. It is an ordinary entry with only the Sealed column, whose merge is max. So it is
// synced, saved and expired as counts are, even by a member that knows nothing of registers.

// RegisterLimit returns the limit for registers that are kept for at most so long. Their
// values are below 2^58. The name decides whose room in the table they take.
func (e *Engine) RegisterLimit(name string, longest time.Duration, known bool) (*Limit, error) {
	rule := bucket.Rule{Amount: math.MaxInt64 / 2, Window: min(longest.Truncate(time.Second)+time.Second, bucket.MaxWindow)}
	return e.Limit(LimitSpec{Name: name, Rule: rule, Known: known})
}

// Register returns the value of a register, under whichever limit it was written, or 0.
func (e *Engine) Register(now int64, key *Key) (value int64) {
	sh, _ := e.table.Lock(key)
	defer sh.Unlock()
	sh.Each(key, func(en *table.Entry) {
		en.Limit.Read(&en.State, e.Time(now), 0)
		counts := en.State.Counts()
		for i := range counts.Len() {
			value = max(value, counts.Get(counts.Slice(i), crdt.Sealed))
		}
	})
	return value
}

// Raise gives a register at least this value, for at least so long. Peers have it with
// the next sync. It reports false if the table has no room.
func (e *Engine) Raise(now int64, l *Limit, key Key, value int64, keep time.Duration) bool {
	clock := e.Time(now)
	// It is dated back, so that it leaves the window when it is no longer needed.
	cell := crdt.Cell{Slice: l.Slice(clock - int64(max(0, l.Rule().Window-keep))), Replica: crdt.Sealed, Count: value}
	sh, hash := e.table.Lock(&key)
	en := sh.Open(hash, &key, l)
	if en == nil {
		sh.Unlock()
		return false
	}
	if counts := en.State.Counts(); counts.Len() > 0 {
		cell.Slice = max(cell.Slice, counts.Newest()) // or a lower value would outlast it
	}
	changed := l.Merge(&en.State, clock, cell)
	sh.Unlock()
	if changed && e.members.Load() > 1 {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.enqueue([]outgoing{{key: key, limit: l, cells: []crdt.Cell{cell}}})
	}
	return true
}
