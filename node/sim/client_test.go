package sim

import (
	"flag"
	"math/rand/v2"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

var (
	seedsFlag = flag.Int("seeds", 0, "how many seeds each random search tries, and with -full each measurement")
	seedFlag  = flag.Int64("seed", -1, "the one seed that the random searches replay; with -seeds, their first")
	watchFlag = flag.String("watch", "", "the key whose every outcome a failed search of traffic tells")
	fullFlag  = flag.Bool("full", false, "measure the guarantee at full size")
)

// ruleOf returns the rule of a policy's first limit.
func ruleOf(c *Cluster) bucket.Rule { return c.policy.Limits[0].Tiers[0].Rule }

func policyOf(limits ...policy.Limit) *policy.Policy { return &policy.Policy{Limits: limits} }

// witness sends the requests of one key, and shows its admissions to an oracle.
type witness struct {
	oracle
	cluster *Cluster
	request node.Request
	// honest keeps back what would take the key past its limit.
	honest bool
	// serveFor is how long an admitted request keeps a concurrency slot.
	serveFor time.Duration
	// observe, if set, is shown each outcome.
	observe func(on *member, cost int64, o Outcome)

	pending              int64
	refused, unconfirmed int
	longest              time.Duration
	err                  error
}

func newWitness(c *Cluster, key string) *witness {
	w := &witness{cluster: c, oracle: oracle{rule: ruleOf(c)}, request: node.Request{Key: key}}
	for _, l := range c.policy.Limits {
		w.request.Limits = append(w.request.Limits, l.Name)
	}
	return w
}

// send gives a request to a node. A frozen one takes it when it goes on.
func (w *witness) send(number int, cost int64) {
	c, req := w.cluster, w.request
	if w.honest && !w.fits(c.now, w.pending+cost) {
		return
	}
	m := c.members[number]
	req.Cost = cost
	w.pending += cost
	m.do(func() {
		if err := c.Check(number, req, func(o Outcome) { w.note(m, cost, o) }); err != nil {
			w.err = err
		}
	})
}

func (w *witness) note(on *member, cost int64, o Outcome) {
	w.pending -= cost
	w.longest = max(w.longest, o.Waited)
	if w.observe != nil {
		w.observe(on, cost, o)
	}
	switch {
	case o.Allowed:
		w.admit(w.cluster.now, cost)
		if w.rule.Algorithm == bucket.Concurrency {
			on.after(w.serveFor, func() { w.release(cost); o.Finish() })
		}
	case o.Reason == node.ReasonUnconfirmed:
		w.unconfirmed++
	default:
		w.refused++
	}
}

// arrivals calls do at the instants of a Poisson process, for a span of time.
func arrivals(c *Cluster, r *rand.Rand, perSecond float64, span time.Duration, do func()) {
	for {
		gap := time.Duration(r.ExpFloat64() / perSecond * float64(time.Second))
		if span -= gap; span < 0 {
			c.Run(gap + span)
			return
		}
		c.Run(gap)
		do()
	}
}
