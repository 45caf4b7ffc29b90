package local

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// filled returns a limiter that has seen each of the first n keys once, under a limit that no
// run reaches. They come in another order than that of [load.Keys], so that a run does not walk
// the limiter's memory in the order in which it was allocated.
func filled(b *testing.B, n int) limiter {
	allow := chosen(b)(b, 2_000_000_000, n)
	for i := range n {
		if !allow(load.Key(i)) {
			b.Fatal("the first check of a key was refused")
		}
	}
	return allow
}

// BenchmarkAllow gives the wall time of a run divided by all of its checks. Allocations include
// those of background work.
func BenchmarkAllow(b *testing.B) {
	for _, n := range []int{1, 100_000} {
		b.Run(fmt.Sprint("keys=", n), func(b *testing.B) {
			keys, allow := load.Keys(n), filled(b, n)
			for _, goroutines := range []int{1, 2} {
				b.Run(fmt.Sprint("goroutines=", goroutines), func(b *testing.B) {
					b.ReportAllocs()
					var all sync.WaitGroup
					for g := range goroutines {
						all.Go(func() { walk(b, allow, keys, g*n/goroutines, (b.N+g)/goroutines) })
					}
					all.Wait()
				})
			}
		})
	}
}

// walk makes checks that go round the keys, from some place among them.
func walk(b *testing.B, allow limiter, keys []string, at, checks int) {
	for range checks {
		if !allow(keys[at]) {
			b.Error("a check within its limit was refused")
			return
		}
		if at++; at == len(keys) {
			at = 0
		}
	}
}

// BenchmarkKeySize gives the heap for each of a million keys that have been spent on once. It
// includes the key's 16 bytes of text where the limiter keeps them, and all fixed costs.
func BenchmarkKeySize(b *testing.B) {
	const keys = 1_000_000
	empty := load.Heap()
	allow := filled(b, keys)
	time.Sleep(6 * time.Second) // a node keeps what it has sent, for peers that missed it
	load.Report(b, map[string]float64{"B/key": (load.Heap() - empty) / keys})
	runtime.KeepAlive(allow)
}

// An adapter that did not limit would win every benchmark.
func TestEveryContenderLimitsEachKey(t *testing.T) {
	const limit = 5
	for name, start := range contenders {
		t.Run(name, func(t *testing.T) {
			allow := start(t, limit, 2)
			for _, key := range load.Keys(2) {
				admitted := 0
				for range 10 * limit {
					if allow(key) {
						admitted++
					}
				}
				// A minute that ends during the test gives a sliding counter one back.
				if admitted < limit || admitted > limit+1 {
					t.Errorf("%s was admitted %d times, want %d", key, admitted, limit)
				}
			}
		})
	}
}
