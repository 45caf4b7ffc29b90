package replay

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

const (
	lineWidth = 80
	// widestClient keeps a list of clients within the line.
	widestClient = 44
)

func commas(n int) string { return message.NewPrinter(language.English).Sprint(n) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return commas(n) + " " + noun
}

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

// shorten keeps both ends, since either may be what tells two names apart.
func shorten(text string, width int) string {
	runes := []rune(text)
	if len(runes) <= width {
		return text
	}
	keep := (width - 3) / 2
	return string(runes[:keep]) + "..." + string(runes[len(runes)-keep:])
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
type page struct{ strings.Builder }

func (rep *report) print(w io.Writer) error {
	var p page
	p.totals(rep)
	p.limits(rep)
	if len(rep.MostRefused) > 0 {
		p.clients("Most refused", rep.MostRefused, rep)
	}
	if len(rep.Busiest) > 0 {
		p.clients("Busiest", rep.Busiest, rep)
	}
	p.peaks(rep)
	p.inFlight(rep)
	if len(rep.Notes) > 0 {
		p.WriteString("\nNotes\n")
	}
	for _, note := range rep.Notes {
		p.wrap("- ", note)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *page) totals(rep *report) {
	fmt.Fprintf(p, "%s from %s, on %s\n%s to %s UTC\n", plural(rep.Requests, "request"), plural(rep.Clients, "client"),
		plural(rep.Nodes, "node"), rep.From.Format(time.DateTime), rep.To.Format(time.DateTime))
	p.source(rep)
	rows := [][]string{
		{"Admitted", commas(rep.Admitted), share(rep.Admitted, rep.Requests)},
		{"Refused", commas(rep.Refused), share(rep.Refused, rep.Requests)},
		{"Clients refused", commas(rep.RefusedClients), share(rep.RefusedClients, rep.Clients)},
	}
	if rep.Exempt > 0 {
		rows = append(rows, []string{"Under no enforced limit", commas(rep.Exempt), share(rep.Exempt, rep.Requests)})
	}
	if rep.Nodes > 1 {
		rows = append(rows, []string{"Waited for peers", commas(rep.Held), share(rep.Held, rep.Requests)})
	}
	p.table(rows, false)
	if rep.Skipped == 0 {
		return
	}
	fmt.Fprintf(p, "\nSkipped %s\n", plural(rep.Skipped, "unreadable line"))
	for _, s := range rep.FirstSkips {
		p.wrap("  ", s.String())
	}
	if more := rep.Skipped - len(rep.FirstSkips); more > 0 {
		fmt.Fprintf(p, "  and %s more\n", commas(more))
	}
}

// source says how the log was read.
func (p *page) source(rep *report) {
	var formats []string
	for _, f := range rep.Formats {
		text := f.Name
		if len(rep.Formats) > 1 {
			text += " (" + commas(f.Requests) + ")"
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
		rows = append(rows, []string{"  " + l.Name, commas(l.Requests), commas(l.Refused), commas(l.RefusedClients)})
	}
	p.table(rows, false)
}

func (p *page) clients(title string, clients []clientReport, rep *report) {
	rows := [][]string{{title, "requests", "refused", "in shadow"}}
	for _, c := range clients {
		rows = append(rows, []string{"  " + shorten(c.Client, widestClient), commas(c.Requests), commas(c.Refused), commas(c.Shadowed)})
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
					decimals(f.Implied, 2), commas(int(f.Peak)),
				})
			}
		}
	}
	p.table(append(rows, []string{"  (whole log)", "", "", "", commas(int(rep.PeakInFlight))}), false)
}

// table sets the first column flush left and the others flush right, which
// text/tabwriter cannot. A last column of names is flush left, and cut to the line.
func (p *page) table(rows [][]string, namesLast bool) {
	const narrowestName = 19 // a short digest
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	p.WriteString("\n")
	for _, row := range rows {
		line := fmt.Sprintf("%-*s", widths[0], row[0])
		for i := 1; i < len(row); i++ {
			if namesLast && i == len(row)-1 {
				line += "  " + shorten(row[i], max(narrowestName, lineWidth-2-utf8.RuneCountInString(line)))
			} else {
				line += fmt.Sprintf("  %*s", widths[i], row[i])
			}
		}
		p.WriteString(line + "\n")
	}
}

// wrap writes a paragraph, hanging from a bullet.
func (p *page) wrap(bullet, text string) {
	line := bullet
	for i, word := range strings.Fields(text) {
		switch {
		case i == 0:
		case len(line)+1+len(word) > lineWidth:
			p.WriteString(line + "\n")
			line = strings.Repeat(" ", len(bullet))
		default:
			line += " "
		}
		line += word
	}
	p.WriteString(line + "\n")
}
