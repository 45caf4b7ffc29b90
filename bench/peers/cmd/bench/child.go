package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/gossiplimit/gossiplimit/bench"
)

const (
	// jobCommand is the first argument of a process that is to run one job.
	jobCommand = "job"
	jobTimeout = 15 * time.Minute
)

// order tells a child which job to run.
type order struct {
	Options options
	Job     int
}

// child runs one job, and prints its figures as JSON.
func child(ctx context.Context, argument string) error {
	var o order
	if err := json.Unmarshal([]byte(argument), &o); err != nil {
		return err
	}
	figures, err := o.Options.jobs()[o.Job].run(ctx)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(figures)
}

// measure runs a part in rounds of its jobs. It goes on after a failure, so that one
// contender cannot cost the whole run.
func (r *results) measure(ctx context.Context, o options, part string, rounds int, dir string) error {
	if o.Quick {
		rounds = cmp.Or(rounds, 1)
	}
	var failures []error
	for round, more := 1, true; more; round++ {
		more = false
		fmt.Fprintf(os.Stderr, "%s: round %d\n", part, round)
		for i, j := range o.jobs() {
			total := cmp.Or(rounds, j.rounds)
			if j.part != part || round > total {
				continue
			}
			more = more || round < total
			figures, err := spawn(ctx, order{o, i}, dir)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err != nil {
				failures = append(failures, fmt.Errorf("%s of %s failed in round %d: %w", part, j.column, round, err))
				r.fail(part, j.column)
			}
			r.add(part, j.column, figures)
		}
	}
	return errors.Join(failures...)
}

// spawn runs a job in a process of its own, so that its garbage and goroutines do
// not touch the next. Whatever the job starts ends with it.
func spawn(ctx context.Context, o order, dir string) (figures []bench.Figure, err error) {
	self, errSelf := os.Executable()
	argument, err := json.Marshal(o)
	if err := errors.Join(errSelf, err); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	var out, complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, self, jobCommand, string(argument))
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "TMPDIR="+dir), &out, &complaint
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	if err := cmd.Wait(); err != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // a job that fails may leave servers behind
		return nil, fmt.Errorf("%w\n%s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	err = json.Unmarshal(out.Bytes(), &figures)
	return figures, err
}
