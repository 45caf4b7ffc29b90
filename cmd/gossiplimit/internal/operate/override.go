package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/adminapi"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const aboutOverride = `-limit NAME -rate RATE -for TIME [flags] CLIENT

Gives a client other terms on every member, for a time. With no client and no terms,
it lists the overrides and blocks in force.`

const aboutBlock = `-for TIME [flags] CLIENT

Refuses a client on every member, for a time, under -limit or else under every limit.
It lasts up to 366 days, and through a stop of every node only with -state-dsn-file or -state-dir.
With no client and no time, it lists the overrides and blocks in force.`

func termsText(t adminapi.Terms) string {
	switch {
	case t.Block:
		return "blocked"
	case t.Concurrency != nil:
		return fmt.Sprintf("%d at once", *t.Concurrency)
	case t.Burst != 0:
		return fmt.Sprintf("%v, burst %d", t.Rate, t.Burst)
	}
	return t.Rate.String()
}

// Override runs the subcommand.
func Override(ctx context.Context, args []string, std cli.IO) error {
	c, t := newCommand("override", aboutOverride, std), new(adminapi.Terms)
	c.flags.TextVar(&t.Rate, "rate", policy.Rate{}, "the `rate`, such as 5000/min, or unlimited")
	c.flags.Int64Var(&t.Burst, "burst", 0, "the `size` of a bucket, with -rate")
	c.flags.Func("concurrency", "the `number` of slots, in place of -rate", func(text string) error {
		slots, err := strconv.ParseUint(text, 10, 63)
		if err != nil {
			return errors.New("give a number of slots, such as 16")
		}
		t.Concurrency = new(int64(slots))
		return nil
	})
	return change(ctx, c, args, t)
}

// Block runs the subcommand.
func Block(ctx context.Context, args []string, std cli.IO) error {
	return change(ctx, newCommand("block", aboutBlock, std), args, &adminapi.Terms{Block: true})
}

// change sets, removes or lists overrides, as the flags say.
func change(ctx context.Context, c *command, args []string, t *adminapi.Terms) error {
	lasts := c.flags.String("for", "", "`time` that it lasts, such as 30m, 12h or 1d")
	remove := c.flags.String("remove", "", "end the override or block with this `ID`")
	c.flags.StringVar(&t.Reason, "reason", "", "a `note` for other operators")
	if err := c.parse(args); err != nil {
		return err
	}
	removes := cli.Given(c.flags, "remove")
	switch sets := c.target != (adminapi.Target{}) || *lasts != "" || *t != (adminapi.Terms{Block: t.Block}); {
	case removes && (sets || *remove == ""):
		return cli.Usage(errors.New("-remove takes only an ID, which the command lists when given no client"))
	case removes:
		return call(ctx, c, "DELETE v1/overrides/"+url.PathEscape(*remove), none{}, func(p *cli.Page, a *adminapi.OverridesAnswer) {
			p.Line("It is removed.")
			showOverrides(p, a.Overrides)
		})
	case !sets:
		return call(ctx, c, "GET v1/overrides", none{}, listOverrides)
	case *lasts == "":
		return cli.Usage(errors.New("say how long it lasts with -for, such as -for 1d"))
	}
	body := adminapi.OverrideBody{Target: c.target, Terms: *t, For: *lasts}
	return call(ctx, c, "POST v1/overrides", body, func(p *cli.Page, o *adminapi.Override) {
		showOverrides(p, []adminapi.Override{*o})
		if o.Warning != "" {
			note(p, "Warning: "+o.Warning+".")
		}
	})
}

func listOverrides(p *cli.Page, a *adminapi.OverridesAnswer) {
	if len(a.Overrides) == 0 {
		p.Line("No override or block is in force.")
	}
	showOverrides(p, a.Overrides)
}

func showOverrides(p *cli.Page, all []adminapi.Override) {
	var rows [][]string
	for _, o := range all {
		rows = append(rows, []string{
			o.ID, o.Subject, cmp.Or(o.Limit, "every limit"), termsText(o.Terms), o.Until.Local().Format(minuteLayout), cmp.Or(o.Reason, "-"),
		})
	}
	p.Table([]string{"ID", "FOR", "LIMIT", "TERMS", "UNTIL", "REASON"}, rows)
}
