// Package accuracy runs busy, mixed workloads on a simulated cluster and on one node,
// which is exact, and scores how the two differ.
package accuracy

import (
	"fmt"
	"time"
)

const (
	us = time.Microsecond
	ms = time.Millisecond
)

// Workload is a limit and the clients that meet it.
type Workload struct {
	Name string

	rate     string        // its keys in a policy; empty if there is only a concurrency limit
	window   time.Duration // of the rate
	amount   int           // the most that one node admits in a window
	slots    int           // of the concurrency limit; 0 if there is none
	length   time.Duration
	unscored time.Duration // at the start
	service  time.Duration // how long a slot is held
	mayWait  float64       // the part of the honest checks that may be held, on 20 nodes
	timed    bool          // its clients try to defeat the shares, so only the guarantee holds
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
	blanket int           // further requests to every node, at the instant of each clump
	workers int           // in place of clumps: each sends its next request when its last has ended
}

// Workloads returns every workload, at full size.
func Workloads() []Workload {
	const s = time.Second
	perMinute := func(w Workload) Workload {
		w.rate, w.window, w.amount = "rate: 100/min", time.Minute, 100
		return w
	}
	return []Workload{
		perMinute(Workload{Name: "public-api", length: 10 * s, mayWait: 0.05, groups: []group{
			{clients: 30000, clumps: 0.5, size: 1},                   // steady
			{clients: 10000, clumps: 0.1, size: 20, spread: 50 * ms}, // page loads
			{clients: 100, clumps: 140, size: 1},                     // retry loops
			{clients: 20, size: 500, spread: 20 * ms},                // a job that fans out
		}}),
		perMinute(Workload{Name: "page-loads", length: 15 * s, mayWait: 0.55, groups: []group{
			{clients: 15000, clumps: 0.07, size: 8, spread: 5 * ms, sticky: true},
			{clients: 5, size: 4000},
		}}),
		perMinute(Workload{Name: "fan-out", length: 20 * s, mayWait: 0.4, groups: []group{
			{clients: 500, size: 400, spread: 20 * ms},
			{clients: 500, size: 90, spread: 20 * ms},
		}}),
		{Name: "model-tokens", rate: "rate: 100000/min", window: time.Minute, amount: 100000, length: 20 * s, mayWait: 1, groups: []group{
			{clients: 5000, clumps: 0.2, size: 1, cost: 4000},
			{clients: 5, size: 1200, spread: 5 * ms, cost: 4000},
		}},
		{Name: "per-second", rate: "rate: 20/s", window: s, amount: 20, length: 10 * s, mayWait: 0.25, groups: []group{
			{clients: 1000, clumps: 8, size: 1},
			{clients: 50, clumps: 200, size: 1},
		}},
		{Name: "after-a-spike", rate: "rate: 10/s", window: s, amount: 10, length: 12 * s, unscored: 6 * s, mayWait: 1, groups: []group{
			{clients: 600, every: 125 * ms, size: 1, spike: 20},
		}},
		{
			Name: "token-bucket", rate: "rate: 100/s, burst: 100, algorithm: token-bucket", window: s, amount: 200, length: 10 * s, mayWait: 0.25,
			groups: []group{{clients: 150, clumps: 80, size: 1}, {clients: 10, clumps: 1000, size: 1}},
		},
		{Name: "login", rate: "rate: 5/min", window: time.Minute, amount: 5, length: 20 * s, mayWait: 1, groups: []group{
			{clients: 10000, clumps: 0.05, size: 1},
			{clients: 300, size: 50, spread: 20 * ms},
		}},
		{Name: "site-90%", rate: "rate: 20000/s", window: s, amount: 20000, length: 10 * s, mayWait: 0.01, groups: []group{
			{clients: 1, clumps: 18000, size: 1},
		}},
		{Name: "site-200%", rate: "rate: 10000/s", window: s, amount: 10000, length: 10 * s, groups: []group{
			{clients: 1, clumps: 20000, size: 1},
		}},
		{Name: "in-flight", slots: 20, length: 10 * s, service: 50 * ms, mayWait: 1, groups: []group{
			{clients: 100, clumps: 100, size: 1},
			{clients: 5, clumps: 1000, size: 1},
		}},
		{Name: "worker-pools", slots: 4, length: 10 * s, service: 30 * ms, mayWait: 1, groups: []group{
			{clients: 50, workers: 4},
		}},
		perMinute(Workload{Name: "two-limits", slots: 10, length: 10 * s, service: 10 * ms, mayWait: 1, groups: []group{
			{clients: 3000, clumps: 0.3, size: 6, spread: 5 * ms},
			{clients: 30, clumps: 500, size: 1},
			{clients: 30, size: 1000, spread: 2 * ms},
		}}),
		perMinute(Workload{Name: "timed", length: 4 * s, timed: true, groups: []group{
			{clients: 40, size: 200, sticky: true, blanket: 1},
			{clients: 40, size: 200, sticky: true, blanket: 2},
			{clients: 40, size: 200, sticky: true, blanket: 5},
		}}),
	}
}

// policy returns the workload's limits as a file has them.
func (w Workload) policy() []byte {
	text := []byte("limits:\n")
	if w.rate != "" {
		text = fmt.Appendf(text, "- {name: rate, by: token, %s}\n", w.rate)
	}
	if w.slots > 0 {
		text = fmt.Appendf(text, "- {name: slots, by: token, concurrency: %d}\n", w.slots)
	}
	return text
}
