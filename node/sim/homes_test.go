package sim

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/transport/wire"
)

func TestSearchTraffic(t *testing.T) {
	searchSeeds(t, 30, func(r *rand.Rand) (*trial, error) {
		tr, err := newTraffic(r, 2)
		if err != nil {
			return nil, err
		}
		for range 1 + r.IntN(2) {
			span := time.Duration(logUniform(r, 1e7, 2e9))
			tr.load(span)
			tr.Run(span)
		}
		tr.Run(time.Second)
		tr.checkPeaks(tr.greedy, tr.bound)
		tr.checkLedgers()
		return tr.trial, tr.verdict()
	})
}

// Each key is made up, and is used in the same way by a few requests, which earn it little.
func TestSearchMadeUpKeys(t *testing.T) {
	searchSeeds(t, 8, func(r *rand.Rand) (*trial, error) {
		tr, err := newTraffic(r, 2)
		if err != nil {
			return nil, err
		}
		requests, gap := oneOf(r, 1, 2, 3, 6), oneOf[time.Duration](r, 0, 1, 1)*time.Duration(logUniform(r, 1e4, 1e7))
		cost, keys := max(1, int64(float64(tr.rule(0).Capacity())*logUniform(r, 0.02, 1))), 40*tr.Nodes()/requests
		tr.tell("%d keys, each with %d requests of cost %d, %v apart", keys, requests, cost, gap)
		tr.greedy, tr.honest = nil, nil
		for key := range keys {
			c := tr.newCustomer(strconv.Itoa(key), false)
			tr.greedy = append(tr.greedy, c)
			for i := range requests {
				tr.After(time.Duration(i)*gap, func() { tr.send(c, r.IntN(tr.Nodes()), cost) })
			}
			tr.Run(2 * time.Millisecond)
		}
		tr.Run(1500 * time.Millisecond)
		tr.checkPeaks(tr.greedy, tr.bound)
		return tr.trial, tr.verdict()
	})
}

// homes finds where each customer's keys are at home. It watches whom a twin of the
// cluster asks, in which every limit is strict, and so always asks.
func (t *traffic) homes() (map[*customer][]int, error) {
	cfg := t.cfg
	cfg.Policy = new(policy.Policy)
	for _, l := range t.limits {
		cfg.Policy.Limits = append(cfg.Policy.Limits, policy.Limit{Name: l.Name, Rate: policy.PerMinute(1), Strict: true})
	}
	twin, err := New(cfg)
	if err != nil {
		return nil, err
	}
	homes := make(map[*customer][]int)
	for _, c := range slices.Concat(t.greedy, t.honest) {
		for _, i := range c.limits {
			var sent []packet
			twin.tape = &sent
			if err := twin.Check(0, node.Request{Key: c.key, Limits: []string{t.limits[i].Name}}, func(o Outcome) {
				if !o.Held {
					sent = nil // node 0 is the home, and has told its deputy
				}
			}); err != nil {
				return nil, err
			}
			home := 0
			if at := slices.IndexFunc(sent, func(p packet) bool { return t.kindOf(p) == wire.ToHome }); at >= 0 {
				home = sent[at].to
			}
			homes[c] = append(homes[c], home)
		}
	}
	return homes, nil
}

// upset is something that happens to a home. It returns what ends it, if anything does.
type upset struct {
	name   string
	strike func(t *traffic, home int) (mend func())
	// silent says that the home stops answering, and disputed that it answers only some.
	silent, disputed bool
	// unanswered says that some tickets go to a home that will not answer them.
	unanswered bool
}

