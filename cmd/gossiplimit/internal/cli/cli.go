// Package cli is what the subcommands have in common.
package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
)

// IO is the standard streams.
type IO struct {
	In       io.Reader
	Out, Err io.Writer
}

// ErrUsage marks a mistake in the command line, which exits with status 2.
var ErrUsage = errors.New("wrong usage")

type usageError struct{ error }

func (usageError) Is(target error) bool { return target == ErrUsage }

// Usage marks an error as a mistake in the command line.
func Usage(err error) error { return usageError{err} }

// Flags returns a subcommand's flag set. About is its help: the synopsis that
// follows the subcommand's name, and then what it does.
func Flags(name, about string) *flag.FlagSet {
	fs := flag.NewFlagSet(name, flag.ContinueOnError)
	fs.Usage = func() {
		fmt.Fprintf(fs.Output(), "Usage: gossiplimit %s %s\n\n", name, strings.TrimSpace(about))
		fs.PrintDefaults()
	}
	return fs
}

// Parse parses flags, which may come before or after the other arguments, and
// returns those. For -h it prints the help and returns flag.ErrHelp.
func Parse(fs *flag.FlagSet, args []string, std IO) (rest []string, err error) {
	fs.SetOutput(io.Discard)
	for {
		switch err := fs.Parse(args); {
		case errors.Is(err, flag.ErrHelp):
			fs.SetOutput(std.Out)
			fs.Usage()
			return nil, err
		case err != nil:
			return nil, Usage(err)
		}
		if parsed := len(args) - fs.NArg(); fs.NArg() == 0 || parsed > 0 && args[parsed-1] == "--" {
			return append(rest, fs.Args()...), nil
		}
		rest, args = append(rest, fs.Arg(0)), fs.Args()[1:]
	}
}
