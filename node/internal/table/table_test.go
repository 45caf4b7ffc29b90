package table

import (
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/gossiplimit/gossiplimit/bucket"
)

func limitPer(t *testing.T, window time.Duration, keys *atomic.Int64) *Limit {
	meter, err := bucket.NewMeter(bucket.Rule{Amount: 1, Window: window})
	if err != nil {
		t.Fatal(err)
	}
	return &Limit{Meter: meter, Keys: keys}
}

func newTable() *Table {
	tb := new(Table)
	tb.Init(100_000, [2]uint64{0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9})
	return tb
}

// One shard gets every key, so that its index grows, collides and shrinks.
func TestShardAgainstAMap(t *testing.T) {
	type name struct {
		key   Key
		limit *Limit
	}
	var keys atomic.Int64
	tb, r := newTable(), rand.New(rand.NewPCG(1, 2))
	limits := []*Limit{limitPer(t, time.Hour, &keys), limitPer(t, time.Minute, &keys)}
	sh, model := tb.At(0), make(map[name]*Entry)
	for _, keep := range []float64{0.9, 0.5, 0.9, 0.02, 0.9, 0} {
		for range 2000 {
			n := name{limit: limits[r.IntN(2)]}
			binary.LittleEndian.PutUint64(n.key[:], r.Uint64N(1500))
			hash := tb.Hash(&n.key)
			if got := sh.Find(hash, &n.key, n.limit); got != model[n] {
				t.Fatalf("found %p, want %p", got, model[n])
			}
			sh.Lock()
			model[n] = sh.Open(hash, &n.key, n.limit)
			model[n].SetContested(true)
			sh.Unlock()
		}
		seen, before := 0, len(model)
		tb.Scan(func(_ *Shard, en *Entry) {
			seen++
			if r.Float64() >= keep {
				delete(model, name{en.Key, en.Limit})
				en.SetContested(false)
			}
		})
		sh.Trim()
		if size := int64(len(model)); seen != before || tb.Len() != size || keys.Load() != size {
			t.Fatalf("scanned %d of %d, then counted %d of %d", seen, before, tb.Len(), size)
		}
	}
	for _, p := range sh.pages {
		if p != nil || len(sh.index) != minIndex {
			t.Fatalf("an empty shard keeps a page, or an index of %d", len(sh.index))
		}
	}
}

func TestAPageFillsItsAllocation(t *testing.T) {
	const header, class = 8, 4096
	if size := unsafe.Sizeof(Entry{}); unsafe.Sizeof(page{})+header > class || size*(pageSize+1)+header <= class {
		t.Errorf("an entry is now %d bytes: choose pageSize again", size)
	}
}

func TestAKeyIsQueuedOnceFromItsOldestChange(t *testing.T) {
	tb, key := newTable(), Key{1}
	sh, en := tb.Borrow(&key, limitPer(t, time.Hour, new(atomic.Int64)), true)
	for _, slice := range []int64{7, 5, 9} {
		sh.MarkDirty(en, slice)
	}
	sh.Return(en)
	var got []int64
	tb.TakeDirty(func(_ *Shard, _ *Entry, from int64) { got = append(got, from) })
	if len(got) != 1 || got[0] != 5 || !tb.Quiet() {
		t.Errorf("queued from %v, want once from 5", got)
	}
}

func TestEachShardBeginsACacheLine(t *testing.T) {
	var sh Shard
	if size, hot := unsafe.Sizeof(sh), unsafe.Offsetof(sh.used); unsafe.Sizeof(&sh) == 8 && (size%64 != 0 || hot != 64) {
		t.Errorf("a shard is now %d bytes, of which a lookup reads %d", size, hot)
	}
}
