// Bench measures gossiplimit beside its peers, prints the figures, and says which
// targets are met. Run it from its module's folder, as make bench does:
//
//	go run -C bench/peers ./cmd/bench [-quick] [-only local,floods]
//
// It needs redis-server, wrk, and a quiet Linux machine. It fails if a measurement
// does, and not for a missed target.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/peers/command"
	"github.com/gossiplimit/gossiplimit/bench/peers/shared"
)

// root is the checkout, as seen from the module.
const root = "../.."

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == shared.MemberCommand:
		err = shared.Member(ctx, args[1])
	case len(args) == 2 && args[0] == jobCommand:
		err = child(ctx, args[1])
	default:
		err = run(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var o options
	flag.BoolVar(&o.Quick, "quick", false, "run small and once, to see that everything works")
	only := flag.String("only", "", "the parts to run, with commas (default all but soak): "+strings.Join(parts(), ","))
	rounds := flag.Int("rounds", 0, "how often to repeat each measurement (default 1 to 5, as each table says)")
	flag.StringVar(&o.Release, "release", "", "the `commit` whose traffic between zones to compare with (default none)")
	copyTo := flag.String("out", "", "a `file` that gets a copy of the tables")
	plot := flag.String("plot", "", "where to write the latency plot (default docs/plots/latency.svg, and none with -quick)")
	flag.Parse()
	if flag.NArg() > 0 || *rounds < 0 {
		return errors.New("give flags only, and no negative -rounds: see -h")
	}
	chosen, err := choose(*only)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "gossiplimit-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if o.Binary, err = prepare(ctx, chosen, dir); err != nil {
		return err
	}

	var text bytes.Buffer
	res, failures := report(ctx, io.MultiWriter(os.Stdout, &text), o, chosen, *rounds, dir)
	if *copyTo != "" {
		failures = errors.Join(failures, os.WriteFile(*copyTo, text.Bytes(), 0o644))
	}
	if *plot == "" && !o.Quick {
		*plot = filepath.Join(root, "docs", "plots", "latency.svg")
	}
	if speed := res.find("speed"); *plot != "" && ctx.Err() == nil && len(speed.rows) > 0 && len(speed.failed) == 0 {
		return errors.Join(failures, plotLatency(res, o.scale().shared, *plot))
	}
	return failures
}

// report prints each part's table as soon as it is measured, and then the targets.
func report(ctx context.Context, out io.Writer, o options, chosen []string, rounds int, dir string) (*results, error) {
	fmt.Fprintf(out, "%s, %s/%s, GOMAXPROCS %d. Each figure is the median of its rounds.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	res := new(results)
	var failures error
	for _, part := range chosen {
		began := time.Now()
		failures = errors.Join(failures, res.measure(ctx, o, part, rounds, dir))
		if ctx.Err() != nil {
			return res, errors.New("interrupted")
		}
		res.print(out, part, o.scale())
		fmt.Fprintf(os.Stderr, "%s: took %.0f s\n", part, time.Since(began).Seconds())
	}
	printTargets(out, targets(res, o.scale()), o.Quick)
	return res, failures
}

func choose(only string) ([]string, error) {
	if only == "" {
		return slices.DeleteFunc(parts(), func(part string) bool { return part == "soak" }), nil
	}
	chosen := strings.Split(strings.ReplaceAll(only, " ", ""), ",")
	for _, part := range chosen {
		if !slices.Contains(parts(), part) {
			return nil, fmt.Errorf("-only: there is no part %q: choose from %s", part, strings.Join(parts(), ", "))
		}
	}
	return chosen, nil
}

// prepare finds what is missing before anything has been measured. It returns the
// path of the gossiplimit binary, if a part needs it.
func prepare(ctx context.Context, chosen []string, dir string) (string, error) {
	anyOf := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return slices.Contains(chosen, part) })
	}
	var missing []error
	for program, needed := range map[string]bool{"redis-server": anyOf("speed", "mixed", "floods", "kill", "zones"), "wrk": anyOf("serve", "api")} {
		if _, err := exec.LookPath(program); needed && err != nil {
			missing = append(missing, fmt.Errorf("%s is not installed: run apt-get install %[1]s, or choose other parts with -only", program))
		}
	}
	if _, err := os.Stat(filepath.Join(root, "cmd", "gossiplimit")); err != nil {
		missing = append(missing, errors.New("run this from bench/peers, as make bench does"))
	}
	if len(missing) > 0 || !anyOf("serve", "api", "replay") {
		return "", errors.Join(missing...)
	}
	return command.Build(ctx, root, dir)
}
