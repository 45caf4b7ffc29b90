package engine

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/crdt"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

// One shard gets every key, so that its index grows, collides and shrinks.
func TestShardAgainstAMap(t *testing.T) {
	type name struct {
		key   Key
		limit *Limit
	}
	e, r := newMesh(1).engines[0], rand.New(rand.NewPCG(1, 2))
	minutely := LimitSpec{Name: "api", Rule: bucket.Rule{Amount: 1, Window: time.Minute}}
	limits := []*Limit{mustLimit(t, e, hourly(1)), mustLimit(t, e, minutely)}
	sh, model := &e.table.shards[0], make(map[name]*entry)
	for _, keep := range []float64{0.9, 0.5, 0.9, 0.02, 0.9, 0} {
		for range 2000 {
			n := name{numbered(r.IntN(1500)), limits[r.IntN(2)]}
			hash := e.table.hash(&n.key)
			if got := sh.find(hash, &n.key, n.limit); got != model[n] {
				t.Fatalf("found %p, want %p", got, model[n])
			}
			model[n] = sh.open(hash, &n.key, n.limit)
		}
		seen, before := 0, len(model)
		sh.scan(func(position int, en *entry) {
			if seen++; r.Float64() >= keep {
				delete(model, name{en.key, en.limit})
				sh.remove(position, en)
			}
		})
		if size := int64(len(model)); seen != before || e.table.keys.Load() != size || limits[0].keys.Load() != size {
			t.Fatalf("scanned %d of %d, then counted %d of %d", seen, before, e.table.keys.Load(), size)
		}
	}
	for _, p := range sh.pages {
		if p.entries != nil || len(sh.index) != minIndex {
			t.Fatalf("an empty shard keeps a page, or %d index slots", len(sh.index))
		}
	}
}

func TestNamesOfGoneReplicasAreReused(t *testing.T) {
	m := newMesh(2)
	e := m.engines[0]
	m.allow(t, 1, hourly(100), 7)
	m.run(time.Second)
	for month := range 3 {
		for i := range 2 * manyNames {
			e.names.name(wire.FirstID + ID(100+month*2*manyNames+i))
		}
		m.run(5 * sweepTime)
	}
	if live, slots := len(e.names.byID), len(e.names.slots); live != 2 || slots > int(crdt.FirstReplica)+2+2*manyNames {
		t.Errorf("%d names are live in %d slots, want the 2 in use and no growth", live, slots)
	}
	// Had the peer's name been freed, its count would now be in two slots.
	m.allow(t, 1, hourly(100), 1)
	m.run(time.Second)
	m.wantUsage(t, hourly(100), Key{}, 8)
}

func TestRefundsQueueAKeyOnce(t *testing.T) {
	m := newMesh(2)
	e := m.engines[0]
	for range 100 {
		charges, _ := m.begin(t, 0, hourly(1e6), 3)
		receipt := charges[0].Receipt()
		e.Settle(m.now(), &receipt, 1)
	}
	if queued := len(e.table.shard(e.table.hash(&Key{})).dirty); queued != 1 {
		t.Errorf("the key is queued %d times", queued)
	}
	m.run(time.Second)
	m.wantUsage(t, hourly(1e6), Key{}, 100)
}
