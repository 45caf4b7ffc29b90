package table

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// neighbours returns keys that all lie in the first few shards.
func neighbours(tb *Table, n int, shards uint8) (keys []Key) {
	for i := uint64(0); len(keys) < n; i++ {
		var key Key
		if binary.LittleEndian.PutUint64(key[:], i); tb.Shard(tb.Hash(&key)).number < shards {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestWhoWaitsForALoanIsNotOvertaken(t *testing.T) {
	var count atomic.Int64
	hourly, daily := limitPer(t, time.Hour, &count), limitPer(t, 24*time.Hour, &count)
	keys := neighbours(newTable(), 2, 1)
	borrow := func(key *Key, l *Limit) func(*Table, func()) {
		return func(tb *Table, use func()) {
			sh, en := tb.Borrow(key, l, true)
			use()
			sh.Return(en)
		}
	}
	for name, want := range map[string]func(tb *Table, use func()){
		"the same entry": borrow(&keys[0], hourly),
		"a sibling":      borrow(&keys[0], daily),
		"a scan":         func(tb *Table, use func()) { tb.Scan(func(*Shard, *Entry) { use() }) },
		"a sync":         func(tb *Table, use func()) { tb.TakeDirty(func(*Shard, *Entry, int64) { use() }) },
		"a merge": func(tb *Table, use func()) {
			var g Group
			tb.BorrowGroup(&g, []wire.Record{{Key: keys[0]}}, []*Limit{hourly})
			use()
			tb.ReturnGroup(&g)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var served atomic.Bool
			tb := newTable()
			sh, en := tb.Borrow(&keys[0], hourly, true)
			sh.MarkDirty(en, 1)
			go want(tb, func() { served.Store(true) })
			synctest.Wait()
			borrow(&keys[1], hourly)(tb, func() {}) // a neighbour that had to wait would deadlock
			if served.Load() {
				t.Errorf("%s did not wait for the loan", name)
			}
			sh.Return(en)
			borrow(&keys[0], hourly)(tb, func() {
				if !served.Load() {
					t.Errorf("%s was overtaken", name)
				}
			})
		})
	}
}

// Every way of borrowing moves counts at once, in two shards that keep growing and
// emptying. No count may be lost, and the race detector watches the rest.
func TestLoansExcludeEachOther(t *testing.T) {
	var count, added, taken atomic.Int64
	tb := newTable()
	keys, limits := neighbours(tb, 300, 2), []*Limit{limitPer(t, time.Hour, &count), limitPer(t, time.Minute, &count)}
	add := func(sh *Shard, en *Entry) {
		en.State.Counts().Add(1, crdt.FirstReplica, 1)
		sh.MarkDirty(en, 1)
		sh.Changed(en)
		added.Add(1)
	}
	empty := func(_ *Shard, en *Entry) {
		taken.Add(en.State.Counts().Total())
		en.State.Counts().Expire(1)
	}
	borrowOne := func(r *rand.Rand) {
		sh, en := tb.Borrow(&keys[r.IntN(1+r.IntN(len(keys)))], limits[r.IntN(2)], true)
		add(sh, en)
		sh.Return(en)
	}
	borrowGroup := func(r *rand.Rand) {
		var g Group
		records, of := make([]wire.Record, 20), make([]*Limit, 20)
		for i := range records {
			records[i].Key, of[i] = keys[r.IntN(1+r.IntN(len(keys)))], limits[r.IntN(2)]
		}
		tb.LikelyLimits(&g, records[:GroupSize])
		for i, en := range tb.BorrowGroup(&g, records, of) {
			if en.Key != records[i].Key || en.Limit != of[i] {
				t.Errorf("record %d has the entry of another", i)
			}
			add(g.Shard(i), en)
		}
		tb.ReturnGroup(&g)
	}
	borrowAll := func(r *rand.Rand) {
		sh, entries := tb.BorrowAll(nil, &keys[r.IntN(len(keys))])
		for _, en := range entries {
			empty(sh, en)
		}
		sh.Return(entries...)
	}
	takeDirty := func(*rand.Rand) { tb.TakeDirty(func(sh *Shard, en *Entry, _ int64) { empty(sh, en) }) }
	sweep := func(r *rand.Rand) {
		sh := tb.At(r.IntN(2))
		sh.Scan(empty)
		sh.Trim()
	}
	var wg sync.WaitGroup
	for seed, work := range []func(*rand.Rand){borrowOne, borrowOne, borrowGroup, borrowGroup, borrowAll, takeDirty, sweep} {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(uint64(seed), 1))
			for range 500 {
				work(r)
			}
		})
	}
	wg.Wait()
	takeDirty(nil)
	if added.Load() != taken.Load() || tb.Len() != 0 || count.Load() != 0 {
		t.Errorf("%d counts were added and %d found, and %d entries are left", added.Load(), taken.Load(), tb.Len())
	}
}
