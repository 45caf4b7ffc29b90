// Package status is the status subcommand.
package status

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/adminclient"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

const about = `-admin ADDRESS [flags]

Shows how the cluster looks from one node, and says what is wrong. -admin and
-admin-token-file default to GOSSIPLIMIT_ADMIN and GOSSIPLIMIT_ADMIN_TOKEN_FILE,
as for serve.`

type options struct {
	admin       adminclient.Flags
	watch, json bool
	every       time.Duration
}

func parse(args []string, std cli.IO) (o options, err error) {
	fs := cli.Flags("status", about)
	o.admin.Register(fs, "`file` with the admin token; without it, only what /metrics gives is shown")
	fs.BoolVar(&o.watch, "watch", false, "show it again until interrupted, with decisions a second")
	fs.DurationVar(&o.every, "every", 2*time.Second, "`time` between the views of -watch")
	fs.BoolVar(&o.json, "json", false, "print JSON, one line for each view")
	if err := cli.ParseFlags(fs, args, std); err != nil {
		return o, err
	}
	if o.every <= 0 {
		return o, cli.Usage(errors.New("-every needs a positive time, such as 2s"))
	}
	return o, nil
}

// Run runs the subcommand.
func Run(ctx context.Context, args []string, std cli.IO) error {
	o, err := parse(args, std)
	if err != nil {
		return err
	}
	c, err := o.admin.Client()
	if err != nil {
		return err
	}
	defer c.Close()
	v, err := look(ctx, c)
	if err != nil {
		return err
	}
	if err := o.show(std.Out, v, nil); err != nil || !o.watch {
		return err
	}
	return o.follow(ctx, c, v, std)
}

// follow goes on through errors, since a node that restarts is worth watching.
func (o options) follow(ctx context.Context, c *adminclient.Client, last *view, std cli.IO) error {
	ticker := time.NewTicker(o.every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		v, err := look(ctx, c)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			fmt.Fprintf(std.Err, "%s %s\n", time.Now().Format(time.TimeOnly), cli.Escape(err.Error()))
			continue
		}
		if err := o.show(std.Out, v, last); err != nil {
			return err
		}
		last = v
	}
}

func (o options) show(w io.Writer, v, last *view) error {
	if o.json {
		return cli.PrintJSON(w, v)
	}
	text := render(v, last)
	if o.watch && cli.IsTerminal(w) {
		text = "\x1b[H\x1b[2J" + text
	} else if last != nil {
		text = "\n" + text
	}
	_, err := io.WriteString(w, text)
	return err
}
