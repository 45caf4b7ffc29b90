package engine

import (
	"testing"
	"time"
)

// Two keys of one request may fall to one coarse counter, which is then one entry.
func TestTwoChargesOnOneOverflowCounter(t *testing.T) {
	for name, pair := range map[string][2]Charge{
		"a free one and a paid one": {{Cost: 0}, {Cost: 1}},
		"two that are refused":      {{Cost: 1, Withheld: 5}, {Cost: 6, Mode: Shadow}},
	} {
		m := newMesh(1)
		e := m.engines[0]
		e.table.Init(0, [2]uint64{1 << 40, 0x9e3779b97f4a7c15})
		l := mustLimit(t, e, hourly(5))
		pair[0].Limit, pair[1].Limit = l, l
		for n := 1; pair[1].Key == (Key{}) || e.table.OverflowKey(l, &pair[1].Key) != e.table.OverflowKey(l, &Key{}); n++ {
			pair[1].Key = numbered(n)
		}
		e.Check(m.now(), pair[:])
		var want int64
		if Admitted(pair[:]) {
			want = 1
		}
		if used, _ := e.Usage(m.now(), l, pair[1].Key); used != want || e.table.Len() != want || (want == 1) != (pair[0].Cost == 0) {
			t.Errorf("%s: admitted %v, with %d used in %d entries", name, Admitted(pair[:]), used, e.table.Len())
		}
	}
}

func TestRefusedChargesOnSiblingOverflowCountersLeaveNoKey(t *testing.T) {
	m, daily := newMesh(1), hourly(5)
	e := m.engines[0]
	e.table.Init(0, [2]uint64{1 << 40, 0x9e3779b97f4a7c15})
	daily.Rule.Window = 24 * time.Hour
	l := mustLimit(t, e, hourly(5))
	pair := []Charge{{Limit: l, Cost: 9}, {Limit: mustLimit(t, e, daily), Cost: 9}}
	for n := 1; pair[1].Key == (Key{}) || e.table.OverflowKey(l, &pair[1].Key) != e.table.OverflowKey(l, &Key{}); n++ {
		pair[1].Key = numbered(n)
	}
	if e.Check(m.now(), pair); Admitted(pair) || e.table.Len() != 0 {
		t.Errorf("admitted %v, with %d entries left", Admitted(pair), e.table.Len())
	}
}
