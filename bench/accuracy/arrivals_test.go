package accuracy

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// arrival is one request.
type arrival struct {
	at                 time.Duration
	client, node, cost int
	// worker says that another request follows, once this one has ended.
	worker bool
}

// dice draws a workload's requests.
type dice struct{ *rand.Rand }

// within returns a time from 0 up to d.
func (r dice) within(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d) + 1)) }

// arrivals draws the requests, in the order of their times.
func (w Workload) arrivals(r dice, nodes int) (all []arrival, clients int) {
	for _, g := range w.groups {
		for range g.clients {
			send := func(at time.Duration, node int) {
				all = append(all, arrival{at: at, client: clients, node: node, cost: max(1, g.cost), worker: g.workers > 0})
			}
			for range g.spike {
				send(r.within(100*ms), r.IntN(nodes))
			}
			for range g.workers {
				send(r.within(w.service), r.IntN(nodes))
			}
			for _, at := range g.clumpTimes(r, w.length) {
				for i := range g.blanket * nodes {
					send(at, i%nodes)
				}
				node := r.IntN(nodes)
				for range g.size {
					if !g.sticky {
						node = r.IntN(nodes)
					}
					send(at+r.within(g.spread), node)
				}
			}
			clients++
		}
	}
	slices.SortStableFunc(all, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	return all, clients
}

// clumpTimes draws when one client's clumps begin.
func (g group) clumpTimes(r dice, length time.Duration) (times []time.Duration) {
	switch {
	case g.every > 0:
		for at := r.within(g.every); at < length; at += g.every {
			times = append(times, at)
		}
	case g.clumps > 0:
		gap := func() time.Duration { return time.Duration(r.ExpFloat64() / g.clumps * float64(time.Second)) }
		for at := gap(); at < length; at += gap() {
			times = append(times, at)
		}
	default:
		times = append(times, length/2+r.within(length/2))
	}
	return times
}
