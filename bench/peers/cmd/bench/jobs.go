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
	Quick           bool
	Binary, Release string
}

// scale has the size of every measurement.
type scale struct {
	bench.Suite
	shared shared.Load
	mix    shared.Mix
	// keys has the local limiters' three numbers of keys.
	keys               [3]int
	localTime, wrkTime time.Duration
	lines              int
}

func (o options) scale() scale {
	if o.Quick {
		return scale{
			bench.Quick(), shared.Load{Keys: 2000, Rate: 500, Duration: time.Second}, shared.Mix{Seconds: 1},
			[3]int{1, 10_000, 100_000}, 50 * time.Millisecond, time.Second, 20_000,
		}
	}
	return scale{
		bench.Full(), shared.Load{Keys: 100_000, Rate: 4000, Duration: 4 * time.Second}, shared.Mix{Seconds: 5},
		[3]int{1, 100_000, 1_000_000}, 300 * time.Millisecond, 3 * time.Second, 1_000_000,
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
	return slices.Concat(s.localJobs(), s.sharedJobs(), s.zoneJobs(o.Release), []job{
		{"cluster", shared.Ours, 3, s.Throughput.Run},
		{"catchup", shared.Ours, 1, s.CatchUp.Run},
		{"stalls", shared.Ours, 1, s.Stalls.Run},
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
	for i, keys := range s.keys {
		rounds := [...]int{5, 5, 1}[i] // the largest table takes long to fill, and has no target
		for _, c := range local.Contenders() {
			jobs = append(jobs, job{"local", c.Name, rounds, func(context.Context) ([]bench.Figure, error) {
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
	for _, c := range shared.Contenders() {
		rounds := 1 // a Gubernator takes long to warm up
		if c.Name == shared.Ours || c.Name == shared.Redis {
			rounds = 3
		}
		if c.Far {
			jobs = append(jobs, job{"speed", c.Name, rounds, func(ctx context.Context) ([]bench.Figure, error) { return c.Speed(ctx, s.shared) }})
		}
	}
	near := func(part string, run func(context.Context, shared.Contender) ([]bench.Figure, error)) {
		for _, c := range shared.Contenders() {
			if c.Near {
				jobs = append(jobs, job{part, c.Name, 1, func(ctx context.Context) ([]bench.Figure, error) { return run(ctx, c) }})
			}
		}
	}
	near("mixed", func(ctx context.Context, c shared.Contender) ([]bench.Figure, error) { return c.Mixed(ctx, s.mix) })
	near("floods", func(ctx context.Context, c shared.Contender) ([]bench.Figure, error) { return c.Floods(ctx) })
	near("kill", func(ctx context.Context, c shared.Contender) ([]bench.Figure, error) { return c.Kill(ctx) })
	return jobs
}

const bareServer = "net/http, same headers"

func (s scale) commandJobs(binary string) []job {
	one := func(name string, run func(context.Context) (float64, error)) func(context.Context) ([]bench.Figure, error) {
		return func(ctx context.Context) ([]bench.Figure, error) {
			value, err := run(ctx)
			return []bench.Figure{{Name: name, Value: value}}, err
		}
	}
	return []job{
		{"serve", shared.Ours, 5, one("requests/s", func(ctx context.Context) (float64, error) { return command.Serve(ctx, binary, s.wrkTime) })},
		{"serve", bareServer, 5, one("requests/s", func(ctx context.Context) (float64, error) { return command.Bare(ctx, binary, s.wrkTime) })},
		{"api", shared.Ours, 3, one("checks/s", func(ctx context.Context) (float64, error) { return command.API(ctx, binary, s.wrkTime) })},
		{"api", shared.Gubernator, 3, one("checks/s", func(ctx context.Context) (float64, error) {
			addr, err := shared.GubernatorHTTP(ctx)
			if err != nil {
				return 0, err
			}
			return command.GubernatorAPI(ctx, addr, s.wrkTime)
		})},
		{"replay", shared.Ours, 1, one("s", func(ctx context.Context) (float64, error) {
			took, err := command.Replay(ctx, binary, s.lines)
			return took.Seconds(), err
		})},
	}
}
