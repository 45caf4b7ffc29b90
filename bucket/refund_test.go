package bucket

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

// A refund, however late, never leaves a bucket lower than if the true cost had been
// charged at first. It leaves it higher by at most what has drained meanwhile.
func TestLateRefundInABucket(t *testing.T) {
	const start = 1_800_000_000 * int64(time.Second)
	m, err := NewMeter(Rule{Algorithm: TokenBucket, Amount: 100_000, Window: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	charge := func(s *State, now, cost int64) Spend {
		r := m.Read(s, now)
		m.Charge(s, &r, crdt.FirstReplica, cost)
		return Spend{Slice: r.Slice, After: r.Used + cost}
	}
	for seed := range uint64(200) {
		dice := rand.New(rand.NewPCG(seed, 0))
		estimate, small, gap := 11+dice.Int64N(50_000)>>dice.IntN(12), 1+dice.Int64N(20), dice.Int64N(int64(time.Second))
		var settled, exact State
		spend, now := charge(&settled, start, estimate), start
		charge(&exact, start, 10)
		for range dice.IntN(200) {
			now += gap
			charge(&settled, now, small)
			charge(&exact, now, small)
		}
		r := m.Read(&settled, now)
		m.Refund(&settled, &r, crdt.FirstReplica, spend, estimate-10)
		got, want := m.Read(&settled, now).Used, m.Read(&exact, now).Used
		drained := (now-start)*100_000/int64(time.Hour) + 2
		if got < want || got > want+drained {
			t.Errorf("seed %d: %d used, want %d to %d", seed, got, want, want+drained)
		}
	}
}

func TestRefundOfASealedSlice(t *testing.T) {
	m, err := NewMeter(Rule{Algorithm: FixedWindow, Amount: 1000, Window: Month, CalendarMonth: true})
	if err != nil {
		t.Fatal(err)
	}
	var s State
	start := time.Date(2026, time.March, 3, 23, 0, 0, 0, time.UTC)
	r := m.Read(&s, start.UnixNano())
	m.Charge(&s, &r, crdt.FirstReplica, 900)
	spend, later := Spend{Slice: r.Slice, After: 900}, start.Add(5*time.Hour).UnixNano()
	m.Tidy(&s, later)
	r = m.Read(&s, later)
	m.Refund(&s, &r, crdt.FirstReplica, spend, 890)
	if used := m.Read(&s, later).Used; used != 10 {
		t.Errorf("%d used, want 10", used)
	}
}

func TestARefundAfterAResetSparesLaterCharges(t *testing.T) {
	const now = 1_800_000_000 * int64(time.Second)
	m, err := NewMeter(Rule{Amount: 1000, Window: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	var s State
	r := m.Read(&s, now)
	m.Charge(&s, &r, crdt.FirstReplica, 900)
	m.Reset(nil, &s, epoch)
	m.Refund(&s, &r, crdt.FirstReplica, Spend{Slice: r.Slice, After: 900}, 900)
	m.Charge(&s, &r, crdt.FirstReplica, 7)
	if used := m.Read(&s, now).Used; used != 7 {
		t.Errorf("%d used, want 7", used)
	}
}

func TestALowerRateLeavesABucketsPastAlone(t *testing.T) {
	pro, _ := NewMeter(Rule{Algorithm: TokenBucket, Amount: 100, Window: time.Second})
	free, _ := NewMeter(Rule{Algorithm: TokenBucket, Amount: 10, Window: time.Second})
	var s State
	now := 1_800_000_000 * int64(time.Second)
	for range 100 {
		r := pro.Read(&s, now)
		pro.Charge(&s, &r, crdt.FirstReplica, 1)
		now += int64(20 * time.Millisecond)
	}
	s = s.Clone()
	pro.HandOver(&s, free, now)
	if used := free.Read(&s, now).Used; used != 0 {
		t.Errorf("%d used, want 0", used)
	}
}
