package operate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/adminapi"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/why"
)

const aboutWhy = `[flags] CLIENT

Shows a client's refusals on all members: when, under which limit and terms, how many,
and for what reason. They include those of its tokens, its users and its addresses.`

const minuteLayout = "2006-01-02 15:04 MST"

// Why runs the subcommand.
func Why(ctx context.Context, args []string, std cli.IO) error {
	c := newCommand("why", aboutWhy, std)
	since := c.flags.String("since", "1h", "`time` to look back, such as 15m, 6h or 1d")
	if err := c.parse(args); err != nil {
		return err
	}
	if !c.namesClient() {
		return cli.Usage(errNoClient)
	}
	body := adminapi.WhyBody{Target: c.target, Since: *since}
	return call(ctx, c, "POST v1/why", body, func(p *cli.Page, r *why.Report) {
		showReport(p, r, *since)
		if c.target.Address != "" && len(r.Refusals) == 0 {
			note(p, "An address finds only what was counted by it. Ask also for the client's name, its token, or the value that a limit counts by.")
		}
	})
}

func showReport(p *cli.Page, r *why.Report, since string) {
	p.Linef("In the last %s, on %d of %d members: %s.", since, r.Members-len(r.Unanswered), r.Members, totals(r.Refusals))
	var rows [][]string
	for _, c := range r.Refusals {
		reason := c.Reason
		if c.Shadow {
			reason += " (shadow: admitted)"
		}
		rows = append(rows, []string{
			c.Minute.Local().Format(minuteLayout), c.Limit, c.Subject, number(c.Count), reason,
			cmp.Or(c.Terms.String(), "-"), c.From, strconv.Itoa(c.Members),
		})
	}
	p.Table([]string{"MINUTE", "LIMIT", "COUNTED AS", "REFUSED", "REASON", "TERMS", "TERMS FROM", "MEMBERS"}, rows)
	showCounters(p, "NOW", r.Counters)
	showNotes(p, r.Overrides, r.Unanswered)
	if !r.Since.IsZero() {
		note(p, "This is complete only since "+r.Since.Local().Format("2006-01-02 15:04:05 MST")+". Members have started or gone, and a member's refusals end with it.")
	}
	if r.NoLookup > 0 {
		note(p, number(r.NoLookup)+" other refusals went without their plan lookup, so no client's name finds them. Ask for the token or the address.")
	}
	if !r.KnownSince.IsZero() {
		note(p, "Some refusals of known clients before "+r.KnownSince.Local().Format(minuteLayout)+" are not kept.")
	}
	if !r.StrangersSince.IsZero() {
		note(p, "Some refusals of addresses, keys and unknown tokens before "+r.StrangersSince.Local().Format(minuteLayout)+" are not kept.")
	}
}

// totals sums by limit, since one request may be refused by several.
func totals(counts []why.Count) string {
	sums := make(map[string]int64)
	for _, c := range counts {
		if c.Shadow {
			sums[c.Limit+" (shadow)"] += c.Count
		} else {
			sums[c.Limit] += c.Count
		}
	}
	var parts []string
	for _, limit := range slices.Sorted(maps.Keys(sums)) {
		parts = append(parts, fmt.Sprintf("%d refused by %s", sums[limit], limit))
	}
	return cmp.Or(strings.Join(parts, ", "), "no refusals")
}

func showCounters(p *cli.Page, title string, counters []why.Counter) {
	var rows [][]string
	for i := range counters {
		rows = append(rows, counterRow(&counters[i]))
	}
	p.Table(counterHeading(title), rows)
}

func counterHeading(title string) []string {
	return []string{title, "COUNTED AS", "USED", "LEFT", "MORE IN", "TERMS"}
}

func counterRow(c *why.Counter) []string {
	if c.BannedForSeconds > 0 {
		return []string{c.Limit, c.Subject, "banned", "0", wait(c.BannedForSeconds), cmp.Or(c.Terms.String(), "-")}
	}
	if c.Remaining == node.Unlimited {
		return []string{c.Limit, c.Subject, number(c.Used), "-", "-", "unlimited"}
	}
	return []string{c.Limit, c.Subject, number(c.Used), number(c.Remaining), wait(c.ResetAfterSeconds), c.Terms.String()}
}

func showNotes(p *cli.Page, overrides []why.Override, unanswered []string) {
	for _, o := range overrides {
		state := "has an override"
		if o.Block {
			state = "is blocked"
		}
		text := fmt.Sprintf("%s %s under %s until %s", o.Subject, state, cmp.Or(o.Limit, "every limit"), o.Until.Local().Format(minuteLayout))
		if o.Reason != "" {
			text += " (" + o.Reason + ")"
		}
		note(p, text+". To end that: gossiplimit override -remove "+o.ID)
	}
	if len(unanswered) > 0 {
		note(p, "No answer from "+strings.Join(unanswered, ", ")+". Refusals there are left out.")
	}
}

func note(p *cli.Page, text string) {
	p.Line("")
	p.Line("! " + text)
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

func wait(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	switch {
	case d <= 0:
		return "-"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
