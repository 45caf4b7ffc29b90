package store

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func numbered(n int) (key Key) {
	binary.LittleEndian.PutUint64(key[:], uint64(n))
	return key
}

func mustLimit(t testing.TB, s *Store, amount int64, window time.Duration) *Limit {
	l, err := s.Limit(LimitSpec{Name: "api", Rule: bucket.Rule{Amount: amount, Window: window}})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// check decides a request on the counts that are here.
func check(s *Store, now int64, charges ...Charge) bool {
	var locks Locks
	s.Lock(now, charges, &locks)
	s.Conclude(charges)
	s.Unlock(charges, &locks)
	return Admitted(charges)
}

// besideKeyZero returns another key that has the overflow counter of key 0.
func besideKeyZero(s *Store, l *Limit) Key {
	for n := 1; ; n++ {
		if key := numbered(n); s.overflowKey(l, &key) == s.overflowKey(l, &Key{}) {
			return key
		}
	}
}

// Two keys of one request may fall to one coarse counter, which is then one entry.
func TestTwoChargesOnOneOverflowCounter(t *testing.T) {
	for name, c := range map[string]struct {
		first, second Charge
		want          int64
	}{
		"a free one and a paid one": {Charge{Cost: 0}, Charge{Cost: 1}, 1},
		"two that are refused":      {Charge{Cost: 1, Withheld: 5}, Charge{Cost: 6, Mode: Shadow}, 0},
	} {
		s := newStore(0)
		l := mustLimit(t, s, 5, time.Hour)
		c.first.Limit = l
		c.second.Limit = l
		c.second.Key = besideKeyZero(s, l)
		admitted := check(s, 1, c.first, c.second)
		used, _ := s.Usage(1, l, s.overflowKey(l, &Key{}))
		if used != c.want || s.keys.Load() != c.want || admitted != (c.want == 1) {
			t.Errorf("%s: admitted %v, with %d used in %d entries", name, admitted, used, s.keys.Load())
		}
	}
}

func TestRefusedChargesOnSiblingOverflowCountersLeaveNoKey(t *testing.T) {
	s := newStore(0)
	hourly, daily := mustLimit(t, s, 5, time.Hour), mustLimit(t, s, 5, bucket.Day)
	admitted := check(s, 1, Charge{Limit: hourly, Cost: 9}, Charge{Limit: daily, Key: besideKeyZero(s, hourly), Cost: 9})
	if admitted || s.keys.Load() != 0 {
		t.Errorf("admitted %v, with %d entries left", admitted, s.keys.Load())
	}
}

func TestAKeyIsSentOnceFromItsOldestChange(t *testing.T) {
	s := newStore(10)
	l := mustLimit(t, s, 100, time.Minute)
	check(s, 1, Charge{Limit: l, Cost: 1})
	check(s, int64(10*time.Second), Charge{Limit: l, Cost: 2})
	var sent [][]int64
	s.TakeChanges(func(rec *wire.Record) {
		var counts []int64
		for _, c := range rec.Cells {
			counts = append(counts, c.Count)
		}
		sent = append(sent, counts)
	})
	if len(sent) != 1 || len(sent[0]) != 2 || !s.Quiet() {
		t.Errorf("sent %v, want one record with both slices", sent)
	}
}
