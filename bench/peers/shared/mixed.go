package shared

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bench"
	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// Mix is clients of several kinds at once, each with a limit of 100 an hour. A client is
// honest if it sends no more than that, and otherwise greedy. The rate is about 5,000
// checks a second, which the slowest contender can bear.
type Mix struct{ Seconds int }

// arrival is one check of a mix.
type arrival struct {
	at               time.Duration
	client, instance int
}

// arrivals draws the same checks for every contender, in the order of their times.
func (m Mix) arrivals() (all []arrival, clients int) {
	r, length := rand.New(rand.NewPCG(1, 1)), time.Duration(m.Seconds)*time.Second
	within := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d) + 1)) }
	for _, kind := range []struct {
		clients, checks int
		spread          time.Duration
	}{
		{1000 * m.Seconds, 2, length},               // steady
		{40 * m.Seconds, 20, 50 * time.Millisecond}, // page loads
		{4 * m.Seconds, 90, time.Second},            // just within the limit
		{8, 140 * m.Seconds, length},                // retry loops
		{2 * m.Seconds, 400, 20 * time.Millisecond}, // jobs that fan out
	} {
		for range kind.clients {
			start := within(length - kind.spread)
			for range kind.checks {
				all = append(all, arrival{start + within(kind.spread), clients, r.IntN(Nodes)})
			}
			clients++
		}
	}
	slices.SortStableFunc(all, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	return all, clients
}

// Mixed gives what a mix's clients are admitted against their limit, and its bytes.
func (c Contender) Mixed(ctx context.Context, m Mix) ([]bench.Figure, error) {
	all, clients := m.arrivals()
	s := floodSetup(false)
	cl, err := c.warm(ctx, s)
	if err != nil {
		return nil, err
	}
	defer cl.close()
	rest()
	admitted := make([]bool, len(all))
	check := func(i int) (_ bool, err error) {
		// The first keys have been spent on in warming up.
		admitted[i], err = cl.allow(ctx, all[i].instance, load.Key(s.keys+all[i].client))
		return admitted[i], err
	}
	run, bytes, err := onWire(ctx, cl, func() load.Run {
		return load.Scheduled(ctx, len(all), func(i int) time.Duration { return all[i].at }, floodWorkers, check)
	})
	return slices.Concat(
		[]bench.Figure{{Name: "checks", Value: float64(run.Total())}},
		score(all, admitted, clients),
		[]bench.Figure{{Name: "errors", Value: float64(run.Failed)}, bytes},
		bench.Percentiles("call", run.Call),
	), err
}

func score(all []arrival, admitted []bool, clients int) []bench.Figure {
	sent, got := make([]int, clients), make([]int, clients)
	for i, a := range all {
		sent[a.client]++
		if admitted[i] {
			got[a.client]++
		}
	}
	var greedy []int
	var given, wronged int
	for client := range clients {
		if sent[client] <= floodLimit {
			wronged += sent[client] - got[client]
			continue
		}
		greedy, given = append(greedy, got[client]), given+got[client]
	}
	return []bench.Figure{
		{Name: "admitted of 100, greedy clients' mean", Value: float64(given) / float64(len(greedy))},
		{Name: "admitted of 100, the most", Value: float64(slices.Max(greedy))},
		{Name: "admitted of 100, the least", Value: float64(slices.Min(greedy))},
		{Name: "honest checks not admitted", Value: float64(wronged)},
	}
}
