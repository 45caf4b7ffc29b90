package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bench"
	"github.com/gossiplimit/gossiplimit/bench/peers/command"
	"github.com/gossiplimit/gossiplimit/bench/peers/local"
	"github.com/gossiplimit/gossiplimit/bench/peers/shared"
)

// options is what the list of jobs follows from, in the parent and in each child.
type options struct {
	Quick  bool
	Binary string
}

// scale has the size of every measurement.
type scale struct {
	bench.Suite
	shared shared.Load
	// keys has the local limiters' three numbers of keys.
	keys               [3]int
	workers            [2]int
	localTime, wrkTime time.Duration
	lines              int
}

func (o options) scale() scale {
	if o.Quick {
		return scale{
			bench.Quick(), shared.Load{Keys: 2000, Rate: 500, Duration: time.Second},
			[3]int{1, 10_000, 100_000}, [2]int{8, 128}, 50 * time.Millisecond, time.Second, 20_000,
		}
	}
	return scale{
		bench.Full(), shared.Load{Keys: 100_000, Rate: 4000, Duration: 8 * time.Second},
		[3]int{1, 100_000, 1_000_000}, [2]int{8, 128}, 500 * time.Millisecond, 5 * time.Second, 1_000_000,
	}
}

// job is one measurement, whose figures go into one column of its part's rows.
type job struct {
	part, column string
	rounds       int
	run          func(context.Context) ([]bench.Figure, error)
}

func parts() (names []string) {
	for _, j := range (options{}).jobs() {
		names = append(names, j.part)
	}
	return slices.Compact(names)
}

// jobs lists those that are compared next to each other, so that they meet the same noise.
func (o options) jobs() []job {
	s := o.scale()
	return slices.Concat(s.localJobs(), s.sharedJobs(), []job{
		{"cluster", shared.Ours, 3, s.Throughput.Run},
		{"catchup", shared.Ours, 3, s.CatchUp.Run},
		{"stalls", shared.Ours, 3, s.Stalls.Run},
		{"memory", shared.Ours, 1, s.Memory.Run},
		{"soak", shared.Ours, 1, s.Soak.Run},
	}, s.commandJobs(o.Binary))
}

func timeName(keys, goroutines int) string {
	return fmt.Sprintf("ns a check, %s, %s", count(keys, "key"), count(goroutines, "goroutine"))
}
func allocsName(keys int) string { return "allocations a check, " + count(keys, "key") }
func bytesName(keys int) string  { return "B a key, " + count(keys, "key") }

func (s scale) localJobs() (jobs []job) {
	for _, keys := range s.keys {
		for _, c := range local.Contenders() {
			jobs = append(jobs, job{"local", c.Name, 5, func(context.Context) ([]bench.Figure, error) {
				cost, err := c.Measure(keys, s.localTime)
				figures := []bench.Figure{
					{Name: timeName(keys, 1), Value: cost.Nanos[0]},
					{Name: timeName(keys, 2), Value: cost.Nanos[1]},
					{Name: allocsName(keys), Value: cost.Allocs},
				}
				if keys > 1 {
					figures = append(figures, bench.Figure{Name: bytesName(keys), Value: cost.Bytes})
				}
				return figures, err
			}})
		}
	}
	return jobs
}

func (s scale) sharedJobs() (jobs []job) {
	each := func(part string, flood bool, run func(context.Context, shared.Contender) ([]bench.Figure, error)) {
		for _, c := range shared.Contenders() {
			if flood || !c.FloodsOnly {
				jobs = append(jobs, job{part, c.Name, 3, func(ctx context.Context) ([]bench.Figure, error) { return run(ctx, c) }})
			}
		}
	}
	each("latency", false, func(ctx context.Context, c shared.Contender) ([]bench.Figure, error) { return c.Latency(ctx, s.shared) })
	busy := s.shared
	busy.Keys /= 100 // so that a node checks each key many times between two syncs
	for _, l := range []shared.Load{s.shared, busy} {
		for _, workers := range s.workers {
			each("rate", false, func(ctx context.Context, c shared.Contender) ([]bench.Figure, error) { return c.Rate(ctx, l, workers) })
		}
	}
	each("floods", true, func(ctx context.Context, c shared.Contender) ([]bench.Figure, error) { return c.Floods(ctx) })
	each("kill", true, func(ctx context.Context, c shared.Contender) ([]bench.Figure, error) { return c.Kill(ctx) })
	return jobs
}

const (
	bareServer = "net/http alone"
	noMatch    = "serve, no limit matches"
)

func (s scale) commandJobs(binary string) []job {
	one := func(name string, run func(context.Context) (float64, error)) func(context.Context) ([]bench.Figure, error) {
		return func(ctx context.Context) ([]bench.Figure, error) {
			value, err := run(ctx)
			return []bench.Figure{{Name: name, Value: value}}, err
		}
	}
	serve := func(limited bool) func(context.Context) (float64, error) {
		return func(ctx context.Context) (float64, error) { return command.Serve(ctx, binary, s.wrkTime, limited) }
	}
	return []job{
		{"serve", "serve", 5, one("requests/s", serve(true))},
		{"serve", bareServer, 5, one("requests/s", func(ctx context.Context) (float64, error) { return command.Bare(ctx, s.wrkTime) })},
		{"serve", noMatch, 5, one("requests/s", serve(false))},
		{"replay", shared.Ours, 3, one("s", func(ctx context.Context) (float64, error) {
			took, err := command.Replay(ctx, binary, s.lines)
			return took.Seconds(), err
		})},
	}
}
