// Package load makes the keys and the loads that every benchmark shares, and reads
// the process's own use of memory and CPU.
package load

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Check makes check number i, and reports whether it was admitted.
type Check func(i int) (bool, error)

// Tally counts the ends of checks.
type Tally struct {
	Admitted, Refused, Failed int
	// Err is one of the failures.
	Err error
}

func (t *Tally) count(admitted bool, err error) {
	switch {
	case err != nil:
		t.Failed++
		t.Err = err
	case admitted:
		t.Admitted++
	default:
		t.Refused++
	}
}

// Total returns how many checks were made.
func (t Tally) Total() int { return t.Admitted + t.Refused + t.Failed }

// AllAdmitted returns an error unless every check was admitted.
func (t Tally) AllAdmitted() error {
	if t.Failed > 0 {
		return fmt.Errorf("%d of %d checks failed: %w", t.Failed, t.Total(), t.Err)
	}
	if t.Refused > 0 {
		return fmt.Errorf("%d of %d checks were refused, though within their limit", t.Refused, t.Total())
	}
	return nil
}

// gang runs workers, each with a tally of its own, and returns the sum.
func gang(workers int, work func(worker int, t *Tally)) (sum Tally) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			var t Tally
			work(w, &t)
			mu.Lock()
			defer mu.Unlock()
			sum = Tally{sum.Admitted + t.Admitted, sum.Refused + t.Refused, sum.Failed + t.Failed, cmp.Or(sum.Err, t.Err)}
		})
	}
	wg.Wait()
	return sum
}

// Times has one duration for each check.
type Times []time.Duration

// Micros returns a quantile in microseconds, by nearest rank. It sorts t.
func (t Times) Micros(quantile float64) float64 {
	slices.Sort(t)
	return float64(t[max(1, int(math.Ceil(quantile*float64(len(t)))))-1]) / float64(time.Microsecond)
}

// Run is the record of an open loop.
type Run struct {
	Tally
	// Call is the time from each call to its return, with one reading of the clock.
	Call Times
	// Due is the time from the instant at which each check was due to its return. It
	// adds the wait for a worker and a core, and the lateness of the timer, which
	// alone is up to a millisecond.
	Due Times
}

// Open makes rate checks a second, for d or until ctx ends, and always at least one.
// The schedule does not depend on how long they take: up to workers run at once, and
// the rest queue. Those that fall due within one tick of the timer start together.
func Open(ctx context.Context, rate int, d time.Duration, workers int, check Check) Run {
	total := max(1, int(float64(rate)*d.Seconds()))
	due := func(i int) time.Duration { return time.Duration(i) * time.Second / time.Duration(rate) }
	return Scheduled(ctx, total, due, workers, check)
}

// Scheduled is [Open] at any pace. No check may be due before the one ahead of it.
func Scheduled(ctx context.Context, total int, due func(i int) time.Duration, workers int, check Check) Run {
	run := Run{Call: make(Times, total), Due: make(Times, total)}
	queue := make(chan int, total)
	start := time.Now()
	go func() {
		defer close(queue)
		for i := 0; i < total && (i == 0 || ctx.Err() == nil); {
			time.Sleep(due(i) - time.Since(start))
			for now := time.Since(start); i < total && due(i) <= now; i++ {
				queue <- i
			}
		}
	}()
	run.Tally = gang(workers, func(_ int, t *Tally) {
		for i := range queue {
			began := time.Since(start)
			admitted, err := check(i)
			ended := time.Since(start)
			run.Call[i], run.Due[i] = ended-began, ended-due(i)
			t.count(admitted, err)
		}
	})
	run.Call, run.Due = run.Call[:run.Total()], run.Due[:run.Total()]
	return run
}

// Closed has each worker make one check after another, until there have been total
// or ctx ends.
func Closed(ctx context.Context, total, workers int, check Check) Tally {
	const batch = 64
	var next atomic.Int64
	return gang(workers, func(_ int, t *Tally) {
		for {
			end := int(next.Add(batch))
			for i := end - batch; i < end; i++ {
				if i >= total || ctx.Err() != nil {
					return
				}
				t.count(check(i))
			}
			// A server's goroutines block between requests. Workers that never did would
			// starve a limiter's background work, and so flatter it.
			runtime.Gosched()
		}
	})
}

// AtOnce gives each check a goroutine, and lets them all go together.
func AtOnce(total int, check Check) Tally {
	var ready sync.WaitGroup
	ready.Add(total)
	return gang(total, func(i int, t *Tally) {
		ready.Done()
		ready.Wait()
		t.count(check(i))
	})
}
