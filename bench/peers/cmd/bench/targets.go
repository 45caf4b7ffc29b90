package main

import (
	"fmt"
	"io"
	"math"
	"text/tabwriter"

	"github.com/gossiplimit/gossiplimit/bench/peers/chart"
	"github.com/gossiplimit/gossiplimit/bench/peers/local"
	"github.com/gossiplimit/gossiplimit/bench/peers/shared"
)

type relation string

const (
	atMost  relation = "at most"
	under   relation = "under"
	atLeast relation = "at least"
)

type target struct {
	what     string
	value    float64
	relation relation
	bound    float64
}

func (t target) met() bool {
	return t.relation == atMost && t.value <= t.bound || t.relation == under && t.value < t.bound ||
		t.relation == atLeast && t.value >= t.bound
}

func targets(r *results, s scale) []target {
	ours := func(part, row string) float64 { return r.median(part, row, shared.Ours) }
	// Each contender is taken with the number of workers that suits it.
	rate := func(column string) float64 {
		with := func(workers int) float64 { return r.median("rate", shared.RateName(s.shared.Keys, workers), column) }
		return max(with(s.workers[0]), with(s.workers[1]))
	}
	return append(localTargets(r, s), []target{
		{"B a key that one node spent on once", ours("memory", "B a key, spent on once"), atMost, 128},
		{"B a key that all 20 spend on all minute", ours("memory", "B a busy key"), atMost, 512},
		{"checks/s over redis_rate's", rate(shared.Ours) / rate(shared.Redis), atLeast, 20},
		{"checks/s over Gubernator GLOBAL's", rate(shared.Ours) / rate(shared.Global), atLeast, 20},
		{"redis_rate's p50 over ours", r.median("latency", "call p50 µs", shared.Redis) / ours("latency", "call p50 µs"), atLeast, 50},
		{"cluster: p99 of a check, µs", ours("cluster", "call p99 µs"), under, 100},
		{"cluster: p99.9 of a check, µs", ours("cluster", "call p99.9 µs"), under, 2000},
		{"cluster: sync KB/s a node", ours("cluster", "sync KB/s a node"), under, 1250},
		{"cluster: % of a core a node", ours("cluster", "% of a core a node"), under, 5},
		{"cluster: KB/s of an idle node", ours("cluster", "idle sync KB/s a node"), under, 5},
		{"cluster: s to agree on every count", ours("cluster", "s to agree"), atMost, 1},
		{"s for a new node to catch up", ours("catchup", "s to catch up"), under, 10},
		{"its donor's p99, µs", ours("catchup", "call p99 µs"), under, 2000},
		{"slowest check amid sweeps, sync and snapshots, µs", ours("stalls", "slowest µs"), under, 2000},
		{"serve's requests/s over net/http's", r.median("serve", "requests/s", "serve") / r.median("serve", "requests/s", bareServer), atLeast, 0.9},
		{"s to replay " + count(s.lines, "line"), ours("replay", "s"), under, 10},
	}...)
}

func localTargets(r *results, s scale) (list []target) {
	ours := func(row string) float64 { return r.median("local", row, local.Ours) }
	one, many, tenfold := s.keys[0], s.keys[1], s.keys[2]
	for _, t := range []struct {
		keys  int
		bound float64
	}{{many, 1}, {one, 1.25}} {
		for goroutines := 1; goroutines <= 2; goroutines++ {
			row, fastest := timeName(t.keys, goroutines), math.Inf(1)
			for _, peer := range local.Contenders()[1:] {
				fastest = min(fastest, r.median("local", row, peer.Name))
			}
			what := fmt.Sprintf("Allow over the fastest peer, %s, %s", count(t.keys, "key"), count(goroutines, "goroutine"))
			list = append(list, target{what, ours(row) / fastest, atMost, t.bound})
		}
	}
	return append(list,
		// The count is of the whole process, so a node's periodic work keeps it above 0.
		target{"allocations a check", max(ours(allocsName(one)), ours(allocsName(many))), under, 0.01},
		target{"time of a check with ten times the keys", ours(timeName(tenfold, 1)) / ours(timeName(many, 1)), atMost, 2},
		target{"memory with ten times the keys", 10 * ours(bytesName(tenfold)) / ours(bytesName(many)), atMost, 10},
	)
}

func printTargets(out io.Writer, list []target, quick bool) {
	fmt.Fprintln(out, "\nTARGETS")
	if quick {
		fmt.Fprintln(out, "With -quick the loads are not those of the targets, so these verdicts mean nothing.")
	}
	w, unmeasured := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), 0
	for _, t := range list {
		verdict := "MISSED"
		if math.IsNaN(t.value) {
			unmeasured++
			continue
		} else if t.met() {
			verdict = "met"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s %s\n", verdict, t.what, chart.Number(t.value), t.relation, chart.Number(t.bound))
	}
	w.Flush()
	if unmeasured > 0 {
		fmt.Fprintf(out, "Not measured: %d of %d.\n", unmeasured, len(list))
	}
}
