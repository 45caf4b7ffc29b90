package sim

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// searchSeeds is search over as many seeds as are asked for, or else the usual number.
func searchSeeds(t *testing.T, usual int, run func(*rand.Rand) (*trial, error)) {
	t.Helper()
	search(t, cmp.Or(*seedsFlag, usual), run)
}

// search runs a trial for each seed, and says how to replay those that fail.
func search(t *testing.T, seeds int, run func(*rand.Rand) (*trial, error)) {
	t.Helper()
	if *seedFlag >= 0 && *seedsFlag == 0 {
		seeds = 1
	}
	t.Parallel()
	failures := 0
	for i := range uint64(seeds) {
		seed := uint64(max(0, *seedFlag)) + i
		tr, err := run(rand.New(rand.NewPCG(seed, 1)))
		if tr == nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if err != nil {
			failures++
			t.Errorf("seed %d: %v%s\nreplay: go test ./node/sim -run '^%s$' -seed %d", seed, err, &tr.story, t.Name(), seed)
		}
	}
	t.Logf("%d of %d seeds failed", failures, seeds)
}

// drawSize favours small clusters, since a trial's cost grows with the square.
func drawSize(r *rand.Rand) int {
	switch n := r.IntN(100); {
	case n < 3:
		return 100
	case n < 30:
		return 25
	}
	return 8
}

// promise runs a trial's load, and returns how the guarantee was broken.
func (t *trial) promise() error {
	for range 1 + t.dice.IntN(5) {
		t.load()
	}
	var errs []error
	for _, w := range []*witness{t.flood, t.honest} {
		if errs = append(errs, t.converge(w, 0, 0, 20*t.cfg.SyncInterval), t.agree(w), w.err); w.longest > t.patience() {
			errs = append(errs, fmt.Errorf("a check waited %v", w.longest))
		}
	}
	if most := bound(t.limit, t.flood.rule.Capacity(), t.Nodes(), t.weather.prompt()); t.flood.peak > most {
		errs = append(errs, fmt.Errorf("the flood got %d, and the bound is %d", t.flood.peak, most))
	}
	excused := t.honest.rule.Algorithm == bucket.Concurrency && t.weather.hidesReleases()
	if t.honest.refused > 0 && !excused {
		errs = append(errs, fmt.Errorf("%d honest requests were refused", t.honest.refused))
	}
	if t.honest.unconfirmed > 0 {
		errs = append(errs, fmt.Errorf("%d honest requests were not confirmed", t.honest.unconfirmed))
	}
	return errors.Join(errs...)
}

func tryLoad(r *rand.Rand) (*trial, error) {
	tr, err := newTrial(r, drawConfig(r, drawSize(r)), drawWeather(r), drawLimit(r))
	if err != nil {
		return nil, err
	}
	return tr, tr.promise()
}

func TestSearchLoads(t *testing.T) { searchSeeds(t, 200, tryLoad) }

// The search must be able to fail.
func TestSearchFindsOvershootWithoutHold(t *testing.T) {
	t.Parallel()
	for seed := uint64(0); seed < 2000; seed++ {
		r := rand.New(rand.NewPCG(seed, 1))
		limit := policy.Limit{Name: "limit", Rate: policy.PerMinute(2), Algorithm: bucket.Algorithm(r.IntN(int(bucket.LeakyBucket)))}
		tr, err := newTrial(r, Config{Nodes: 20, Seed: seed, MaxHold: node.NoHold, SyncInterval: 200 * time.Millisecond}, weather{}, limit)
		if err != nil {
			t.Fatal(err)
		}
		if err := tr.promise(); err != nil && tr.flood.peak > 2*tr.flood.rule.Capacity() {
			t.Logf("seed %d: %v", seed, err)
			return
		}
	}
	t.Error("no seed got more than twice the limit")
}
