// Package replay is the replay subcommand. It runs an access log through a
// simulated cluster, and reports what a policy would have done to it.
package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/accesslog"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// Run runs the subcommand. It has nothing to clean up, so a signal simply ends the process.
func Run(_ context.Context, args []string, std cli.IO) error {
	opts, err := parseOptions(args, std)
	if err != nil {
		return err
	}
	source, err := policy.Load(opts.policy)
	if err != nil {
		return err
	}
	ready, err := compiled.Compile(source)
	if err != nil {
		return err
	}
	in, name := std.In, "standard input"
	if opts.log != stdin {
		file, err := os.Open(opts.log)
		if err != nil {
			return err
		}
		defer file.Close()
		in, name = file, opts.log
	}
	if err := checkDecisionsPath(opts, in); err != nil {
		return err
	}

	bar := newProgress(std.Err)
	defer bar.end()
	opts.read.Policy = ready
	log, err := accesslog.Read(newMeter(in, bar), opts.read)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	r, err := newReplay(source, ready, log, opts, bar)
	if err != nil {
		return err
	}
	if err := r.decide(); err != nil {
		return err
	}
	rep, err := r.report()
	if err != nil {
		return err
	}
	bar.end()

	if opts.decisions != "" {
		if err := r.writeDecisions(opts.decisions); err != nil {
			return fmt.Errorf("-decisions: %w", err)
		}
	}
	if opts.json {
		return json.NewEncoder(std.Out).Encode(rep)
	}
	return rep.print(std.Out)
}

// stat returns nil unless in is a file.
func stat(in io.Reader) os.FileInfo {
	file, ok := in.(*os.File)
	if !ok {
		return nil
	}
	info, _ := file.Stat() // reading will report the fault
	return info
}

// replay is one log under one policy. Its slices run parallel to the log's entries.
type replay struct {
	opts   *options
	bar    *progress
	source *policy.Policy
	policy *compiled.Policy
	log    *accesslog.Log

	roster   *roster
	senders  []*sender
	verdicts []verdict
	// shadowed has, for each shadow limit by its index, what that limit would have
	// said to the admitted requests.
	shadowed [][]verdict
	// lacking has, for each limit by its index, the requests that lack a value that it counts by.
	lacking []lack
}

func newReplay(source *policy.Policy, ready *compiled.Policy, log *accesslog.Log, opts *options, bar *progress) (r *replay, err error) {
	cluster, err := sim.New(sim.Config{Policy: source, ClusterSize: 1})
	if err != nil {
		return nil, err
	}
	r = &replay{opts: opts, bar: bar, source: source, policy: ready, log: log, roster: newRoster(ready, cluster)}
	r.senders, err = r.roster.identify(log.Entries)
	return r, err
}

// request returns an entry of the log as a node would be given it.
func (r *replay) request(entry int) node.Request {
	e := &r.log.Entries[entry]
	return node.Request{
		Method: e.Method, Host: e.Host, Path: e.Path, Query: e.Query,
		TokenDigest: e.TokenDigest, Addr: r.senders[entry].addr, Plan: e.Plan,
	}
}
