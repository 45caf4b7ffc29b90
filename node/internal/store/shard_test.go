package store

import (
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func limitPer(t *testing.T, window time.Duration, keys *atomic.Int64) *Limit {
	meter, err := bucket.NewMeter(bucket.Rule{Amount: 1, Window: window})
	if err != nil {
		t.Fatal(err)
	}
	return &Limit{Meter: meter, keys: keys}
}

func newStore(maxKeys int) *Store {
	return New(Config{ID: wire.FirstID, MaxKeys: maxKeys, Seed: [2]uint64{1 << 40, 0x9e3779b97f4a7c15}}, 1, 1_800_000_000*int64(time.Second))
}

// One shard gets every key, so that its index grows, collides and shrinks.
func TestShardAgainstAMap(t *testing.T) {
	type name struct {
		key   Key
		limit *Limit
	}
	var keys atomic.Int64
	s, r := newStore(100_000), rand.New(rand.NewPCG(1, 2))
	limits := []*Limit{limitPer(t, time.Hour, &keys), limitPer(t, time.Minute, &keys)}
	sh, model := &s.shards[0], make(map[name]*Entry)
	for _, keep := range []float64{0.9, 0.5, 0.9, 0.02, 0.9, 0} {
		for range 2000 {
			n := name{limit: limits[r.IntN(2)]}
			binary.LittleEndian.PutUint64(n.key[:], r.Uint64N(1500))
			hash := s.hash(&n.key)
			if got := sh.find(hash, &n.key, n.limit); got != model[n] {
				t.Fatalf("found %p, want %p", got, model[n])
			}
			sh.Lock()
			model[n] = sh.open(hash, &n.key, n.limit)
			model[n].Pin()
			sh.Unlock()
		}
		seen, before := 0, len(model)
		s.scan(func(en *Entry) {
			seen++
			if r.Float64() >= keep {
				delete(model, name{en.key, en.limit})
				en.Unpin()
			}
		})
		sh.trim()
		if size := int64(len(model)); seen != before || s.keys.Load() != size || keys.Load() != size {
			t.Fatalf("scanned %d of %d, then counted %d of %d", seen, before, s.keys.Load(), size)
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

func TestEachShardBeginsACacheLine(t *testing.T) {
	var sh shard
	if size, hot := unsafe.Sizeof(sh), unsafe.Offsetof(sh.used); unsafe.Sizeof(&sh) == 8 && (size%64 != 0 || hot != 64) {
		t.Errorf("a shard is now %d bytes, of which a lookup reads %d", size, hot)
	}
}
