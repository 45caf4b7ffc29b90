// Command gossiplimit runs the limiter as a proxy or for a gateway's forward-auth,
// and has the tools to write and try a policy.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	"text/tabwriter"
	_ "time/tzdata" // calendar quotas must work in an image with no zone files

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/check"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/demo"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/operate"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/replay"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/serve"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/status"
	"github.com/gossiplimit/gossiplimit/transport"
)

// runner runs a subcommand on its arguments.
type runner func(context.Context, []string, cli.IO) error

type command struct {
	name, summary string
	run           runner
}

func commands() []command {
	return []command{
		{"demo", "watch 20 instances share one limit", untilSignal(demo.Run)},
		{"serve", "run a node, as a reverse proxy or for forward-auth", untilSignal(serve.Run)},
		{"check", "validate a policy, and explain which limits a request meets", check.Run},
		{"replay", "try a policy on an access log", replay.Run},
		{"status", "show how a running cluster is doing", untilSignal(status.Run)},
		{"top", "show the clients that have used most", operate.Top},
		{"why", "show why a client was refused", operate.Why},
		{"usage", "show how much of its limits a client has used", operate.Usage},
		{"reset", "forgive a client's usage, and end its bans", operate.Reset},
		{"override", "give a client other terms for a while", operate.Override},
		{"block", "refuse a client for a while", operate.Block},
		{"keygen", "print a new gossip key", printer("keygen", "Prints a new key for -gossip-key-file.", transport.GenerateKey)},
		{"version", "print the version", printer("version", "Prints the version.", version)},
	}
}

func main() {
	os.Exit(run(context.Background(), os.Args[1:], cli.IO{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}

func run(ctx context.Context, args []string, std cli.IO) (exitStatus int) {
	if len(args) == 0 {
		usage(std.Err)
		return 2
	}
	name := args[0]
	if help := []string{"help", "-h", "-help", "--help"}; slices.Contains(help, name) {
		if len(args) > 1 && !slices.Contains(help, args[1]) {
			return run(ctx, []string{args[1], "-h"}, std)
		}
		usage(std.Out)
		return 0
	}
	if name == "-version" || name == "--version" {
		name = "version"
	}
	i := slices.IndexFunc(commands(), func(c command) bool { return c.name == name })
	if i < 0 {
		fmt.Fprintf(std.Err, "gossiplimit: there is no command %q\n\n", name)
		usage(std.Err)
		return 2
	}
	switch err := commands()[i].run(ctx, args[1:], std); {
	case err == nil || errors.Is(err, flag.ErrHelp):
		return 0
	case errors.Is(err, cli.ErrUsage):
		fmt.Fprintf(std.Err, "gossiplimit %s: %v\nSee \"gossiplimit %[1]s -h\".\n", name, err)
		return 2
	default:
		fmt.Fprintf(std.Err, "gossiplimit %s: %v\n", name, err)
		return 1
	}
}

// untilSignal is for a command that stops in good order when its context ends. A signal
// ends any other at once.
func untilSignal(run runner) runner {
	return func(ctx context.Context, args []string, std cli.IO) error {
		ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // a second signal ends the process at once
		return run(ctx, args, std)
	}
}

func usage(w io.Writer) {
	fmt.Fprint(w, "Usage: gossiplimit COMMAND [flags]\n\n")
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, c := range commands() {
		fmt.Fprintf(table, "  %s\t%s\n", c.name, c.summary)
	}
	table.Flush()
	fmt.Fprint(w, "\n\"gossiplimit COMMAND -h\" lists a command's flags.\n")
}

// printer is a command that takes no arguments and prints one line.
func printer(name, about string, line func() string) runner {
	return func(_ context.Context, args []string, std cli.IO) error {
		if err := cli.ParseFlags(cli.Flags(name, "[-h]\n\n"+about), args, std); err != nil {
			return err
		}
		_, err := fmt.Fprintln(std.Out, line())
		return err
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return "gossiplimit " + info.Main.Version
	}
	return "gossiplimit"
}