var upsets = []upset{
	{name: "kill", unanswered: true, silent: true, strike: func(t *traffic, home int) func() {
		t.Crash(home)
		return nil
	}},
	{name: "pause", unanswered: true, silent: true, strike: func(t *traffic, home int) func() {
		t.paused = t.members[home]
		t.Pause(home)
		return func() { t.Resume(home) }
	}},
	{name: "stop", unanswered: true, strike: func(t *traffic, home int) func() {
		t.Stop(home)
		return nil
	}},
	{name: "join", strike: func(t *traffic, _ int) func() {
		for range 1 + t.dice.IntN(3) {
			if _, err := t.Add(); err != nil {
				t.fail("error", "%v", err)
			}
		}
		return nil
	}},
	{name: "break links", unanswered: true, disputed: true, strike: func(t *traffic, home int) func() {
		for _, m := range t.doubters(home) {
			t.BreakLink(home, m.number)
		}
		return t.Heal
	}},
	{name: "one-sided view", disputed: true, strike: func(t *traffic, home int) func() {
		doubters, id := t.doubters(home), t.members[home].id
		for _, m := range doubters {
			m.do(func() { m.engine.Gone(m.now(), id) })
		}
		return func() {
			for _, m := range doubters {
				m.do(func() { m.engine.Joined(m.now(), id) })
			}
		}
	}},
}

// doubters draws some of a home's peers, but not all.
func (t *traffic) doubters(home int) (some []*member) {
	others := slices.DeleteFunc(t.dice.Perm(t.Nodes()), func(number int) bool { return number == home })
	others = others[:1+t.dice.IntN(len(others)-1)]
	t.tell("the doubters are %v", others)
	for _, number := range others {
		some = append(some, t.members[number])
	}
	return some
}

// suffer upsets the home of a busy key under load.
func (t *traffic) suffer(u upset) error {
	homes, err := t.homes()
	if err != nil {
		return err
	}
	r := t.dice
	home := oneOf(r, homes[oneOf(r, t.greedy[0], t.greedy[0], t.honest[0])]...)
	span := time.Duration(logUniform(r, 1e7, 1e9))
	t.load(span)
	t.Run(t.between(0, span))

	t.tell("%s, node %d", u.name, home)
	t.disputed = u.disputed
	if u.silent {
		t.silenced, t.silencedAt = t.members[home], t.now
	}
	excusedUntil, mend := t.now+int64(2*time.Second), u.strike(t, home)
	t.excused = func(c *customer) bool {
		return u.disputed || u.silent && t.now <= excusedUntil && slices.Contains(homes[c], home)
	}
	for range 1 + r.IntN(2) {
		span = time.Duration(logUniform(r, 1e7, 3e9))
		t.load(span)
		t.Run(span)
	}
	if mend != nil {
		t.tell("mend")
		mend()
	}
	t.load(time.Second)
	t.Run(2 * time.Second)
	t.checkPeaks(t.greedy, func(limit int) int64 { return t.upsetBound(u, limit) })

	// By now every key has one home again.
	var later []*customer
	for i := range 4 {
		later = append(later, t.newCustomer("later"+strconv.Itoa(i), false))
		t.spell(later[i], time.Millisecond, 100)
	}
	t.Run(time.Second)
	t.checkPeaks(later, t.bound)
	t.checkLedgers()
	return t.verdict()
}

// upsetBound is bound for the time of an upset. Each of two homes may give all that is
// left. So may every node, if a deputy's answer cannot follow an overdue home's in time.
func (t *traffic) upsetBound(u upset, limit int) int64 {
	switch {
	case t.limits[limit].Strict && !u.disputed:
		return t.bound(limit)
	case u.unanswered && 3*t.roundTrip() > t.cfg.MaxHold:
		return int64(t.Nodes()) * t.rule(limit).Capacity()
	case t.rule(limit).Algorithm == bucket.Concurrency:
		// A new home also takes each holder that it has not heard to have freed a slot.
		return t.bound(limit) + t.rule(limit).Capacity() + int64(t.Nodes()-1)
	}
	return t.bound(limit) + t.rule(limit).Capacity()
}

func TestSearchHomes(t *testing.T) {
	for _, u := range upsets {
		t.Run(u.name, func(t *testing.T) {
			searchSeeds(t, 4, func(r *rand.Rand) (*trial, error) {
				tr, err := newTraffic(r, 3)
				if err != nil {
					return nil, err
				}
				return tr.trial, tr.suffer(u)
			})
		})
	}
}
