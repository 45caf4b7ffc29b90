package store

import (
	"math"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
)

// A register is a number that only rises, which any member may write and the highest
// wins. It is an ordinary entry with only the Sealed column, whose merge is max. So it is
// synced, saved and expired as counts are, even by a member that knows nothing of registers.

// registerAmount is more than any register holds, so none runs into debt.
const registerAmount = math.MaxInt64 / 2

// RegisterLimit returns the limit for registers that are kept for at most so long. Their
// values are below 2^58. The name decides whose room in the table they take.
func (s *Store) RegisterLimit(name string, longest time.Duration, known bool) (*Limit, error) {
	rule := bucket.Rule{Amount: registerAmount, Window: min(longest.Truncate(time.Second)+time.Second, bucket.MaxWindow)}
	return s.Limit(LimitSpec{Name: name, Rule: rule, Known: known})
}

// Register returns the value of a register, under whichever limit it was written, or 0.
func (s *Store) Register(now int64, key *Key) (value int64) {
	sh, _ := s.lock(key)
	defer sh.Unlock()
	sh.each(key, func(en *Entry) {
		en.limit.Read(&en.state, s.Time(now))
		value = max(value, valueOf(en))
	})
	return value
}

func valueOf(register *Entry) (value int64) {
	counts := register.state.Counts()
	for i := range counts.Len() {
		value = max(value, counts.Get(counts.Slice(i), crdt.Sealed))
	}
	return value
}

// Raise gives a register at least this value, for at least so long. Peers have it with
// the next sync. It reports false if the table has no room.
func (s *Store) Raise(now int64, l *Limit, key Key, value int64, keep time.Duration) bool {
	clock := s.Time(now)
	// It is dated back, so that it leaves the window when it is no longer needed.
	cell := crdt.Cell{Slice: l.Slice(clock - int64(max(0, l.Rule().Window-keep))), Replica: crdt.Sealed, Count: value}
	en := s.Open(&key, l)
	if en == nil {
		return false
	}
	defer s.Release(en)
	if counts := en.state.Counts(); counts.Len() > 0 {
		cell.Slice = max(cell.Slice, counts.Newest()) // or a lower value would outlast it
	}
	if l.Merge(&en.state, clock, cell) {
		s.send(s.record(en, []crdt.Cell{cell}))
	}
	return true
}

// noteRetired is shown each entry of a sweep.
func (s *Store) noteRetired(now int64, en *Entry) {
	if en.limit.Shape.Amount != registerAmount || s.cfg.Retired == nil {
		return
	}
	if key, found := s.cfg.Retired(s.Time(now), en.key, valueOf(en)); found {
		s.sweeps.retired = append(s.sweeps.retired, key)
	}
}

// dropRetired frees counters before they expire. That is safe only because this replica,
// which has their registers, never charges them again.
func (s *Store) dropRetired() {
	for _, key := range s.sweeps.retired {
		sh, _ := s.lock(&key)
		var unused []*Entry
		sh.each(&key, func(en *Entry) {
			if !en.has(flagPinned | flagDirty) {
				unused = append(unused, en)
			}
		})
		for _, en := range unused {
			en.state = bucket.State{}
			sh.removeIfIdle(en)
		}
		sh.Unlock()
	}
	s.sweeps.retired = nil
}
