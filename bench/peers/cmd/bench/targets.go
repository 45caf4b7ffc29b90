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
	atLeast relation = "at least"
)

type target struct {
	what     string
	value    float64
	relation relation
	bound    float64
}

func (t target) met() bool {
	return t.relation == atMost && t.value <= t.bound || t.relation == atLeast && t.value >= t.bound
}

func targets(r *results, s scale) []target {
	ours := func(part, row string) float64 { return r.median(part, row, shared.Ours) }
	rate := func(column string) float64 {
		with := func(workers int) float64 { return r.median("speed", shared.RateName(s.shared.Keys, workers), column) }
		return max(with(shared.FewWorkers), with(shared.ManyWorkers))
	}
	return append(localTargets(r, s), []target{
		// A key must not grow: these two bounds are its bytes in the last release.
		{"B a key that one node spent on once", math.Round(ours("memory", "B a key, spent on once")), atMost, 126},
		{"B a key that all 20 spend on all minute", math.Round(ours("memory", "B a busy key")), atMost, 504},
		{"checks/s over redis_rate's", rate(shared.Ours) / rate(shared.Redis), atLeast, 10},
		{"checks/s over Gubernator GLOBAL's", rate(shared.Ours) / rate(shared.Global), atLeast, 20},
		{"redis_rate's p50 over ours", r.median("speed", "call p50 µs", shared.Redis) / ours("speed", "call p50 µs"), atLeast, 50},
		{"cluster: % of a core a node", ours("cluster", "% of a core a node"), atMost, 3},
		{"bytes between zones over the last release's", r.median("zones", zoneBytes, withZone) / r.median("zones", zoneBytes, lastRelease), atMost, 0.25},
		{"checks over 2 ms, against the idle control's", ours("stalls", "checks over 2 ms"), atMost, ours("stalls", "control's checks over 2 ms")},
		{"forward-auth's requests/s over a bare server's", ours("serve", "requests/s") / r.median("serve", "requests/s", bareServer), atLeast, 0.9},
		{"the HTTP API's checks/s over Gubernator's", ours("api", "checks/s") / r.median("api", "checks/s", shared.Gubernator), atLeast, 1},
	}...)
}

func localTargets(r *results, s scale) (list []target) {
	for _, t := range []struct {
		keys  int
		bound float64
	}{{s.keys[0], 1.25}, {s.keys[1], 1}} {
		for goroutines := 1; goroutines <= 2; goroutines++ {
			nanos := func(column string) float64 { return r.median("local", timeName(t.keys, goroutines), column) }
			what := fmt.Sprintf("Allow over go-limiter or x/time/rate, %s, %s", count(t.keys, "key"), count(goroutines, "goroutine"))
			list = append(list, target{what, nanos(local.Ours) / min(nanos(local.GoLimiter), nanos(local.TimeRate)), atMost, t.bound})
		}
	}
	return list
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
