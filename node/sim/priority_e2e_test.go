//go:build e2e

package sim

import (
	"testing"
	"time"
)

// eachSite runs a test on every algorithm of rate: for five windows that are only
// five sync intervals long, and for the first window of a minute.
func eachSite(t *testing.T, test func(*testing.T, site)) {
	for _, algorithm := range []string{"sliding-window", "sliding-log", "fixed-window", "token-bucket", "leaky-bucket"} {
		for _, s := range []site{{algorithm, time.Second, 5}, {algorithm, time.Minute, 1}} {
			t.Run(s.String(), func(t *testing.T) {
				t.Parallel()
				test(t, s)
			})
		}
	}
}

func TestPriorityUnderEveryRate(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		for i, load := range []float64{0.3, 0.6, 0.9} {
			s.protects(t, uint64(10*i), load, 1)
			s.protects(t, uint64(10*i+1), load, 50)
		}
	})
}

// Random arrivals at 90% of the slots do not fit even when they are alone.
func TestPriorityUnderConcurrency(t *testing.T) {
	s := site{"concurrency", 10 * time.Second, 2}
	s.protects(t, 0, 0.3, 1)
	s.protects(t, 11, 0.6, 50)
	s.isFair(t, 1, "free")
}

func TestPriorityIsFairWithinAClass(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		s.isFair(t, 1, "free")
		s.isFair(t, 1, "vital")
		if used := s.run(t, 1, &crowd{plan: "free", clients: 1, load: 3}); used < 0.84 {
			t.Errorf("a lone client got %.0f%% of the limit, and its class may have 85%%", 100*used)
		}
	})
}
