package demo

import (
	"fmt"
	"io"
	"strings"
	"time"
)

const barWidth = 45

// result is what was measured in one setup.
type result struct {
	setup   setup
	tallies [clients]tally
}

func printIntro(w io.Writer, o options) {
	fmt.Fprintf(w, "%d instances on this machine, and a limit of %d a minute for each client.\n\n", o.nodes, o.limit)
	for client, how := range [clients]string{
		steady: fmt.Sprintf("over %v, to each instance in turn", o.steadyFor),
		burst:  "at once, to one instance",
		flood:  "at once, over all instances",
	} {
		fmt.Fprintf(w, "  %-6s  sends %d %s\n", clientName(client), o.requests(client), how)
	}
	fmt.Fprintln(w, "\nThe same traffic, over real HTTP, three times:")
}

// printResults takes the run with the hold to be the last.
func printResults(w io.Writer, o options, results []result) error {
	var b strings.Builder
	table := func(title string, cell func(tally) string) {
		fmt.Fprintf(&b, "\n%-22s", title)
		for _, r := range results {
			fmt.Fprintf(&b, "%19s", r.setup.name)
		}
		for client := range clients {
			fmt.Fprintf(&b, "\n  %-20s", clientName(client))
			for _, r := range results {
				fmt.Fprintf(&b, "%19s", cell(r.tallies[client]))
			}
		}
		b.WriteString("\n")
	}
	table("Allowed", func(t tally) string { return fmt.Sprintf("%d of %d", t.allowed, len(t.checks)) })
	table("Check time, p50 / p99", func(t tally) string { return brief(t.percentile(50)) + " / " + brief(t.percentile(99)) })

	b.WriteString("\nWhat the flood got\n")
	bar := func(name string, allowed int) {
		length := (allowed*barWidth + o.requests(flood)/2) / o.requests(flood)
		fmt.Fprintf(&b, "  %-13s  %s %d\n", name, strings.Repeat("█", length), allowed)
	}
	for _, r := range results {
		bar(r.setup.name, r.tallies[flood].allowed)
	}
	bar("(the limit)", o.limit)

	b.WriteString("\n" + o.judge(results[len(results)-1].tallies[flood].allowed) + "\n")
	_, err := io.WriteString(w, b.String())
	return err
}

// judge sets what the flood got with the hold against the bounds of docs/guarantee.md.
func (o options) judge(got int) string {
	const exactBelow = 20
	quick, slow := o.limit+max(o.limit/10, 2*(o.nodes-1)), 2*o.limit
	if o.limit < exactBelow {
		slow = o.limit
	}
	quick = min(quick, slow)
	text := fmt.Sprintf("With the hold the flood got %d, ", got)
	switch {
	case got <= quick:
		return text + fmt.Sprintf("within the bound of %d for %d instances.", quick, o.nodes)
	case got <= slow:
		return text + fmt.Sprintf("within the bound of %d for slow answers.\nWhere they come within 1.8 ms, the bound is %d.", slow, quick)
	}
	return text + fmt.Sprintf("over the bound of %d.\nThe bound needs -max-hold auto, and the flood's home to answer within 125 ms.", slow)
}

// percentile is by nearest rank.
func (t tally) percentile(p int) time.Duration { return t.checks[(len(t.checks)*p+99)/100-1] }

func brief(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return fmt.Sprintf("%d µs", d.Round(time.Microsecond).Microseconds())
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
}
