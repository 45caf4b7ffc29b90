package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
)

// Page is text for a terminal. All that is written to it is escaped.
type Page struct{ strings.Builder }

// Line writes one line.
func (p *Page) Line(text string) { p.WriteString(Escape(text) + "\n") }

// Linef formats one line.
func (p *Page) Linef(format string, args ...any) { p.Line(fmt.Sprintf(format, args...)) }

// Print sends the page to w, less a blank line at its top.
func (p *Page) Print(w io.Writer) error {
	_, err := io.WriteString(w, strings.TrimPrefix(p.String(), "\n"))
	return err
}

// Table writes a blank line and a table, or nothing if there are no rows.
func (p *Page) Table(heading []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	p.Line("")
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{heading}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Escape(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	w.Flush()
}

// Escape spells out what would move the cursor or turn text around.
func Escape(text string) string {
	return replaceUnprintable(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

// escapeJSON does the same to compact JSON, which may hold C1 controls as they are.
func escapeJSON(text string) string {
	return replaceUnprintable(text, func(r rune) (escaped string) {
		for _, unit := range utf16.Encode([]rune{r}) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

func replaceUnprintable(text string, with func(rune) string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(with(r))
		}
	}
	return b.String()
}

// PrintJSON writes a value as one line that is safe for a terminal.
func PrintJSON[T any](w io.Writer, value T) error {
	line, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(w, escapeJSON(string(line)))
	}
	return err
}
