// Package accuracy runs busy, mixed workloads on a simulated cluster and on one node,
// which is exact, and scores how the two differ.
package accuracy

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

const ms = time.Millisecond

// Workload is a limit and the clients that meet it.
type Workload struct {
	Name string

	limit    string        // its keys in a policy
	window   time.Duration // 0 for a concurrency limit
	amount   int           // the most that one node admits in a window, or at once
	length   time.Duration
	unscored time.Duration // at the start
	service  time.Duration // how long a slot is held
	mayWait  float64       // the part of the honest checks that may be held, on 20 nodes
	groups   []group
}

// group is clients that behave alike. Each sends clumps of requests.
type group struct {
	clients int
	clumps  float64       // a second, at random instants
	every   time.Duration // or at an even pace; with neither, one in the second half of the run
	spike   int           // further requests in the first 100 ms
	size    int           // requests in a clump
	spread  time.Duration // over which a clump arrives
	cost    int           // of each request; 0 means 1
	sticky  bool          // a clump goes to one node, as on one HTTP/2 connection
}

// Workloads returns every workload, at full size.
func Workloads() []Workload {
	const s = time.Second
	perMinute := func(w Workload) Workload {
		w.limit, w.window, w.amount = "rate: 100/min", time.Minute, 100
		return w
	}
	return []Workload{
		perMinute(Workload{Name: "public-api", length: 10 * s, mayWait: 0.05, groups: []group{
			{clients: 30000, clumps: 0.5, size: 1},                   // steady
			{clients: 10000, clumps: 0.1, size: 20, spread: 50 * ms}, // page loads
			{clients: 100, clumps: 140, size: 1},                     // retry loops
			{clients: 20, size: 500, spread: 20 * ms},                // a job that fans out
		}}),
		perMinute(Workload{Name: "page-loads", length: 15 * s, mayWait: 0.5, groups: []group{
			{clients: 15000, clumps: 0.07, size: 8, spread: 5 * ms, sticky: true},
			{clients: 5, size: 4000},
		}}),
		perMinute(Workload{Name: "fan-out", length: 20 * s, mayWait: 0.35, groups: []group{
			{clients: 500, size: 400, spread: 20 * ms},
			{clients: 500, size: 90, spread: 20 * ms},
		}}),
		{Name: "model-tokens", limit: "rate: 100000/min", window: time.Minute, amount: 100000, length: 20 * s, mayWait: 1, groups: []group{
			{clients: 5000, clumps: 0.2, size: 1, cost: 4000},
			{clients: 5, size: 1200, spread: 5 * ms, cost: 4000},
		}},
		{Name: "per-second", limit: "rate: 20/s", window: s, amount: 20, length: 10 * s, mayWait: 0.25, groups: []group{
			{clients: 1000, clumps: 8, size: 1},
			{clients: 50, clumps: 200, size: 1},
		}},
		{Name: "after-a-spike", limit: "rate: 10/s", window: s, amount: 10, length: 12 * s, unscored: 6 * s, mayWait: 1, groups: []group{
			{clients: 600, every: 125 * ms, size: 1, spike: 20},
		}},
		{
			Name: "token-bucket", limit: "rate: 100/s, burst: 100, algorithm: token-bucket", window: s, amount: 200, length: 10 * s, mayWait: 0.25,
			groups: []group{{clients: 150, clumps: 80, size: 1}, {clients: 10, clumps: 1000, size: 1}},
		},
		{Name: "login", limit: "rate: 5/min", window: time.Minute, amount: 5, length: 20 * s, mayWait: 1, groups: []group{
			{clients: 10000, clumps: 0.05, size: 1},
			{clients: 300, size: 50, spread: 20 * ms},
		}},
		{Name: "site-90%", limit: "rate: 20000/s", window: s, amount: 20000, length: 10 * s, mayWait: 0.01, groups: []group{
			{clients: 1, clumps: 18000, size: 1},
		}},
		{Name: "site-200%", limit: "rate: 10000/s", window: s, amount: 10000, length: 10 * s, groups: []group{
			{clients: 1, clumps: 20000, size: 1},
		}},
		{Name: "in-flight", limit: "concurrency: 20", amount: 20, length: 10 * s, service: 50 * ms, mayWait: 1, groups: []group{
			{clients: 100, clumps: 100, size: 1},
			{clients: 5, clumps: 1000, size: 1},
		}},
		{Name: "worker-pools", limit: "concurrency: 4", amount: 4, length: 10 * s, service: 20 * ms, mayWait: 1, groups: []group{
			{clients: 50, every: 30 * ms, size: 4, spread: 2 * ms},
		}},
	}
}

// arrival is one request.
type arrival struct {
	at                 time.Duration
	client, node, cost int
}

// arrivals draws the requests, in the order of their times.
func (w Workload) arrivals(r *rand.Rand, nodes int) (all []arrival, clients int) {
	within := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }
	for _, g := range w.groups {
		for range g.clients {
			clump := func(at time.Duration) {
				node := r.IntN(nodes)
				for range g.size {
					if !g.sticky {
						node = r.IntN(nodes)
					}
					all = append(all, arrival{at + within(g.spread+1), clients, node, max(1, g.cost)})
				}
			}
			for range g.spike {
				all = append(all, arrival{within(100 * ms), clients, r.IntN(nodes), max(1, g.cost)})
			}
			switch {
			case g.every > 0:
				for at := within(g.every); at < w.length; at += g.every {
					clump(at)
				}
			case g.clumps == 0:
				clump(w.length/2 + within(w.length/2))
			default:
				gap := func() time.Duration { return time.Duration(r.ExpFloat64() / g.clumps * 1e9) }
				for at := gap(); at < w.length; at += gap() {
					clump(at)
				}
			}
			clients++
		}
	}
	slices.SortStableFunc(all, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	return all, clients
}
