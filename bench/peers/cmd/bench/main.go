// Bench measures gossiplimit beside its peers, prints the figures, and says which
// targets are met. Run it from its module's folder, as make bench does:
//
//	go run -C bench/peers ./cmd/bench [-quick] [-only local,floods]
//
// It needs redis-server and wrk. It fails if a measurement does, and not for a
// missed target.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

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
	rounds := flag.Int("rounds", 0, "how often to repeat each measurement (default 3; 5 for local and serve; 1 for memory and soak)")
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

	res, failures := measure(ctx, o, chosen, *rounds, dir)
	fmt.Printf("%s, %s/%s, GOMAXPROCS %d. Each figure is the median of its rounds.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	res.print(os.Stdout, o.scale())
	printTargets(os.Stdout, targets(res, o.scale()), o.Quick)
	if *plot == "" && !o.Quick {
		*plot = filepath.Join(root, "docs", "plots", "latency.svg")
	}
	if *plot != "" && slices.Contains(chosen, "latency") && failures == nil {
		return plotLatency(res, o.scale().shared, *plot)
	}
	return failures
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
	for program, needed := range map[string]bool{"redis-server": anyOf("latency", "rate", "floods", "kill"), "wrk": anyOf("serve")} {
		if _, err := exec.LookPath(program); needed && err != nil {
			missing = append(missing, fmt.Errorf("%s is not installed: run apt-get install %[1]s, or choose other parts with -only", program))
		}
	}
	if _, err := os.Stat(filepath.Join(root, "cmd", "gossiplimit")); err != nil {
		missing = append(missing, errors.New("run this from bench/peers, as make bench does"))
	}
	if len(missing) > 0 || !anyOf("serve", "replay") {
		return "", errors.Join(missing...)
	}
	return command.Build(ctx, root, dir)
}
