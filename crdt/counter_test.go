package crdt

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// base puts the slices of a test on both sides of a multiple of 2^32.
const base = 3<<32 - 10

type slot struct {
	slice   int64
	replica Replica
}

// model is a Counter as a plain map.
type model map[slot]int64

func modelOf(c *Counter) model {
	m := model{}
	for _, cell := range c.Cells(nil, 0) {
		m[slot{cell.Slice, cell.Replica}] = cell.Count
	}
	return m
}

func (m model) sums(slice int64) (charged, refunded int64) {
	for r := FirstReplica; r < FirstReplica+4; r++ {
		charged = Sum(charged, m[slot{slice, r}])
		refunded = Sum(refunded, m[slot{slice, r.Refunds()}])
	}
	return max(charged, m[slot{slice, Sealed}]), max(refunded, m[slot{slice, SealedRefunds}])
}

func (m model) value(slice int64) int64 {
	charged, refunded := m.sums(slice)
	added := Sum(m[slot{slice, Debt}], m[slot{slice, Inherited}])
	net := Sum(charged, added) - Sum(refunded, m[slot{slice, InheritedRefunds}])
	return max(0, max(0, net)-m[slot{slice, Forgiven}])
}

func (m model) seal(through int64) {
	for slice := int64(base); slice <= through; slice++ {
		charged, refunded := m.sums(slice)
		m[slot{slice, Sealed}] = charged
		m[slot{slice, SealedRefunds}] = refunded
	}
	maps.DeleteFunc(m, func(_ slot, n int64) bool { return n == 0 })
	maps.DeleteFunc(m, func(s slot, _ int64) bool { return s.slice <= through && s.replica >= FirstReplica })
}

// randomCell draws a count and a slot. The seed decides the widest count, and
// whether there are refunds and derived slots.
func randomCell(rng *rand.Rand, seed uint64) Cell {
	most := []int64{5, 300, 70_000, 1 << 33, math.MaxInt64}[rng.Uint64N(seed%5+1)]
	c := Cell{Slice: base + rng.Int64N(20), Replica: FirstReplica + Replica(rng.IntN(4)), Count: 1 + rng.Int64N(most)}
	switch form := rng.IntN(4); {
	case seed%2 == 0 && form == 0:
		c.Replica = c.Replica.Refunds()
	case seed%2 == 0 && form == 1:
		c.Replica = Replica(rng.IntN(int(FirstReplica)))
	}
	return c
}

func join(parts ...[]Cell) *Counter {
	c := new(Counter)
	for _, cell := range slices.Concat(parts...) {
		c.Merge(cell)
	}
	return c
}

func TestMergeLaws(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var a, b, c []Cell
		for range 25 {
			a, b, c = append(a, randomCell(rng, seed)), append(b, randomCell(rng, seed)), append(c, randomCell(rng, seed))
		}
		shuffled := slices.Concat(a, b, c, a, c[:9])
		rng.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		for law, pair := range map[string][2]*Counter{
			"commutative": {join(a, b), join(b, a)},
			"associative": {join(join(a, b).Cells(nil, 0), c), join(a, join(b, c).Cells(nil, 0))},
			"idempotent":  {join(a, a), join(a)},
			"convergent":  {join(shuffled), join(a, b, c)},
		} {
			if !maps.Equal(modelOf(pair[0]), modelOf(pair[1])) || pair[0].Total() != pair[1].Total() {
				t.Fatalf("seed %d: merge is not %s", seed, law)
			}
		}
	}
}

