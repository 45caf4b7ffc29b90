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
	admin       adminclient.Client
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
	err = o.admin.Resolve()
	return o, err
}

// Run runs the subcommand.
func Run(ctx context.Context, args []string, std cli.IO) error {
	o, err := parse(args, std)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(o.every)
	defer ticker.Stop()
	var last *view
	for {
		v, err := look(ctx, &o.admin)
		switch {
		case err == nil:
			if err := o.show(std.Out, v, last); err != nil || !o.watch {
				return err
			}
			last = v
		case last == nil:
			return err
		case ctx.Err() == nil:
			// A node that restarts is worth watching.
			fmt.Fprintf(std.Err, "%s %s\n", time.Now().Format(time.TimeOnly), cli.Escape(err.Error()))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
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
