// Package cli is what the subcommands have in common.
package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/gossiplimit/gossiplimit/node"
)

// IO is the standard streams.
type IO struct {
	In       io.Reader
	Out, Err io.Writer
}

// Open opens a file, or returns standard input for "-".
func (std IO) Open(file string) (io.ReadCloser, error) {
	if file == "-" {
		return io.NopCloser(std.In), nil
	}
	return os.Open(file)
}

// IsTerminal reports whether a reader or a writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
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
		rest = append(rest, fs.Arg(0))
		args = fs.Args()[1:]
	}
}

// ParseFlags is Parse for a subcommand that takes no other arguments.
func ParseFlags(fs *flag.FlagSet, args []string, std IO) error {
	rest, err := Parse(fs, args, std)
	if len(rest) > 0 {
		return Usage(errors.New("it takes no arguments, only flags"))
	}
	return err
}

// Given reports whether a flag has been set, if only to its default.
func Given(fs *flag.FlagSet, name string) (given bool) {
	fs.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	return given
}

// NodeFlags adds some of a node's flags to fs, and gives cfg a node's defaults.
func NodeFlags(fs *flag.FlagSet, cfg *node.Config, names ...string) {
	var all flag.FlagSet
	cfg.RegisterFlags(&all)
	for _, name := range names {
		f := all.Lookup(name)
		fs.Var(f.Value, f.Name, f.Usage)
	}
}