func TestCounterMatchesAMap(t *testing.T) {
	for seed := range uint64(40) {
		rng, c, m := rand.New(rand.NewPCG(seed, 1)), new(Counter), model{}
		for step := range 200 {
			cell := randomCell(rng, seed)
			at := slot{cell.Slice, cell.Replica}
			switch op := rng.IntN(60); {
			case op == 0:
				c.Expire(cell.Slice)
				maps.DeleteFunc(m, func(s slot, _ int64) bool { return s.slice <= cell.Slice })
			case op == 1 && seed%4 < 2:
				before := c.Total()
				if c.Seal(cell.Slice); c.Total() != before {
					t.Fatalf("seed %d step %d: sealing changed the total", seed, step)
				}
				m.seal(cell.Slice)
			case op < 6:
				c.Compact()
			case op < 30:
				c.Add(cell.Slice, cell.Replica, cell.Count)
				m[at] = Sum(m[at], cell.Count)
			default:
				if changed := c.Merge(cell); changed != (cell.Count > m[at]) {
					t.Fatalf("seed %d step %d: Merge(%v) over %d = %v", seed, step, cell, m[at], changed)
				}
				m[at] = max(m[at], cell.Count)
			}
			var total int64
			for i := range c.Len() {
				want := m.value(c.Slice(i))
				if total = Sum(total, want); c.Value(i) != want || c.Search(c.Slice(i)) != i {
					t.Fatalf("seed %d step %d: row %d is %d, want %d", seed, step, i, c.Value(i), want)
				}
			}
			if !maps.Equal(modelOf(c), m) || c.Total() != total || c.Get(at.slice, at.replica) != m[at] {
				t.Fatalf("seed %d step %d: got %v (total %d), want %v (%d)", seed, step, modelOf(c), c.Total(), m, total)
			}
		}
	}
}

func TestSealedCellsAreNotCountedTwice(t *testing.T) {
	cells := []Cell{{1, FirstReplica, 200}, {1, FirstReplica.Refunds(), 20}, {1, LastReplica, 200}, {1, Inherited, 7}, {1, Forgiven, 2}}
	sealed := join(cells)
	sealed.Seal(1)
	sealed.Compact()
	for _, c := range []*Counter{sealed, join(sealed.Cells(nil, 0), cells), join(cells, sealed.Cells(nil, 0))} {
		if c.Seal(1); c.Total() != 385 || c.Value(0) != 385 || c.Get(1, Inherited) != 7 {
			t.Errorf("total %d of %v, want 385", c.Total(), c.Cells(nil, 0))
		}
	}
}

func TestAMonthOfNewReplicasStaysSmall(t *testing.T) {
	var c Counter
	for day := range int64(31) {
		for i := range int64(100) {
			c.Add(day, FirstReplica+Replica(day*100+i), 3)
		}
		c.Seal(day - 1)
		c.Compact()
		if n := len(c.Replicas(nil)); n > 101 || cap(c.data) > 16<<10 {
			t.Fatalf("day %d: %d slots in %d bytes", day, n, cap(c.data))
		}
	}
	if c.Total() != 31*300 {
		t.Errorf("total %d", c.Total())
	}
}

func TestDeltaAndSpentCoverOneReplica(t *testing.T) {
	const r = FirstReplica
	own := []Cell{{2, r, 5}, {2, r.Refunds(), 1}, {4, r, 3}}
	c := join([]Cell{{1, r, 9}, {3, r + 1, 9}, {3, r, 0}, {3, r, -4}}, own)
	if got := c.Delta(nil, r, 2); !slices.Equal(got, own) || c.Spent(r, 2) != 7 {
		t.Errorf("delta %v, spent %d", got, c.Spent(r, 2))
	}
}

func TestAStaleSealedSliceUndoesNoRefund(t *testing.T) {
	var stale, fresh Counter
	stale.Add(1, FirstReplica, 80_000)
	fresh.Add(1, FirstReplica, 80_000)
	fresh.Add(1, (FirstReplica + 1).Refunds(), 79_900)
	stale.Seal(1)
	fresh.Seal(1)
	for _, cell := range fresh.Cells(nil, 0) {
		stale.Merge(cell)
	}
	for _, cell := range stale.Cells(nil, 0) {
		fresh.Merge(cell)
	}
	if stale.Total() != 100 || fresh.Total() != 100 {
		t.Errorf("totals are %d and %d, want 100", stale.Total(), fresh.Total())
	}
}
