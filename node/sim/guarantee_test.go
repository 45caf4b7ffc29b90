package sim

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// sized picks the light value, or with -full the one that docs/guarantee.md reports.
func sized[T any](light, full T) T {
	if *fullFlag {
		return full
	}
	return light
}

func measuredSeeds() uint64 { return uint64(sized(1, cmp.Or(*seedsFlag, 30))) }

// setting is a cluster of twenty nodes, at default flags.
type setting struct {
	name     string
	network  Network
	deadPeer bool
}

var (
	nearLinks  = setting{name: "0.25 ms"}
	lossyLinks = setting{name: "10% loss", network: Network{Loss: 0.1}}
	deadPeer   = setting{name: "dead peer", deadPeer: true}
	farZones   = setting{name: "2 ms zones", network: Network{Zones: 3, ZoneDelay: time.Millisecond}}
	realZones  = setting{name: "zones", network: Network{
		Delay: 150 * time.Microsecond, Jitter: 200 * time.Microsecond, Zones: 3, ZoneDelay: 500 * time.Microsecond,
	}}
	slowLinks = setting{name: "5 ms", network: Network{Delay: 5 * time.Millisecond}}
)

// bound is the guarantee's, for a limit that is not strict.
func (s setting) bound(limit int64) int64 {
	return bound(policy.Limit{}, limit, 20, weather{Network: s.network}.prompt() && !s.deadPeer)
}

func (s setting) start(t *testing.T, seed uint64, limit policy.Limit) (*Cluster, *rand.Rand) {
	t.Helper()
	limit.Name = "limit"
	c, err := New(Config{Nodes: 20, Seed: seed, Network: s.network, Policy: policyOf(limit)})
	if err != nil {
		t.Fatal(err)
	}
	if s.deadPeer {
		c.Crash(19)
	}
	return c, rand.New(rand.NewPCG(seed, 2))
}

// assault is a load on one key: so many requests, at once if perSecond is 0.
type assault struct{ requests, perSecond, over int }

func (a assault) String() string {
	if a.perSecond == 0 {
		return fmt.Sprintf("%d at once on %d", a.requests, a.over)
	}
	return fmt.Sprintf("%d/s on %d", a.perSecond, a.over)
}

// spread is the least and the most of some figures.
type spread struct{ least, most int64 }

func noSpread() spread { return spread{least: math.MaxInt64} }

func (s *spread) add(n int64) { s.least, s.most = min(s.least, n), max(s.most, n) }

func (s spread) String() string { return fmt.Sprintf("%d..%d", s.least, s.most) }

func (s spread) within(o spread) bool { return s.least >= o.least && s.most <= o.most }

// admitted returns how much an assault gets over the seeds.
func (s setting) admitted(t *testing.T, limit policy.Limit, a assault) spread {
	t.Helper()
	got := noSpread()
	for seed := range measuredSeeds() {
		c, r := s.start(t, seed, limit)
		w, over := newWitness(c, "key"), a.over
		if s.deadPeer {
			over = min(over, 19)
		}
		if a.perSecond == 0 {
			for i := range a.requests {
				w.send(i%over, 1)
			}
		} else {
			span := time.Duration(a.requests) * time.Second / time.Duration(a.perSecond)
			arrivals(c, r, float64(a.perSecond), span, func() { w.send(r.IntN(over), 1) })
		}
		c.Run(aloneAfter)
		if w.err != nil || w.pending > 0 || w.longest > aloneAfter {
			t.Errorf("%s, %v, seed %d: error %v, %d undecided, longest wait %v", s.name, a, seed, w.err, w.pending, w.longest)
		}
		got.add(w.total)
	}
	return got
}

// expectRow logs a row of the table, and holds each setting to what it is given.
func expectRow(t *testing.T, limit policy.Limit, a assault, settings []setting, want func(setting) spread) {
	t.Helper()
	var row strings.Builder
	for _, s := range settings {
		got := s.admitted(t, limit, a)
		if fmt.Fprintf(&row, " | %s: %v", s.name, got); !got.within(want(s)) {
			t.Errorf("%s, %v: %v admitted, want %v", s.name, a, got, want(s))
		}
	}
	t.Logf("%v, %v%s", limit.Rate, a, &row)
}

