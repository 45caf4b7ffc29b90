package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// traffic is a trial at default flags with many clients, each under several limits. Most
// are honest: they send only what a single node would admit. The rest are greedy.
type traffic struct {
	*trial
	limits         []policy.Limit // all but the ledger
	honest, greedy []*customer
	faults         map[string]string // the first of each kind

	// The rest is set by an upset.

	// excused reports whether a strict limit may fail to confirm a customer's request.
	excused func(c *customer) bool
	// silenced has been killed or paused, at silencedAt. A pause has ended at wokeAt.
	silenced           *member
	silencedAt, wokeAt int64
	// disputed says that some members have taken a live home for dead.
	disputed bool
}

// customer is one key, with an oracle for each limit.
type customer struct {
	key      string
	honest   bool
	limits   []int // those that its requests name
	homes    []int // of its keys under those, once found
	oracles  []oracle
	serveFor time.Duration
	pending  []int64 // for each limit
	admitted map[*member][]dated
}

// drawNetwork keeps every round trip within 1.4 ms.
func drawNetwork(r *rand.Rand) Network {
	slowest := time.Duration(logUniform(r, 1e5, 7e5))
	jitter := time.Duration(float64(slowest) * oneOf(r, 0, 0.1, 0.3))
	return oneOf(r, Network{Delay: defaultDelay}, realZones.network, Network{Delay: slowest - jitter, Jitter: jitter},
		Network{Delay: (slowest - jitter) / 4, Jitter: jitter, Zones: 3, ZoneDelay: slowest - jitter})
}

func newTraffic(r *rand.Rand, fewestNodes int, anyWeather bool) (*traffic, error) {
	t := &traffic{faults: make(map[string]string), excused: func(*customer) bool { return false }}
	for i := range oneOf(r, 1, 1, 2, 3) {
		l := drawLimit(r)
		l.Name = "limit" + strconv.Itoa(i)
		t.limits = append(t.limits, l)
	}
	cfg := Config{Seed: r.Uint64(), Nodes: int(logUniform(r, float64(fewestNodes), oneOf(r, 8.0, 8, 25)))}
	w := weather{Network: drawNetwork(r)}
	if anyWeather {
		// It has dice of its own, so that a seed gives the same limits and clients in any weather.
		w = drawWeather(rand.New(rand.NewPCG(cfg.Seed, 3)))
	}
	cfg.Start = time.Date(2026, time.March, 1, 10, 0, 0, 0, time.UTC).Add(time.Duration(r.Int64N(int64(time.Hour))))
	cfg.Policy = policyOf(append(slices.Clone(t.limits), policy.Limit{Name: "ledger", Rate: policy.PerDay(1e12)})...)
	var err error
	if t.trial, err = begin(r, cfg, w); err != nil {
		return nil, err
	}
	for i, l := range t.limits {
		rule := t.rule(i)
		t.tell("%s: %v of %d per %v, capacity %d, strict %v", l.Name, rule.Algorithm, rule.Amount, rule.Window, rule.Capacity(), l.Strict)
	}
	for i := range int(logUniform(r, 2, 40)) {
		t.honest = append(t.honest, t.newCustomer("honest"+strconv.Itoa(i), true))
	}
	for i := range 1 + r.IntN(4) {
		t.greedy = append(t.greedy, t.newCustomer("greedy"+strconv.Itoa(i), false))
	}
	return t, nil
}

func (t *traffic) rule(limit int) bucket.Rule { return t.policy.Limits[limit].Tiers[0].Rule }

func (t *traffic) newCustomer(key string, honest bool) *customer {
	r, n := t.dice, len(t.limits)
	c := &customer{
		key: key, honest: honest, limits: r.Perm(n)[:oneOf(r, n, 1+r.IntN(n))], serveFor: time.Duration(logUniform(r, 1e5, 1e9)),
		pending: make([]int64, n), admitted: make(map[*member][]dated),
	}
	for i := range n {
		c.oracles = append(c.oracles, oracle{rule: t.rule(i)})
	}
	return c
}

func (t *traffic) fail(kind, format string, args ...any) {
	if t.faults[kind] == "" {
		t.faults[kind] = fmt.Sprintf(format, args...)
		t.tell("%s: %s", kind, t.faults[kind])
	}
}

// costUnder is what a request takes of a limit: one slot, or its cost.
func (c *customer) costUnder(limit int, cost int64) int64 {
	if c.oracles[limit].rule.Algorithm == bucket.Concurrency {
		return 1
	}
	return cost
}

