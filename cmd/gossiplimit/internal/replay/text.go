package replay

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

// lineWidth is where paragraphs wrap.
const lineWidth = 80

// share never rounds a part to none or to all.
func share(part, whole int) string {
	switch value := 100 * float64(part) / float64(whole); {
	case part > 0 && value < 0.1:
		return "<0.1%"
	case part < whole && value > 99.9:
		return ">99.9%"
	default:
		return fmt.Sprintf("%.1f%%", value)
	}
}

// decimals never rounds something to nothing.
func decimals(value float64, places int) string {
	if least := math.Pow10(-places); value > 0 && value < least {
		return fmt.Sprintf("<%.*f", places, least)
	}
	return fmt.Sprintf("%.*f", places, value)
}

func tierName(l *limitReport, t *tierReport) string {
	switch {
	case t.Plan != "":
		return l.Name + ", plan " + cli.Escape(t.Plan)
	case t.Override != "":
		return l.Name + ", for " + cli.Escape(t.Override)
	}
	return l.Name
}

// page is the report as text.
type page struct{ cli.Page }

func (rep *report) print(w io.Writer) error {
	var p page
	p.totals(rep)
	p.limits(rep)
	p.clients("Most refused", rep.MostRefused, rep)
	p.clients("Busiest", rep.Busiest, rep)
	p.peaks(rep)
	p.inFlight(rep)
	if len(rep.Notes) > 0 {
		p.WriteString("\nNotes\n")
	}
	for _, note := range rep.Notes {
		p.wrap("- ", note)
	}
	return p.Print(w)
}

func (p *page) totals(rep *report) {
	fmt.Fprintf(p, "%s from %s, on %s\n%s to %s UTC\n", cli.Count(rep.Requests, "request"), cli.Count(rep.Clients, "client"),
		cli.Count(rep.Nodes, "node"), rep.From.Format(time.DateTime), rep.To.Format(time.DateTime))
	p.source(rep)
	rows := [][]string{
		{"Admitted", cli.Commas(rep.Admitted), share(rep.Admitted, rep.Requests)},
		{"Refused", cli.Commas(rep.Refused), share(rep.Refused, rep.Requests)},
		{"Clients refused", cli.Commas(rep.RefusedClients), share(rep.RefusedClients, rep.Clients)},
	}
	if rep.Exempt > 0 {
		rows = append(rows, []string{"Under no enforced limit", cli.Commas(rep.Exempt), share(rep.Exempt, rep.Requests)})
	}
	if rep.Nodes > 1 {
		rows = append(rows, []string{"Waited for peers", cli.Commas(rep.Held), share(rep.Held, rep.Requests)})
	}
	p.table(rows, false)
	if rep.Skipped == 0 {
		return
	}
	fmt.Fprintf(p, "\nSkipped %s\n", cli.Count(rep.Skipped, "unreadable line"))
	for _, s := range rep.FirstSkips {
		p.wrap("  ", s.String())
	}
	if more := rep.Skipped - len(rep.FirstSkips); more > 0 {
		fmt.Fprintf(p, "  and %s more\n", cli.Commas(more))
	}
}

// source says how the log was read.
func (p *page) source(rep *report) {
	var formats []string
	for _, f := range rep.Formats {
		text := f.Name
		if len(rep.Formats) > 1 {
			text += " (" + cli.Commas(f.Requests) + ")"
		}
		switch {
		case f.StampsEnd:
			text += ", with each time taken as a request's end"
		case rep.PeakInFlight > 0:
			text += ", with each time taken as a request's start"
		}
		formats = append(formats, text)
	}
	p.wrap("Format: ", strings.Join(formats, "; "))
	if len(rep.Prefixes) > 0 {
		p.wrap("Prefixes removed: ", strings.Join(rep.Prefixes, ", "))
	}
	if len(rep.Missing) > 0 {
		p.wrap("Fields not found: ", strings.Join(rep.Missing, ", "))
	}
}

func (p *page) limits(rep *report) {
	rows := [][]string{{"By limit", "requests", "refused", "clients refused"}}
	for _, l := range rep.Limits {
		if l.Shadow {
			l.Name += " (shadow: would refuse)"
		}
		rows = append(rows, []string{"  " + l.Name, cli.Commas(l.Requests), cli.Commas(l.Refused), cli.Commas(l.RefusedClients)})
	}
	p.table(rows, false)
}

func (p *page) clients(title string, clients []clientReport, rep *report) {
	if len(clients) == 0 {
		return
	}
	rows := [][]string{{title, "requests", "refused", "in shadow"}}
	for _, c := range clients {
		rows = append(rows, []string{"  " + c.Client, cli.Commas(c.Requests), cli.Commas(c.Refused), cli.Commas(c.Shadowed)})
	}
	if !slices.ContainsFunc(rep.Limits, func(l limitReport) bool { return l.Shadow }) {
		for i := range rows {
			rows[i] = rows[i][:3]
		}
	}
	p.table(rows, false)
}

func (p *page) peaks(rep *report) {
	rows := [][]string{{"Limit needed", "now", "to spare " + rep.SparePercent.String(), "to spare all", "peak set by"}}
	for _, l := range rep.Limits {
		for _, t := range l.Tiers {
			rows = append(rows, []string{"  " + tierName(&l, &t), t.amountText(&t.Amount), t.amountText(t.Spare), t.amountText(t.Peak), t.PeakClient})
		}
	}
	if len(rows) > 1 {
		p.table(rows, true)
	}
}

func (p *page) inFlight(rep *report) {
	if rep.PeakInFlight == 0 {
		return
	}
	rows := [][]string{{"In flight", "rate", "mean duration", "rate implies", "peak seen"}}
	for _, l := range rep.Limits {
		for _, t := range l.Tiers {
			if f := t.InFlight; f != nil {
				rows = append(rows, []string{
					"  " + tierName(&l, &t), t.amountText(&t.Amount), decimals(f.MeanSeconds, 3) + " s",
					decimals(f.Implied, 2), cli.Commas(int(f.Peak)),
				})
			}
		}
	}
	p.table(append(rows, []string{"  (whole log)", "", "", "", cli.Commas(int(rep.PeakInFlight))}), false)
}

// table sets the first column flush left and the others flush right, which
// text/tabwriter cannot. A last column of names is flush left.
func (p *page) table(rows [][]string, namesLast bool) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	p.Line("")
	for _, row := range rows {
		line := fmt.Sprintf("%-*s", widths[0], row[0])
		for i := 1; i < len(row); i++ {
			if namesLast && i == len(row)-1 {
				line += "  " + row[i]
			} else {
				line += fmt.Sprintf("  %*s", widths[i], row[i])
			}
		}
		p.Line(line)
	}
}

// wrap writes a paragraph, hanging from a bullet.
func (p *page) wrap(bullet, text string) {
	line := bullet
	for i, word := range strings.Fields(text) {
		switch {
		case i == 0:
		case len(line)+1+len(word) > lineWidth:
			p.Line(line)
			line = strings.Repeat(" ", len(bullet))
		default:
			line += " "
		}
		line += word
	}
	p.Line(line)
}
