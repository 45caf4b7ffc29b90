package shared

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// arrival is one check of the mixed load.
type arrival struct {
	at               time.Duration
	client, instance int
}

// mixedLoad draws the same checks for every limiter, in the order of their times. The rate is
// about 5,000 a second, which the slowest can bear.
func mixedLoad() (all []arrival, clients int) {
	const length = 5 * time.Second
	r := rand.New(rand.NewPCG(1, 1))
	within := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d) + 1)) }
	for _, kind := range []struct {
		clients, checks int
		spread          time.Duration
	}{
		{5000, 2, length},                // steady
		{200, 20, 50 * time.Millisecond}, // page loads
		{20, 90, time.Second},            // just within the limit
		{8, 700, length},                 // retry loops
		{10, 400, 20 * time.Millisecond}, // jobs that fan out
	} {
		for range kind.clients {
			start := within(length - kind.spread)
			for range kind.checks {
				all = append(all, arrival{start + within(kind.spread), clients, r.IntN(instances)})
			}
			clients++
		}
	}
	slices.SortStableFunc(all, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	return all, clients
}

// BenchmarkMixed gives what clients of several kinds are admitted, each under a limit of 100.
// A client is honest if it sends no more than that, and otherwise greedy.
func BenchmarkMixed(b *testing.B) {
	all, clients := mixedLoad()
	s := floodSetup(false)
	c := start(b, s)
	admitted := make([]bool, len(all))
	check := func(i int) (_ bool, err error) {
		// The first keys have been spent on in warming up.
		admitted[i], err = c.allow(b.Context(), all[i].instance, load.Key(s.keys+all[i].client))
		return admitted[i], err
	}
	run := c.reportRun(b, func() load.Run {
		return load.Scheduled(b.Context(), len(all), func(i int) time.Duration { return all[i].at }, floodWorkers, check)
	})
	load.Report(b, score(all, admitted, clients))
	b.ReportMetric(float64(run.Failed), "errors")
}

func score(all []arrival, admitted []bool, clients int) map[string]float64 {
	sent, got := make([]float64, clients), make([]float64, clients)
	for i, a := range all {
		sent[a.client]++
		if admitted[i] {
			got[a.client]++
		}
	}
	var greedy []float64
	var given, wronged float64
	for client := range clients {
		if sent[client] <= floodLimit {
			wronged += sent[client] - got[client]
		} else {
			greedy = append(greedy, got[client])
			given += got[client]
		}
	}
	return map[string]float64{"greedy-mean": given / float64(len(greedy)), "greedy-most": slices.Max(greedy), "honest-refused": wronged}
}

func TestScore(t *testing.T) {
	all, clients := mixedLoad()
	for limit, want := range map[int]map[string]float64{
		100: {"greedy-mean": 100, "greedy-most": 100, "honest-refused": 0},
		80:  {"greedy-mean": 80, "greedy-most": 80, "honest-refused": 20 * 10},
		580: {"greedy-mean": (8*580 + 10*400) / 18, "greedy-most": 580, "honest-refused": 0},
	} {
		admitted, sent := make([]bool, len(all)), make([]int, clients)
		for i, a := range all {
			sent[a.client]++
			admitted[i] = sent[a.client] <= limit
		}
		if got := score(all, admitted, clients); !maps.Equal(got, want) {
			t.Errorf("a limiter that admits %d scores %v, want %v", limit, got, want)
		}
	}
}
