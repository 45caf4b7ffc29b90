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

// registerAmount is more than any register holds, so none runs into debt.
const registerAmount = math.MaxInt64 / 2

// RegisterLimit returns the limit for registers that are kept for at most so long. Their
// values are below 2^58. The name decides whose room in the table they take.
func (e *Engine) RegisterLimit(name string, longest time.Duration, known bool) (*Limit, error) {
	rule := bucket.Rule{Amount: registerAmount, Window: min(longest.Truncate(time.Second)+time.Second, bucket.MaxWindow)}
	return e.Limit(LimitSpec{Name: name, Rule: rule, Known: known})
}

// Register returns the value of a register, under whichever limit it was written, or 0.
func (e *Engine) Register(now int64, key *Key) (value int64) {
	sh, _ := e.table.Lock(key)
	defer sh.Unlock()
	sh.Each(key, func(en *table.Entry) {
		en.Limit.ReadInPlace(new(bucket.Reading), &en.State, e.Time(now), 0) // with no debt, a window always can be
		value = max(value, valueOf(en))
	})
	return value
}

func valueOf(register *table.Entry) (value int64) {
	counts := register.State.Counts()
	for i := range counts.Len() {
		value = max(value, counts.Get(counts.Slice(i), crdt.Sealed))
	}
	return value
}

// Raise gives a register at least this value, for at least so long. Peers have it with
// the next sync. It reports false if the table has no room.
func (e *Engine) Raise(now int64, l *Limit, key Key, value int64, keep time.Duration) bool {
	clock := e.Time(now)
	// It is dated back, so that it leaves the window when it is no longer needed.
	cell := crdt.Cell{Slice: l.Slice(clock - int64(max(0, l.Rule().Window-keep))), Replica: crdt.Sealed, Count: value}
	sh, en := e.table.Borrow(&key, l, true)
	if en == nil {
		return false
	}
	if counts := en.State.Counts(); counts.Len() > 0 {
		cell.Slice = max(cell.Slice, counts.Newest()) // or a lower value would outlast it
	}
	changed := l.Merge(&en.State, clock, cell)
	sh.Return(en)
	if changed && e.members.Load() > 1 {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.enqueue([]outgoing{{key: key, limit: l, cells: []crdt.Cell{cell}}})
	}
	return true
}

// noteRetired is shown each entry of a sweep.
func (e *Engine) noteRetired(now int64, en *table.Entry) {
	if en.Limit.Shape.Amount != registerAmount || e.cfg.Retired == nil {
		return
	}
	if key, found := e.cfg.Retired(e.Time(now), en.Key, valueOf(en)); found {
		e.retired = append(e.retired, key)
	}
}

// dropRetired frees counters before they expire. That is safe only because this replica,
// which has their registers, never charges them again.
func (e *Engine) dropRetired() {
	for i := range e.retired {
		sh, entries := e.table.BorrowAll(make([]*table.Entry, 0, 2), &e.retired[i])
		for _, en := range entries {
			if !en.Contested() && !en.Dirty() {
				en.State = bucket.State{}
			}
		}
		sh.Return(entries...)
	}
	e.retired = e.retired[:0]
}
