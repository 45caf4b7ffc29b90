package accuracy

import (
	"strconv"
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// tally is what became of one client's requests.
type tally struct {
	sent, refused, held, cost int
	admitted                  []time.Duration
	flying, mostFlying        int
}

// peak is the most that was admitted in any one window, or was in flight together.
func (t *tally) peak(window time.Duration) (most int) {
	if window == 0 {
		return t.mostFlying
	}
	for first, last := 0, 0; last < len(t.admitted); last++ {
		for t.admitted[last]-t.admitted[first] >= window {
			first++
		}
		most = max(most, (last-first+1)*t.cost)
	}
	return most
}

// outcome is what became of a workload on one cluster.
type outcome struct {
	clients []tally
	longest time.Duration
	packets uint64
}

// run sends the requests. If kill is set, the last node is killed half way, and its
// requests go to the first from then on.
func (w Workload) run(cfg sim.Config, kill bool, all []arrival, clients int) (out outcome, err error) {
	if cfg.Policy, err = policy.Parse([]byte("limits: [{name: l, by: token, " + w.limit + "}]")); err != nil {
		return out, err
	}
	c, err := sim.New(cfg)
	if err != nil {
		return out, err
	}
	if kill {
		c.After(w.length/2, func() { c.Crash(cfg.Nodes - 1) })
	}
	start, before := c.Now(), c.Stats()
	out.clients = make([]tally, clients)
	for _, a := range all {
		c.Run(a.at - c.Now().Sub(start))
		t, to := &out.clients[a.client], a.node%cfg.Nodes
		if a.at < w.unscored {
			t = new(tally)
		}
		if !c.Running(to) {
			to = 0
		}
		t.sent, t.cost = t.sent+1, a.cost
		err := c.Check(to, node.Request{Token: strconv.Itoa(a.client), Cost: int64(a.cost)}, func(o sim.Outcome) {
			if o.Held {
				t.held, out.longest = t.held+1, max(out.longest, o.Waited)
			}
			if !o.Allowed {
				t.refused++
				return
			}
			t.admitted = append(t.admitted, c.Now().Sub(start))
			if w.window == 0 {
				t.flying++
				t.mostFlying = max(t.mostFlying, t.flying)
				c.After(w.service, func() { t.flying--; o.Finish() })
			}
		})
		if err != nil {
			return out, err
		}
	}
	c.Run(300 * ms)
	out.packets = c.Stats().Packets - before.Packets
	return out, nil
}