// send gives a request to a node that is ready. A frozen one takes it when it goes on.
func (t *traffic) send(c *customer, number int, cost int64) {
	m := t.members[number]
	if !m.ready || !t.reachable(number) || m == t.silenced && m.paused {
		return
	}
	overdraws := func(i int) bool { return !c.oracles[i].fits(t.now, c.pending[i]+c.costUnder(i, cost)) }
	if c.honest && slices.ContainsFunc(c.limits, overdraws) {
		return
	}
	req := node.Request{Key: c.key, Cost: cost, Limits: []string{"ledger"}}
	for _, i := range c.limits {
		req.Limits = append(req.Limits, t.limits[i].Name)
		c.pending[i] += c.costUnder(i, cost)
	}
	m.do(func() {
		err := t.Check(number, req, func(o Outcome) { t.judge(c, m, cost, o) })
		if err != nil && !m.leaving {
			t.fail("error", "%v", err)
		}
	})
}

// judge holds one outcome to the guarantee.
func (t *traffic) judge(c *customer, m *member, cost int64, o Outcome) {
	for _, i := range c.limits {
		c.pending[i] -= c.costUnder(i, cost)
	}
	if c.key == *watchFlag {
		t.tell("%s, cost %d on node %d: %v by %s after %v, %d left", c.key, cost, m.number, o.Reason, o.Name, o.Waited, o.Remaining)
	}
	late := o.Waited > aloneAfter+t.weather.freeze
	if late && m != t.silenced {
		t.fail("wait", "%s waited %v on node %d", c.key, o.Waited, m.number)
	}
	switch {
	case o.Allowed:
		t.admit(c, m, cost, o)
	case !c.honest, late:
	case o.Reason == node.ReasonUnconfirmed:
		sleptThrough := m == t.silenced && t.now-int64(o.Waited) <= t.silencedAt
		if !sleptThrough && !t.excused(c) {
			t.fail("unconfirmed", "%s was not confirmed by %s on node %d after %v", c.key, o.Name, m.number, o.Waited)
		}
	case t.disputed && t.weather.Loss > 0 && o.Waited >= aloneAfter: // a home has missed a withdrawal
	case !c.waitedForASlot(o) || !t.lostSlots(c):
		t.fail("refusal", "%s was refused %d by %s on node %d after %v", c.key, cost, o.Name, m.number, o.Waited)
	}
}

// waitedForASlot reports whether a refusal may be for want of a slot. One that comes at the
// last moment leaves no time to ask again under a limit that the check has yielded.
func (c *customer) waitedForASlot(o Outcome) bool {
	slots := func(i int) bool { return c.oracles[i].rule.Algorithm == bucket.Concurrency }
	return o.Concurrent || o.Waited >= aloneAfter && slices.ContainsFunc(c.limits, slots)
}

// lostSlots reports whether the release of a customer's slot may have been lost: in the
// weather, on a broken link, with a node that fell silent before its next sync, or between a
// home that has woken and the one that stands in for it for a second.
func (t *traffic) lostSlots(c *customer) bool {
	if t.disputed || t.weather.hidesReleases() {
		return true
	}
	if t.wokeAt != 0 && t.now <= t.wokeAt+int64(time.Second+aloneAfter+t.cfg.SyncInterval) {
		return true
	}
	all := c.admitted[t.silenced]
	return len(all) > 0 && all[len(all)-1].at+int64(c.serveFor+t.cfg.SyncInterval) >= t.silencedAt
}

func (t *traffic) admit(c *customer, m *member, cost int64, o Outcome) {
	c.admitted[m] = append(c.admitted[m], dated{t.now, cost})
	for _, i := range c.limits {
		c.oracles[i].admit(t.now, c.costUnder(i, cost))
	}
	release := sync.OnceFunc(func() {
		for _, i := range c.limits {
			if c.oracles[i].rule.Algorithm == bucket.Concurrency {
				c.oracles[i].release(1)
			}
		}
	})
	// The slots of a node that dies or stops stay held, and those of a paused one until it goes on.
	// But their lease ends, which only a greedy client counts on.
	if !c.honest {
		t.After(shortestLease, release)
	}
	m.after(c.serveFor, func() {
		if !m.leaving {
			release()
			o.Finish()
		}
	})
}

