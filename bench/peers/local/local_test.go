package local

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// BenchmarkAllow gives the wall time of a run divided by all of its checks.
func BenchmarkAllow(b *testing.B) {
	for _, n := range []int{1, 100_000, 1_000_000} {
		b.Run(fmt.Sprintf("keys=%d", n), func(b *testing.B) {
			keys := load.Keys(n)
			for _, c := range Contenders() {
				b.Run(c.Name, func(b *testing.B) { benchmarkAllow(b, c, keys) })
			}
		})
	}
}

func benchmarkAllow(b *testing.B, c Contender, keys []string) {
	l, err := c.Filled(len(keys))
	if err != nil {
		b.Fatal(err)
	}
	defer l.Close()
	runtime.GC()
	for _, goroutines := range []int{1, 2} {
		b.Run(fmt.Sprintf("goroutines=%d", goroutines), func(b *testing.B) {
			b.ReportAllocs()
			if err := Run(l, keys, goroutines, b.N); err != nil {
				b.Fatal(err)
			}
		})
	}
}

// An adapter that did not limit would win every benchmark.
func TestEveryContenderLimitsEachKey(t *testing.T) {
	const limit = 5
	for _, c := range Contenders() {
		t.Run(c.Name, func(t *testing.T) {
			l, err := c.New(limit, 2)
			if err != nil {
				t.Fatal(err)
			}
			defer l.Close()
			for _, key := range load.Keys(2) {
				admitted := 0
				for range 10 * limit {
					if l.Allow(key) {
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
