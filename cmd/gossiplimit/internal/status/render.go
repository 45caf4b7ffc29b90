package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/gossiplimit/gossiplimit/node"
)

// page is text for a terminal. All that is written to it is escaped.
type page struct{ strings.Builder }

func (p *page) line(text string) { p.WriteString(escape(text) + "\n") }

// table writes nothing if there are no rows.
func (p *page) table(heading []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	p.line("")
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{heading}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = escape(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	w.Flush()
}

// render shows decisions a second too, if there is an earlier view.
func render(v, last *view) string {
	var p page
	p.summary(v)
	p.members(v.Members)
	p.limits(v, last)
	p.keys("HOTTEST HERE", "CHECKS/S", v.Hottest)
	p.keys("MOST REFUSED HERE", "REFUSALS/S", v.MostRefused)
	p.line("")
	if len(v.Problems) == 0 {
		p.line("No problem found.")
	}
	for _, problem := range v.Problems {
		p.line("! " + problem.Advice)
		if problem.Detail != "" {
			p.line("  Here: " + problem.Detail + ".")
		}
	}
	if v.Partial {
		p.line("")
		p.line("This is what /metrics gives. With -admin-token-file you also see each member's address, round trip")
		p.line("and policy version, the hottest and most refused keys, and the figures behind each problem.")
	}
	return p.String()
}

func (p *page) summary(v *view) {
	state := "ready"
	if !v.Ready {
		state = "not ready"
	}
	if !v.Partial {
		state += ", up " + seconds(v.UptimeSeconds).Round(time.Second).String()
	}
	p.line(fmt.Sprintf("Node     %s; %d of %d keys", state, v.Keys, v.MaxKeys))
	cluster := "1 member"
	if v.MemberCount != 1 {
		cluster = fmt.Sprintf("%d members; slowest round trip %s, worst sync lag %s",
			v.MemberCount, brief(v.SlowestTripSeconds), brief(v.WorstSyncLagSeconds))
	}
	p.line("Cluster  " + cluster)
	policy := v.Policy.Version + ", set by " + v.Policy.Source
	if !v.Policy.Changed.IsZero() {
		policy += " at " + v.Policy.Changed.Local().Format("2006-01-02 15:04:05 MST")
	}
	p.line(fmt.Sprintf("Policy   %s; overrides: %d", policy, v.Overrides))
}

func (p *page) members(members []node.MemberStatus) {
	var rows [][]string
	for _, m := range members {
		state, trip, lag := "ready", brief(m.RoundTripSeconds), brief(m.SyncLagSeconds)
		switch {
		case m.Self:
			state, trip, lag = "this node", "-", "-"
		case m.Silent:
			state = "silent"
		case !m.Ready:
			state = "starting"
		}
		policy := cmp.Or(m.PolicyVersion, "-")
		if m.OwnVersion != m.PolicyVersion {
			policy += " (its own is " + m.OwnVersion + ")"
		}
		rows = append(rows, []string{m.Addr, state, trip, lag, policy})
	}
	p.table([]string{"MEMBER", "STATE", "ROUND TRIP", "SYNC LAG", "POLICY"}, rows)
}

func (p *page) limits(v, last *view) {
	seen := map[string]uint64{"allowed": 0, "limited": 0}
	for _, l := range v.Limits {
		maps.Copy(seen, l.Decisions)
	}
	results := slices.Sorted(maps.Keys(seen))
	earlier := map[string]map[string]uint64{}
	if last != nil {
		for _, l := range last.Limits {
			earlier[l.Name] = l.Decisions
		}
	}
	var rows [][]string
	for _, l := range v.Limits {
		row := []string{l.Name}
		for _, result := range results {
			count := l.Decisions[result]
			cell := strconv.FormatUint(count, 10)
			// A count that fell belongs to a node that has restarted.
			if before := earlier[l.Name][result]; last != nil && count >= before {
				cell += fmt.Sprintf(" (%.1f/s)", float64(count-before)/v.At.Sub(last.At).Seconds())
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	heading := []string{"DECISIONS HERE"}
	for _, result := range results {
		heading = append(heading, strings.ToUpper(result))
	}
	p.table(heading, rows)
}

func (p *page) keys(title, unit string, keys []node.HotKey) {
	var rows [][]string
	for _, k := range keys {
		rows = append(rows, []string{k.Subject, k.Limit, fmt.Sprintf("~%.0f", k.PerSecond)})
	}
	p.table([]string{title, "LIMIT", unit}, rows)
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func brief(s float64) string {
	if d := seconds(s); d < 10*time.Millisecond {
		return d.Round(10 * time.Microsecond).String()
	}
	return seconds(s).Round(time.Millisecond).String()
}

// escape spells out what would move the cursor or turn text around.
func escape(text string) string {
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