// spell schedules some of a customer's requests, within a span from now.
func (t *traffic) spell(c *customer, within time.Duration, most int) {
	r, capacity := t.dice, t.rule(oneOf(t.dice, c.limits...)).Capacity()
	costliest := max(1, capacity/oneOf[int64](r, 2, 10, 100, 100, 100))
	count := min(most, 1+int(float64(2*capacity/(costliest+1))*logUniform(r, 0.3, 10)))
	start := time.Duration(oneOf(r, 0, logUniform(r, 1e4, float64(within)), r.Float64()*float64(within)))
	span := min(within-start, oneOf[time.Duration](r, 0, 1, 1)*time.Duration(logUniform(r, 1e5, 3e9)))
	first, spread := r.IntN(t.Nodes()), oneOf(r, 1, 2, 1+r.IntN(t.Nodes()), 1000, 1000)
	if !c.honest {
		t.tell("%s %v: in %v, %d requests of cost 1..%d on %d nodes from %d over %v", c.key, c.limits, start, count, costliest, min(spread, t.Nodes()), first, span)
	}
	for range count {
		number, cost := first+r.IntN(spread), 1+r.Int64N(costliest)
		t.After(start+t.between(0, span), func() { t.send(c, number%t.Nodes(), cost) })
	}
}

// pincer uses up most of a key on a few nodes, and sends a few requests to every node
// at about that time, while each may still spend its share.
func (t *traffic) pincer(c *customer) {
	r, capacity := t.dice, t.rule(oneOf(t.dice, c.limits...)).Capacity()
	parts, each := oneOf[int64](r, 1, 2, 10), 1+r.IntN(3)
	bulk := max(1, int64(float64(capacity)*oneOf(r, 1, 0.9, 0.5+r.Float64()/2))/parts)
	small := max(1, capacity/int64(10*(t.Nodes()-1)*each))
	start, lag := 2*time.Millisecond, t.between(-2*time.Millisecond, 2*time.Millisecond)
	t.tell("%s %v: %d requests of cost %d, and after %v %d of cost %d on each node", c.key, c.limits, parts, bulk, lag, each, small)
	first, spread := r.IntN(t.Nodes()), oneOf(r, 1, 3)
	for i := range int(parts) {
		t.After(start, func() { t.send(c, (first+i%spread)%t.Nodes(), bulk) })
	}
	for i := range each * t.Nodes() {
		t.After(start+lag, func() { t.send(c, i%t.Nodes(), small) })
	}
}

// load schedules every customer's requests for a span of time.
func (t *traffic) load(span time.Duration) {
	for _, c := range t.greedy {
		if t.dice.IntN(3) == 0 {
			t.pincer(c)
		}
		for range 1 + t.dice.IntN(2) {
			t.spell(c, span, 400)
		}
	}
	for _, c := range t.honest {
		t.spell(c, span, 600/len(t.honest))
	}
}

// bound is the most that one key may get of a limit while there is no fault.
func (t *traffic) bound(limit int) int64 {
	return bound(t.limits[limit], t.rule(limit).Capacity(), t.Nodes(), t.prompt())
}

// prompt reports whether every check has its answers in time. Under several limits one may
// ask a second home only when the first has answered.
func (t *traffic) prompt() bool {
	return t.weather.prompt() && (len(t.limits) == 1 || 2*t.weather.roundTrip() < promptWithin)
}

func (t *traffic) checkPeaks(of []*customer, bound func(limit int) int64) {
	for _, c := range of {
		for _, i := range c.limits {
			if peak := c.oracles[i].peak; peak > bound(i) {
				t.fail("peak", "%s got %d of %s (%v, strict %v), and the bound is %d", c.key, peak, t.limits[i].Name, t.rule(i).Algorithm, t.limits[i].Strict, bound(i))
			}
		}
	}
}

// checkLedgers wants every node to count all that was admitted, once. A killed node may
// take with it what it admitted in its last two sync intervals, or eight on lossy links,
// where a batch may also have to be asked for several times.
func (t *traffic) checkLedgers() {
	unsentFor := 2 * int64(t.cfg.SyncInterval)
	if t.weather.Loss > 0 {
		unsentFor *= 4
		t.Run(time.Duration(unsentFor))
	}
	for _, c := range slices.Concat(t.greedy, t.honest) {
		var total, unsent int64
		for m, all := range c.admitted {
			for _, charge := range all {
				total += charge.cost
				if m.dead && !m.leaving && charge.at >= m.died-unsentFor {
					unsent += charge.cost
				}
			}
		}
		least, most := t.ledgers("ledger", &witness{request: node.Request{Key: c.key}})
		if most > total || least < total-unsent {
			t.fail("ledger", "%s: nodes count %d..%d of the %d admitted, of which %d may be lost", c.key, least, most, total, unsent)
		}
	}
}

func (t *traffic) verdict() error {
	var all []string
	for kind, fault := range t.faults {
		all = append(all, kind+": "+fault)
	}
	if len(all) == 0 {
		return nil
	}
	slices.Sort(all)
	return errors.New(strings.Join(all, "; "))
}
