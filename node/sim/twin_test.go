package sim

import (
	"errors"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// twin has the members of another cluster, and limits of the same names, and so the same
// homes. Each limit is 1 a second, so that a test can find a home by who wins a race.
type twin struct{ *Cluster }

func newTwin(of *Cluster) (twin, error) {
	cfg := of.cfg
	cfg.Policy, cfg.MaxHold = new(policy.Policy), 0
	cfg.Network = Network{}
	for _, l := range of.policy.Limits {
		cfg.Policy.Limits = append(cfg.Policy.Limits, policy.Limit{Name: l.Name, Rate: policy.PerSecond(1)})
	}
	c, err := New(cfg)
	return twin{c}, err
}

// home asks on every node at once. The home hears its own request first.
func (t twin) home(limit, key string) (int, error) {
	var winners []int
	for number := range t.Nodes() {
		if !t.Running(number) {
			continue
		}
		err := t.Check(number, node.Request{Key: key, Limits: []string{limit}}, func(o Outcome) {
			if o.Allowed {
				winners = append(winners, number)
			}
		})
		if err != nil {
			return 0, err
		}
	}
	if t.Run(10 * time.Millisecond); len(winners) != 1 {
		return 0, errors.New("a race for a limit of 1 did not have one winner")
	}
	return winners[0], nil
}

// line returns the first few nodes in the order in which they would be a key's home. It
// stops them in the twin.
func (t twin) line(limit, key string, few int) (numbers []int, err error) {
	for range few {
		home, err := t.home(limit, key)
		if err != nil {
			return nil, err
		}
		numbers = append(numbers, home)
		t.Stop(home)
		t.Run(3 * time.Second)
	}
	return numbers, nil
}
