package check

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// mostListed is how many entries of a list are shown.
const mostListed = 4

func summarize(w *cli.Page, source *policy.Policy, p *compiled.Policy) {
	w.Linef("The policy is valid: %s, %s.", cli.Count(len(p.Limits), "limit"), cli.Count(len(p.Clients.Tokens), "token"))
	if p.CallSiteLimits {
		w.Line("A request may name a limit that is not listed, and give its terms.")
	}
	var rows [][]string
	for i, l := range p.Limits {
		written := &source.Limits[i]
		rows = append(rows, []string{l.Name, dimensions(l), terms(l.Tiers[0]), appliesTo(written), notes(written, l)})
	}
	w.Table([]string{"LIMIT", "BY", "TERMS", "APPLIES TO", "NOTES"}, rows)
}

func amount(t compiled.Tier) string {
	if t.Unlimited {
		return "unlimited"
	}
	return cli.Amount(t.Rule.Amount, t.Rule)
}

func terms(t compiled.Tier) string {
	text := amount(t)
	switch rule := t.Rule; {
	case t.Unlimited || rule.Algorithm == bucket.Concurrency:
	case rule.Algorithm == bucket.TokenBucket:
		text += fmt.Sprintf(" %v, burst %d", rule.Algorithm, rule.Capacity())
	case rule.Algorithm == bucket.LeakyBucket:
		text += fmt.Sprintf(" %v, queue %d", rule.Algorithm, max(0, rule.Capacity()-1))
	case rule.Location != nil && rule.Location.String() != "UTC":
		text += fmt.Sprintf(" %v in %v", rule.Algorithm, rule.Location)
	default:
		text += fmt.Sprintf(" %v", rule.Algorithm)
	}
	if t.Rule.Anchor != 0 {
		text += ", " + anchor(t.Rule)
	}
	if t.Priority != 0 {
		text += fmt.Sprintf(", priority %v", t.Priority)
	}
	return text
}

func anchor(r bucket.Rule) string {
	day := time.Unix(0, 0).UTC().AddDate(0, 0, r.Anchor)
	switch {
	case r.CalendarMonth:
		return fmt.Sprintf("from day %d", r.Anchor)
	case r.Window == 7*bucket.Day:
		return "from " + day.Weekday().String()
	}
	return "counted from " + day.Format(time.DateOnly)
}

func dimensions(l *compiled.Limit) string {
	var all []string
	for _, d := range l.Dimensions {
		all = append(all, d.String())
	}
	return strings.Join(all, " + ")
}

func appliesTo(l *policy.Limit) string {
	if l.Explicit {
		return "requests that name it"
	}
	return route(l.Match)
}

// consequences says what else a limit does with a request that it counts.
func consequences(l *compiled.Limit) (all []string) {
	if counted := statuses(l, compiled.StatusCounts); statuses(l, compiled.StatusGivesBack) != "" {
		all = append(all, "counts only "+counted)
	}
	if resets := statuses(l, compiled.StatusResets); resets != "" {
		all = append(all, "cleared by "+resets)
	}
	switch ban, bans := l.Ban, l.Ban.For > 0; {
	case bans && ban.UpTo > ban.For:
		all = append(all, fmt.Sprintf("bans for %s, doubling up to %s", span(ban.For), span(ban.UpTo)))
	case bans:
		all = append(all, "bans for "+span(ban.For))
	}
	var marks []string
	for _, percent := range l.NotifyAt {
		marks = append(marks, fmt.Sprintf("%d%%", percent))
	}
	if len(marks) > 0 {
		all = append(all, "notifies at "+list(marks))
	}
	if l.Hidden {
		all = append(all, "hidden")
	}
	return all
}

// statuses lists those that have an effect, with a run written as 400-499.
func statuses(l *compiled.Limit, effect compiled.StatusEffect) string {
	const lowest, highest = 100, 599
	var runs []string
	for status := lowest; status <= highest; status++ {
		if l.OnStatus(status) != effect {
			continue
		}
		first, text := status, strconv.Itoa(status)
		for status < highest && l.OnStatus(status+1) == effect {
			status++
		}
		if status > first {
			text += "-" + strconv.Itoa(status)
		}
		runs = append(runs, text)
	}
	return list(runs)
}

// span writes 1h in place of 1h0m0s.
func span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func route(m policy.Match) string {
	text := strings.Join(strings.Fields(strings.ToUpper(list(m.Methods))+" "+list(m.Hosts)+" "+list(m.Paths)), " ")
	return cmp.Or(text, "every request")
}

// notes only counts overrides, since a mistyped one may be a token.
func notes(source *policy.Limit, l *compiled.Limit) string {
	var all, plans []string
	for _, t := range l.Tiers {
		if t.Plan != "" {
			plans = append(plans, t.Plan+" "+amount(t))
		}
	}
	note := func(applies bool, text string) {
		if applies {
			all = append(all, text)
		}
	}
	exemptions := len(source.Exempt.Paths) + len(source.Exempt.Addresses) + len(source.Exempt.Clients)
	note(l.Shadow, "shadow")
	note(l.Strict, "strict")
	note(l.Tiers[0].Cost > 1, fmt.Sprintf("cost %d", l.Tiers[0].Cost))
	note(len(plans) > 0, list(plans))
	note(len(source.Overrides) > 0, cli.Count(len(source.Overrides), "override"))
	note(len(source.Costs) > 0, cli.Count(len(source.Costs), "route cost"))
	note(len(source.Reserved) > 0, cli.Count(len(source.Reserved), "reservation"))
	note(exemptions > 0, cli.Count(exemptions, "exemption"))
	return cmp.Or(strings.Join(append(all, consequences(l)...), "; "), "-")
}

func list(items []string) string {
	if more := len(items) - mostListed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:mostListed], ", "), more)
	}
	return strings.Join(items, ", ")
}
