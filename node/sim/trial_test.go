package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// trial is a random cluster under a random load. One key floods, and another keeps
// within its limit.
type trial struct {
	*Cluster
	dice          *rand.Rand
	weather       weather
	limit         policy.Limit
	flood, honest *witness
	story         strings.Builder
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// logUniform draws from least to most, each order of magnitude alike.
func logUniform(r *rand.Rand, least, most float64) float64 {
	return least * math.Pow(most/least, r.Float64())
}

func drawLimit(r *rand.Rand) policy.Limit {
	l := policy.Limit{Name: "limit", Algorithm: bucket.Algorithm(r.IntN(int(bucket.Concurrency) + 1)), Strict: r.IntN(6) == 0}
	amount := int64(logUniform(r, 1, oneOf(r, 30.0, 300, 300, 20_000)))
	if l.Algorithm == bucket.Concurrency {
		return policy.Limit{Name: l.Name, Strict: l.Strict, Concurrency: policy.Slots(min(amount, 300))}
	}
	l.Rate = policy.Per(amount, oneOf(r, time.Second, time.Second, 3*time.Second, time.Minute, time.Minute, time.Hour))
	if l.Algorithm == bucket.TokenBucket && r.IntN(2) == 0 {
		l.Burst = max(1, int64(float64(amount)*logUniform(r, 0.1, 3)))
	}
	return l
}

// drawConfig leaves the network to the weather.
func drawConfig(r *rand.Rand, most int) Config {
	return Config{
		Seed:         r.Uint64(),
		Nodes:        int(logUniform(r, 2, float64(most+1))),
		SyncInterval: oneOf[time.Duration](r, 200, 200, 200, 50, 1000) * time.Millisecond,
		Start:        time.Date(2026, time.March, 1, 10, 0, 0, 0, time.UTC).Add(time.Duration(r.Int64N(int64(time.Hour)))),
	}
}

// begin starts a trial's cluster in some weather.
func begin(r *rand.Rand, cfg Config, w weather) (*trial, error) {
	cfg.Network = w.Network
	c, err := New(cfg)
	if err != nil {
		return nil, err
	}
	t := &trial{Cluster: c, dice: r, weather: w}
	t.tell("%d nodes, sync %v, %+v, freezes of %v", c.Nodes(), c.cfg.SyncInterval, w.Network, w.freeze)
	if w.freeze > 0 {
		// With this gap no answer is delayed by two freezes.
		freezeInTurn(c, w.freeze, silentAfter, func() int { return c.rand.IntN(c.Nodes()) })
	}
	return t, nil
}

// newTrial charges every request to a ledger as well: a limit that neither refuses
// nor forgets, and so shows any count that is lost or repeated.
func newTrial(r *rand.Rand, cfg Config, w weather, limit policy.Limit) (*trial, error) {
	ledger := policy.Limit{Name: "ledger", Rate: policy.PerDay(1e12), Algorithm: bucket.Algorithm(r.IntN(3))}
	cfg.Policy = policyOf(limit, ledger)
	t, err := begin(r, cfg, w)
	if err != nil {
		return nil, err
	}
	t.limit, t.flood, t.honest = limit, newWitness(t.Cluster, "flood"), newWitness(t.Cluster, "honest")
	t.honest.honest = true
	t.flood.serveFor = time.Duration(logUniform(r, 1e5, 3e9))
	t.honest.serveFor = t.flood.serveFor
	rule := ruleOf(t.Cluster)
	t.tell("%v of %d per %v, capacity %d, strict %v", rule.Algorithm, rule.Amount, rule.Window, rule.Capacity(), limit.Strict)
	return t, nil
}

func (t *trial) tell(format string, args ...any) {
	fmt.Fprintf(&t.story, "\n  %11.6fs  ", t.Now().Sub(t.cfg.Start).Seconds())
	fmt.Fprintf(&t.story, format, args...)
}

// load sends one random spell of traffic.
func (t *trial) load() {
	r, rule := t.dice, ruleOf(t.Cluster)
	var nodes []int
	for _, number := range r.Perm(t.Nodes()) {
		if t.reachable(number) {
			nodes = append(nodes, number)
		}
	}
	if len(nodes) == 0 {
		return
	}
	nodes = nodes[:min(len(nodes), oneOf(r, 1, 2, 3, 1+r.IntN(len(nodes)), len(nodes), len(nodes)))]
	// A large limit is reached with large costs, which keeps the trial short.
	costliest := max(1, rule.Capacity()/oneOf[int64](r, 2, 10, 200, 200, 200))
	if rule.Algorithm == bucket.Concurrency {
		costliest = 1
	}
	w, skewed := oneOf(r, t.flood, t.flood, t.honest), r.IntN(3) == 0
	count := 1 + int(float64(2*rule.Capacity()/(costliest+1))*logUniform(r, 0.2, 8))
	count = min(count*oneOf(r, 1, 1, len(nodes)), 1000)
	send := func() {
		i := r.IntN(len(nodes))
		if skewed {
			i = r.IntN(i + 1)
		}
		if t.reachable(nodes[i]) {
			w.send(nodes[i], 1+r.Int64N(costliest))
		}
	}
	span := oneOf[time.Duration](r, 0, 1, 1) * time.Duration(logUniform(r, 1e5, 3e9))
	t.tell("%s: %d requests of cost 1..%d on %d nodes over %v", w.request.Key, count, costliest, len(nodes), span)
	if span > 0 {
		arrivals(t.Cluster, r, float64(count)/span.Seconds(), span, send)
	} else {
		for range count {
			send()
		}
	}
	t.Run(oneOf[time.Duration](r, 0, 1, 1) * time.Duration(logUniform(r, 1e5, 2e9)))
}

// reachable reports whether clients send to a node. They do not notice a short freeze.
func (t *trial) reachable(number int) bool {
	m := t.members[number]
	return t.Running(number) || t.weather.freeze > 0 && !m.dead && !m.leaving
}

// patience is the longest that a check may wait.
func (t *trial) patience() time.Duration {
	if t.cfg.MaxHold > 0 && !t.limit.Strict {
		return t.cfg.MaxHold + t.weather.freeze
	}
	return aloneAfter + t.weather.freeze
}

// ledgers returns the least and the most that any live node has on a ledger.
func (t *trial) ledgers(limit string, w *witness) (least, most int64) {
	least = math.MaxInt64
	for number := range t.Nodes() {
		if used, err := t.Usage(number, limit, w.request); err == nil {
			least, most = min(least, used), max(most, used)
		}
	}
	return least, most
}

// converge waits until every node's ledger is the same, and has all that was
// admitted but what may be lost.
func (t *trial) converge(w *witness, mayBeLost, mayDiffer int64, within time.Duration) error {
	for ; ; within -= t.cfg.SyncInterval {
		least, most := t.ledgers("ledger", w)
		switch {
		case most > w.total:
			return fmt.Errorf("%s: a node counts %d of the %d admitted", w.request.Key, most, w.total)
		case most-least <= mayDiffer && least >= w.total-mayBeLost && w.pending == 0:
			return nil
		case within <= 0:
			return fmt.Errorf("%s: nodes count %d..%d of the %d admitted, of which %d may be lost, and %d still wait",
				w.request.Key, least, most, w.total, mayBeLost, w.pending)
		}
		t.Run(t.cfg.SyncInterval)
	}
}

// agree waits until every node's usage of the limit is the oracle's.
func (t *trial) agree(w *witness) error {
	for within := w.serveFor + 10*t.cfg.SyncInterval; ; within -= t.cfg.SyncInterval {
		least, most := t.ledgers("limit", w)
		low, high := w.usage(t.now, 0), w.usage(t.now, w.tick())
		if least >= low && most <= high {
			return nil
		}
		if within <= 0 {
			return fmt.Errorf("%s: nodes show a usage of %d..%d, and it is %d", w.request.Key, least, most, low)
		}
		t.Run(t.cfg.SyncInterval)
	}
}