func TestGuaranteeFlood(t *testing.T) {
	t.Parallel()
	settings := []setting{nearLinks, realZones, slowLinks, lossyLinks, deadPeer, farZones}
	for _, over := range sized([]int{5}, []int{1, 5, 20}) {
		for _, a := range []assault{{300, 100, over}, {1000, 1000, over}, {sized(2000, 15_000), 50_000, over}, {4000, 0, over}} {
			expectRow(t, policy.Limit{Rate: policy.PerMinute(100)}, a, settings[:sized(5, len(settings))], func(s setting) spread {
				if s == slowLinks || s == deadPeer { // some answers are slow
					return spread{95, s.bound(100)}
				}
				return spread{95, 119} // an untimed flood stays well within the bound
			})
		}
	}
}

func TestGuaranteeLargeLimit(t *testing.T) {
	t.Parallel()
	for _, over := range sized([]int{20}, []int{1, 5, 20}) {
		for _, a := range sized([]assault{{15_000, 50_000, over}}, []assault{{12_000, 1000, over}, {25_000, 50_000, over}, {40_000, 0, over}}) {
			expectRow(t, policy.Limit{Rate: policy.PerMinute(10_000)}, a, []setting{nearLinks, lossyLinks, deadPeer}[:sized(1, 3)],
				func(setting) spread { return spread{9900, 10_100} })
		}
	}
}

func TestGuaranteeSmallLimit(t *testing.T) {
	t.Parallel()
	for _, limit := range []policy.Limit{{Rate: policy.PerMinute(5)}, {Rate: policy.PerMinute(1), Strict: true}} {
		exactly := func(setting) spread { return spread{limit.Rate.Amount(), limit.Rate.Amount()} }
		for _, a := range []assault{{1000, 1000, 20}, {1000, 0, 20}} {
			expectRow(t, limit, a, []setting{nearLinks, realZones, slowLinks, lossyLinks}, exactly)
		}
	}
}

func TestGuaranteeHonestBurst(t *testing.T) {
	t.Parallel()
	for _, over := range []int{1, 3, 20} {
		expectRow(t, policy.Limit{Rate: policy.PerMinute(100)}, assault{100, 0, over},
			[]setting{nearLinks, lossyLinks, deadPeer, realZones, farZones, slowLinks}, func(setting) spread { return spread{100, 100} })
	}
}

// A lone node is the measure, since a bucket starts full and a sliding window paces
// a flood in its own way.
func TestGuaranteeLongFlood(t *testing.T) {
	t.Parallel()
	window := sized(2*time.Second, time.Minute)
	span := sized[time.Duration](2, 10) * window
	for algorithm := range bucket.Concurrency {
		limit := policy.Limit{Rate: policy.Per(100, window), Algorithm: algorithm}
		got, alone := noSpread(), noSpread()
		for seed := range measuredSeeds() {
			c, r := nearLinks.start(t, seed, limit)
			w := newWitness(c, "key")
			lone := oracle{rule: w.rule}
			arrivals(c, r, 200, span, func() {
				if w.send(r.IntN(20), 1); lone.fits(c.now, 1) {
					lone.admit(c.now, 1)
				}
			})
			c.Run(time.Second)
			if math.Abs(float64(w.total-lone.total)) > float64(lone.total)/100 || w.peak > 119 {
				t.Errorf("%v, seed %d: %d admitted with a peak of %d, and one node admits %d", algorithm, seed, w.total, w.peak, lone.total)
			}
			got.add(w.total)
			alone.add(lone.total)
		}
		t.Logf("%v, %v: %v admitted in %v; one node admits %v", algorithm, limit.Rate, got, span, alone)
	}
}
