package bucket

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
)

func TestBucketTakesLateRepeatedAndReorderedCells(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	rule := Rule{Algorithm: TokenBucket, Amount: 6000, Window: time.Minute, Burst: 900}
	origin, replica := newKey(t, rule), newKey(t, rule)
	var sent []crdt.Cell
	var level int64 // in tenths of a token, of which one drains each millisecond
	now := epoch
	for range 40 {
		fresh := len(sent)
		for range 50 {
			step, cost, refund := 1+rng.Int64N(30), 2+rng.Int64N(2), rng.Int64N(2)
			now += step * int64(time.Millisecond)
			origin.force(now, cost)
			origin.used(now)
			origin.Add(&origin.state, now, origin.Slice(now), peer.Refunds(), refund)
			level = max(0, level-step) + 10*(cost-refund)
			sent = origin.state.counts.Delta(sent, peer, origin.Slice(now))
		}
		for _, i := range rng.Perm(len(sent) - fresh) {
			replica.Merge(&replica.state, now, sent[fresh+i])
			replica.Merge(&replica.state, now, sent[rng.IntN(len(sent))])
			replica.used(now)
		}
		equal(t, "origin's level", origin.used(now), (level+9)/10)
		equal(t, "replica's level", replica.used(now), (level+9)/10)
	}
	if n := replica.state.counts.Len(); n > 500 {
		t.Errorf("%d of 2,000 slices are unfolded", n)
	}
}

func TestCheckpointsNeitherRefillNorChargeTwice(t *testing.T) {
	rng, rule := rand.New(rand.NewPCG(1, 3)), perMinute(TokenBucket, 7)
	a, b, alone, now := newKey(t, rule), newKey(t, rule), newKey(t, rule), epoch
	for i := range 600 {
		now += rng.Int64N(15 * second)
		for _, k := range []*key{a, b, alone} {
			k.force(now, 1)
		}
		a.used(now)
		b.MergeCheckpoint(&b.state, a.state.Checkpoint())
		equal(t, "level", b.used(now), alone.used(now))
		if i%20 == 0 {
			joiner := newKey(t, rule)
			for _, c := range b.cells() {
				joiner.Merge(&joiner.state, now, c)
			}
			joiner.MergeCheckpoint(&joiner.state, b.state.Checkpoint())
			equal(t, "the level of a new replica", joiner.used(now), b.used(now))
			a = joiner
		}
	}
}

func TestInherit(t *testing.T) {
	each(t, rates, func(t *testing.T, a Algorithm, _ *rand.Rand) {
		old := newKey(t, Rule{Algorithm: FixedWindow, Amount: 10, Window: Day})
		next := newKey(t, Rule{Algorithm: a, Amount: 10, Window: Month})
		start := epoch + 15*int64(Day)
		old.take(start, 4)
		next.take(start, 1)
		for _, now := range []int64{start, start, start + 3*hour} {
			next.Tidy(&next.state, now)
			next.Inherit(&next.state, now, Source{old.Meter, &old.state})
			old.Inherit(&old.state, now, Source{next.Meter, &next.state})
			equal(t, "used under the new rule", next.used(now), 5)
			if a != SlidingWindow && a != SlidingLog { // whose slices start the day before
				equal(t, "used under the old rule", old.used(now), 5)
			}
		}
	})
}

func TestResetReachesPeers(t *testing.T) {
	each(t, rates, func(t *testing.T, a Algorithm, _ *rand.Rand) {
		k, now := newKey(t, perMinute(a, 10)), epoch
		for range 30 {
			now += 5 * second
			k.force(now, 3)
			k.used(now)
		}
		other, stale := k.clone(), k.cells()
		other.ResetCheckpoint(&other.state)
		for _, c := range append(k.Reset(nil, &k.state, epoch), stale...) {
			other.Merge(&other.state, now, c)
		}
		equal(t, "admitted here", k.flood(now), 10)
		equal(t, "admitted at the peer", other.flood(now), 10)
	})
}

func TestTidyEmptiesAStateOnlyOnceItIsOver(t *testing.T) {
	each(t, rates, func(t *testing.T, a Algorithm, _ *rand.Rand) {
		for _, window := range []time.Duration{time.Minute, Day} {
			k := newKey(t, Rule{Algorithm: a, Amount: 10, Window: window})
			k.flood(epoch)
			untidied := k.clone()
			for i := range int64(14) {
				now := epoch + i*int64(window)/12
				k.Tidy(&k.state, now)
				equal(t, "verdict", k.ask(now, 10), untidied.ask(now, 10))
				if i != 12 {
					equal(t, "empty", k.state.Empty(), i > 12)
				}
			}
		}
	})
}

func TestALongIdleStateDoesNotAliasItsSlices(t *testing.T) {
	each(t, rates, func(t *testing.T, a Algorithm, _ *rand.Rand) {
		k := newKey(t, Rule{Algorithm: a, Amount: 10, Window: time.Second})
		if a == FixedWindow {
			k = newKey(t, Rule{Algorithm: a, Amount: 10, Window: time.Millisecond})
		}
		k.flood(epoch)
		now := epoch + k.width<<32
		if a == SlidingWindow {
			now += second / 2
		}
		k.force(now, 1)
		equal(t, "used", k.used(now), 1)
	})
}

func TestAbsurdCellsAndCheckpoints(t *testing.T) {
	each(t, rates, func(t *testing.T, a Algorithm, rng *rand.Rand) {
		for round := range 300 {
			k := newKey(t, Rule{Algorithm: a, Amount: 5, Window: []time.Duration{time.Millisecond, time.Minute, Day, MaxWindow}[round%4]})
			now, at := epoch, k.Slice(epoch)
			equal(t, "a cell from the far future counts", k.Merge(&k.state, now, crdt.Cell{Slice: at + 1<<31, Replica: peer, Count: 1}), false)
			values := []int64{math.MinInt64, -1, 0, 1, at - 1, at, at + 1, at + 1<<29, at + 1<<32, 1 << 62, math.MaxInt64}
			pick := func() int64 { return values[rng.IntN(len(values))] }
			for range 20 {
				k.Merge(&k.state, now, crdt.Cell{Slice: pick(), Replica: crdt.Replica(rng.IntN(7) | rng.IntN(2)<<15), Count: pick()})
				if rng.IntN(4) == 0 {
					k.MergeCheckpoint(&k.state, Checkpoint{Through: pick(), Carry: pick(), Part: pick()})
				}
				if v := k.take(now, 2); v.RetryAfter < 0 || v.ResetAfter < 0 || v.Delay < 0 || v.Remaining < 0 || v.Remaining > 3 {
					t.Fatalf("%+v from %v and %+v", v, k.cells(), k.state.Checkpoint())
				}
				now += rng.Int64N(minute)
				k.Tidy(&k.state, now)
			}
		}
	})
}

func TestInvalidRules(t *testing.T) {
	for _, r := range []Rule{
		perMinute(Concurrency+1, 1), perMinute(FixedWindow, -1), {Amount: 1}, {Window: MaxWindow + Day},
		{Window: 1500 * time.Microsecond}, {Window: Day, Burst: -1}, {Window: Month, CalendarMonth: true},
	} {
		if _, err := NewMeter(r); err == nil {
			t.Errorf("%+v was accepted", r)
		}
	}
}
