// Package demo is the demo subcommand. It sends the same traffic to three real
// clusters on loopback, and prints what each let through.
package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/node"
)

const (
	maxNodes = 50
	maxLimit = 500
)

const about = `[flags]

Starts instances of a small HTTP service on loopback, and sends them two honest
clients and a flood. It does so with no gossip, with gossip alone, and with gossip
and the hold, and prints what each client was allowed. In the hold, an instance
that has spent its small share of a client's limit asks one other, that client's home.`

type options struct {
	nodes, limit int
	maxHold      time.Duration
	steadyFor    time.Duration
}

// setup is one way to run the instances.
type setup struct {
	name, about string
	gossip      bool
	maxHold     time.Duration
}

func (o options) setups() []setup {
	return []setup{
		{"no gossip", "each instance counts alone", false, node.NoHold},
		{"gossip", "instances share counts", true, node.NoHold},
		{"gossip + hold", "and ask the key's home", true, o.maxHold},
	}
}

// Run runs the subcommand.
func Run(ctx context.Context, args []string, std cli.IO) error {
	opts, err := parseOptions(args, std)
	if err != nil {
		return err
	}
	return run(ctx, opts, std)
}

func run(ctx context.Context, opts options, std cli.IO) error {
	printIntro(std.Out, opts)
	var results []result
	for i, s := range opts.setups() {
		fmt.Fprintf(std.Out, "  %d/%d  %-13s  %-28s  ", i+1, len(opts.setups()), s.name, s.about)
		res, err := try(ctx, opts, s, func(step string) { fmt.Fprint(std.Out, step, " ") })
		if err != nil {
			fmt.Fprintln(std.Out)
			if ctx.Err() != nil {
				return errors.New("interrupted")
			}
			return err
		}
		fmt.Fprintln(std.Out, "done")
		results = append(results, res)
	}
	return printResults(std.Out, opts, results)
}

func parseOptions(args []string, std cli.IO) (options, error) {
	o := options{steadyFor: 2 * time.Second}
	fs := cli.Flags("demo", about)
	fs.IntVar(&o.nodes, "nodes", 20, "`number` of instances")
	fs.IntVar(&o.limit, "limit", 100, "`requests` a minute for each client")
	var cfg node.Config
	cli.NodeFlags(fs, &cfg, "max-hold")
	err := cli.ParseFlags(fs, args, std)
	o.maxHold = cfg.MaxHold
	switch {
	case err != nil:
		return o, err
	case o.nodes < 2 || o.nodes > maxNodes:
		err = fmt.Errorf("-nodes must be from 2 to %d", maxNodes)
	case o.limit < 1 || o.limit > maxLimit:
		err = fmt.Errorf("-limit must be from 1 to %d", maxLimit)
	case o.maxHold == node.NoHold || o.maxHold > 5*time.Second:
		err = errors.New("-max-hold must be auto, or above 0 and at most 5s; a run without the hold is always shown")
	default:
		return o, nil
	}
	return o, cli.Usage(err)
}

// try runs one setup from start to stop.
func try(ctx context.Context, opts options, s setup, step func(string)) (result, error) {
	step("start,")
	c, err := startCluster(ctx, opts, s)
	if err != nil {
		return result{}, err
	}
	defer c.stop()
	tallies, err := sendTraffic(ctx, c, opts, step)
	return result{setup: s, tallies: tallies}, err
}
