package local

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gossiplimit/gossiplimit/bench/internal/load"
)

// ample is a limit that no run reaches.
const ample = 2_000_000_000

// Filled returns a limiter that has seen each of the first n keys once. They come
// in another order than that of [load.Keys], so that a run does not walk the
// limiter's memory in the order in which it was allocated.
func (c Contender) Filled(n int) (Limiter, error) {
	l, err := c.New(ample, n)
	if err != nil {
		return nil, err
	}
	for i := range n {
		if !l.Allow(load.Key(i)) {
			return nil, errors.Join(fmt.Errorf("%s refused the first check of a key", c.Name), l.Close())
		}
	}
	return l, nil
}

// Run divides checks among goroutines, each of which walks keys from a place of its
// own. It fails if any is refused.
func Run(l Limiter, keys []string, goroutines, checks int) error {
	var refused atomic.Int64
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() {
			at := g * len(keys) / goroutines
			for range (checks + g) / goroutines {
				if !l.Allow(keys[at]) {
					refused.Add(1)
				}
				if at++; at == len(keys) {
					at = 0
				}
			}
		})
	}
	wg.Wait()
	if n := refused.Load(); n > 0 {
		return fmt.Errorf("%d of %d checks were refused", n, checks)
	}
	return nil
}
