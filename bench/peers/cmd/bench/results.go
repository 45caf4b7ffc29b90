package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/gossiplimit/gossiplimit/bench"
	"github.com/gossiplimit/gossiplimit/bench/peers/chart"
	"github.com/gossiplimit/gossiplimit/bench/peers/shared"
)

// results keeps every round's figures, in the order in which they first came.
type results struct{ sections []*section }

// section is the rows of one part.
type section struct {
	part          string
	rows, columns []string
	values        map[[2]string][]float64
	// failed has the columns that lack a round. The others would flatter them.
	failed map[string]bool
}

func (r *results) find(part string) *section {
	if i := slices.IndexFunc(r.sections, func(s *section) bool { return s.part == part }); i >= 0 {
		return r.sections[i]
	}
	return &section{part: part, values: map[[2]string][]float64{}, failed: map[string]bool{}}
}

func (r *results) open(part, column string) *section {
	s := r.find(part)
	r.sections, s.columns = include(r.sections, s), include(s.columns, column)
	return s
}

func include[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (r *results) add(part, column string, figures []bench.Figure) {
	s := r.open(part, column)
	for _, f := range figures {
		cell := [2]string{f.Name, column}
		s.rows, s.values[cell] = include(s.rows, f.Name), append(s.values[cell], f.Value)
	}
}

func (r *results) fail(part, column string) { r.open(part, column).failed[column] = true }

// median returns NaN for a figure that was not measured, which carries through to
// any ratio made from it.
func (r *results) median(part, row, column string) float64 {
	s := r.find(part)
	if values := s.values[[2]string{row, column}]; len(values) > 0 && !s.failed[column] {
		return bench.Median(values)
	}
	return math.NaN()
}

func (r *results) print(out io.Writer, part string, sc scale) {
	s := r.find(part)
	fmt.Fprintf(out, "\n%s\n", sc.method(part))
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(w, "%-50s\t%s\trounds\t\n", strings.ToUpper(part), strings.Join(s.columns, "\t"))
	for _, row := range s.rows {
		fmt.Fprintf(w, "%-50s\t", row)
		var rounds []string
		for _, column := range s.columns {
			text := "failed"
			if value := r.median(part, row, column); !math.IsNaN(value) {
				text = chart.Number(value)
			}
			fmt.Fprintf(w, "%s\t", text)
			rounds = append(rounds, strconv.Itoa(len(s.values[[2]string{row, column}])))
		}
		if len(slices.Compact(slices.Clone(rounds))) == 1 {
			rounds = rounds[:1]
		}
		fmt.Fprintf(w, "%s\t\n", strings.Join(rounds, ","))
	}
	w.Flush()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return chart.Number(float64(n)) + " " + noun
}

// method says how a part's figures come about.
func (s scale) method(part string) string {
	t, m := s.Throughput, s.Memory
	return map[string]string{
		"local": "One process, known keys in one shuffled order. Time is that of a run over all of its checks.",
		"speed": fmt.Sprintf("%d instances, %s. Times and bytes are of an open loop of %s/s for %v. \"call\" is from the call\n"+
			"to its return. \"due\" is from the scheduled instant: it adds all queueing, and up to 1 ms of the load's own timer.\n"+
			"Bytes are all that crossed loopback, with headers and acks. Checks/s are of closed loops for %v, and\n"+
			"\"until synced\" adds the time to clear the backlog.",
			shared.Nodes, count(s.shared.Keys, "key"), count(s.shared.Rate, "check"), s.shared.Duration, s.shared.Duration/2),
		"mixed": fmt.Sprintf("%d instances, %d s, a limit of 100 an hour for each client. Honest clients are steady, load pages, or send 90\n"+
			"in a second. Greedy ones retry 140 times a second, or send 400 in 20 ms. Bytes are all that crossed loopback.",
			shared.Nodes, s.mix.Seconds),
		"zones": fmt.Sprintf("%d instances in three zones, %s/s over %s. Bytes are before encryption and headers. Ours are\n"+
			"simulated. Redis's are its own count of commands and replies, for the %d instances outside its zone, with no replica.",
			t.Nodes, count(t.Rate, "check"), count(t.Keys, "key"), elsewhere(t.Nodes, 0)),
		"floods": fmt.Sprintf("One key with a limit of 100 an hour, over %d instances.", shared.Nodes),
		"kill":   "50 of 100 are spent, SIGKILL ends the key's owner, Redis or a node of ours, and 1,000 checks/s follow for 2 s.",
		"cluster": fmt.Sprintf("%d real nodes, %s/s over %s for %v, then every count compared. CPU is the whole process's.",
			t.Nodes, count(t.Rate, "check"), count(t.Keys, "key"), t.Duration),
		"catchup": fmt.Sprintf("A new node copies %s from one that takes %s/s. The checks are the donor's.",
			count(s.CatchUp.Keys, "key"), count(s.CatchUp.Rate, "check")),
		"stalls": fmt.Sprintf("%s, %s/s for %v, with sweeps, sync and snapshots. The control is a node of one key\nin the same process, with none of those.",
			count(s.Stalls.Keys, "key"), count(s.Stalls.Rate, "check"), s.Stalls.Duration),
		"memory": fmt.Sprintf("Heap on each of %d simulated nodes with %s. All spend on a busy key in every slice of its minute.",
			m.Nodes, count(m.Keys, "key")),
		"soak": fmt.Sprintf("%d real nodes, %s/s on ever new keys for %v: the second quarter, and the last.",
			s.Soak.Nodes, count(s.Soak.Rate, "check"), s.Soak.Duration),
		"serve":  "Forward-auth under wrk, 32 connections, one client. The baseline is net/http with the same timeouts, which\nrepeats the headers of one of serve's answers.",
		"api":    "One node's HTTP API under wrk, 32 connections, 1,000 keys, one check a call.",
		"replay": fmt.Sprintf("A combined log of %s on one simulated node.", count(s.lines, "line")),
	}[part]
}
