package shared

import (
	"slices"
	"testing"

	"github.com/gossiplimit/gossiplimit/bench"
)

func TestScore(t *testing.T) {
	all, clients := Mix{Seconds: 1}.arrivals()
	for limit, want := range map[int][]float64{
		100: {100, 100, 100, 0},
		80:  {80, 80, 80, 4 * 10},
		200: {(8*140 + 2*200) / 10, 200, 140, 0},
	} {
		admitted, sent := make([]bool, len(all)), make([]int, clients)
		for i, a := range all {
			sent[a.client]++
			admitted[i] = sent[a.client] <= limit
		}
		got := score(all, admitted, clients)
		if !slices.EqualFunc(got, want, func(f bench.Figure, value float64) bool { return f.Value == value }) {
			t.Errorf("a limiter that admits %d scores %v, want %v", limit, got, want)
		}
	}
}
