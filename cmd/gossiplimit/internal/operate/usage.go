package operate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/adminapi"
	"github.com/gossiplimit/gossiplimit/internal/textfile"
	"github.com/gossiplimit/gossiplimit/node/why"
)

const aboutUsage = `[flags] CLIENT

Shows how much of its limits a client has used, under the terms that its requests get,
and the other counters that have lately refused it. For a global limit give only -limit.
With -clients-file, the exit status is 1 if some usage of a budget may be missing.`

const aboutReset = `[flags] CLIENT

Forgives a client's usage on every member, and ends its bans. That covers every counter
that has refused it in the last day. A budget, whose window is longer than a day, is
reset only when -limit names it. For a global limit give only -limit.`

// Usage runs the subcommand.
func Usage(ctx context.Context, args []string, std cli.IO) error {
	c := newCommand("usage", aboutUsage, std)
	list := c.flags.String("clients-file", "", "`file` of up to 10,000 clients' names, one a line, or - for standard input")
	if err := c.parse(args); err != nil {
		return err
	}
	switch {
	case *list != "" && c.namesClient():
		return cli.Usage(errors.New("give either one client or -clients-file"))
	case *list != "":
		return listUsage(ctx, c, *list)
	case c.target == adminapi.Target{}:
		return cli.Usage(errNoClient)
	}
	body := adminapi.UsageBody{Target: c.target, AskMembers: true}
	return call(ctx, c, "POST v1/usage", body, showUsage)
}

func listUsage(ctx context.Context, c *command, file string) error {
	clients, err := readClients(file, c.std)
	if err != nil {
		return fmt.Errorf("-clients-file: %w", err)
	}
	body := adminapi.ListBody{Limit: c.target.Limit, Clients: clients}
	answer, err := ask(ctx, c, "POST v1/usage/list", body, showUsage)
	for _, gap := range answer.Incomplete {
		err = errors.Join(err, errors.New("the export may be incomplete: "+cli.Escape(gap.String())))
	}
	return err
}

func readClients(file string, std cli.IO) (clients []string, err error) {
	in, err := std.Open(file)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	lines := bufio.NewScanner(textfile.Decoded(in))
	for lines.Scan() {
		if name := strings.TrimSpace(lines.Text()); name != "" {
			clients = append(clients, name)
		}
		if len(clients) > adminapi.MaxClients {
			return nil, fmt.Errorf("it has more than %d clients; split it", adminapi.MaxClients)
		}
	}
	return clients, lines.Err()
}

// Reset runs the subcommand.
func Reset(ctx context.Context, args []string, std cli.IO) error {
	c := newCommand("reset", aboutReset, std)
	if err := c.parse(args); err != nil {
		return err
	}
	if c.target == (adminapi.Target{}) {
		return cli.Usage(errNoClient)
	}
	return call(ctx, c, "POST v1/usage/reset", c.target, func(p *cli.Page, a *adminapi.UsageAnswer) {
		var kept []string
		for _, u := range a.Usage {
			if u.Budget && c.target.Limit == "" {
				kept = append(kept, u.Limit)
			}
		}
		if len(kept) == 0 {
			p.Line("The usage is forgiven. It now stands at:")
		} else {
			p.Linef("The usage is forgiven, but not that of a budget (%s): name one with -limit to reset it.", strings.Join(kept, ", "))
		}
		showUsage(p, a)
	})
}

func showUsage(p *cli.Page, a *adminapi.UsageAnswer) {
	var rows, periods [][]string
	for i := range a.Usage {
		u := &a.Usage[i]
		rows = append(rows, usageRow(u))
		if u.PreviousUsed != nil {
			periods = append(periods, []string{
				u.Limit, u.Subject, u.PeriodStart.Format(minuteLayout), u.PeriodEnd.Format(minuteLayout), number(u.Used), number(*u.PreviousUsed),
			})
		}
	}
	p.Table(counterHeading("LIMIT"), rows)
	p.Table([]string{"BUDGET", "COUNTED AS", "FROM", "UNTIL", "USED", "PERIOD BEFORE"}, periods)
	others := slices.DeleteFunc(a.Refusing, func(c why.Counter) bool {
		return slices.ContainsFunc(a.Usage, func(u adminapi.Usage) bool { return u.Limit == c.Limit && u.Subject == c.Subject })
	})
	showCounters(p, "LATELY REFUSED BY", others)
	showNotes(p, a.Overrides, a.Unanswered)
	showGaps(p, a)
	if len(a.NeedsKey) > 0 {
		note(p, "Left out, but for what has refused the client: "+strings.Join(a.NeedsKey, ", ")+
			". Give the value that such a limit counts by with -key, or a list's values with commas between.")
	}
}

func showGaps(p *cli.Page, a *adminapi.UsageAnswer) {
	for _, gap := range a.Incomplete {
		note(p, "Incomplete: "+gap.String()+".")
	}
}

func usageRow(u *adminapi.Usage) []string {
	switch {
	case u.LastApplied.Limit != "":
		return counterRow(&u.LastApplied)
	case u.Remaining != nil:
		return []string{u.Limit, u.Subject, number(u.Used), number(*u.Remaining), wait(u.ResetAfterSeconds), u.Terms.String() + " (not in use)"}
	case u.CallSite:
		return []string{u.Limit, u.Subject, "0", "-", "-", "given by requests (not in use)"}
	case u.Budget:
		return []string{u.Limit, u.Subject, "0", "-", "-", "unlimited"}
	}
	return []string{u.Limit, u.Subject, "-", "-", "-", "unlimited"}
}
