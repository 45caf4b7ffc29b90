package accuracy

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// A flood is so many checks of one key, under a limit of FloodLimit a minute.
const (
	FloodLimit  = 100
	floodChecks = 4000
	floodSeeds  = 10
)

// Flood sends checks of one key to random nodes.
type Flood struct {
	Name string
	hold time.Duration
	gap  time.Duration // between two checks
}

// Floods returns those that the plots compare. Plain gossip is -max-hold 0: no check waits.
func Floods() []Flood {
	return []Flood{
		{Name: "default, all at once"},
		{Name: "default, 50,000/s", gap: time.Second / 50_000},
		{Name: "plain gossip, all at once", hold: node.NoHold},
		{Name: "plain gossip, 50,000/s", hold: node.NoHold, gap: time.Second / 50_000},
		{Name: "plain gossip, 1,000/s", hold: node.NoHold, gap: time.Second / 1000},
	}
}

// RoundTrips returns the round trips at which floods are compared.
func RoundTrips() []time.Duration {
	return []time.Duration{500 * us, ms, 2 * ms, 5 * ms, 10 * ms, 20 * ms, 50 * ms, 100 * ms}
}

// Admitted returns the most that the flood gets in ten runs. It sets cfg's seed, hold and policy.
func (f Flood) Admitted(cfg sim.Config) (most int, err error) {
	cfg.MaxHold = f.hold
	cfg.Policy = &policy.Policy{Limits: []policy.Limit{{Name: "api", Rate: policy.PerMinute(FloodLimit)}}}
	for seed := range uint64(floodSeeds) {
		cfg.Seed = seed
		admitted, err := f.run(cfg)
		if err != nil {
			return 0, err
		}
		most = max(most, admitted)
	}
	return most, nil
}

func (f Flood) run(cfg sim.Config) (admitted int, err error) {
	c, err := sim.New(cfg)
	if err != nil {
		return 0, err
	}
	c.Run(max(time.Second, 3*cfg.SyncInterval)) // round trips are measured at each sync
	r := rand.New(rand.NewPCG(cfg.Seed, 1))
	decided := 0
	count := func(o sim.Outcome) {
		decided++
		if o.Allowed {
			admitted++
		}
	}
	for range floodChecks {
		if err := c.Check(r.IntN(cfg.Nodes), node.Request{Key: "flood"}, count); err != nil {
			return 0, err
		}
		c.Run(f.gap)
	}
	c.Run(time.Second)
	if decided != floodChecks {
		return 0, fmt.Errorf("%s: %d of %d checks were decided", f.Name, decided, floodChecks)
	}
	return admitted, nil
}
