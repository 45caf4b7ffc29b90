package load

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOpenChargesQueueingToTheDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		run := Open(t.Context(), 100, 40*ms, 1, func(i int) (bool, error) {
			if i == 0 {
				time.Sleep(25 * ms)
			}
			return true, nil
		})
		if want := (Times{25 * ms, 0, 0, 0}); !slices.Equal(run.Call, want) {
			t.Errorf("Call = %v, want %v", run.Call, want)
		}
		if want := (Times{25 * ms, 15 * ms, 5 * ms, 0}); !slices.Equal(run.Due, want) {
			t.Errorf("Due = %v, want %v", run.Due, want)
		}
		if p50, most := run.Due.Micros(0.5), run.Due.Micros(1); p50 != 5000 || most != 25000 {
			t.Errorf("p50 = %v and most = %v, want 5000 and 25000", p50, most)
		}
	})
}

func TestLoopsMakeEachCheckOnce(t *testing.T) {
	failure := errors.New("down")
	check := func(i int) (bool, error) {
		if i == 999 {
			return false, failure
		}
		return i < 100, nil
	}
	want := Tally{Admitted: 100, Refused: 899, Failed: 1, Err: failure}
	for _, got := range []Tally{Closed(t.Context(), 1000, 7, check), AtOnce(1000, check)} {
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestSpreadTakesEveryKeyToEveryNode(t *testing.T) {
	const nodes, keys = 20, 100
	seen := map[[2]int]bool{}
	for i := range nodes * keys {
		node, key := Spread(i, nodes, keys)
		seen[[2]int{node, key}] = true
	}
	if len(seen) != nodes*keys {
		t.Errorf("%d pairs of node and key, want %d", len(seen), nodes*keys)
	}
}
