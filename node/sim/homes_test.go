package sim

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
)

func TestSearchTraffic(t *testing.T) {
	searchSeeds(t, 30, func(r *rand.Rand) (*trial, error) {
		tr, err := newTraffic(r, 2, true)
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

// So many keys reach their limit at once that a home cannot warn of them all.
func TestSearchMadeUpKeys(t *testing.T) {
	searchSeeds(t, 8, func(r *rand.Rand) (*trial, error) {
		tr, err := newTraffic(r, 2, true)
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

// homesOf finds where a customer's keys are at home. Few are ever needed, and each takes a race.
func (t *traffic) homesOf(c *customer, twin twin) []int {
	for _, i := range c.limits[len(c.homes):] {
		home, err := twin.home(t.limits[i].Name, c.key)
		if err != nil {
			t.fail("error", "%v", err)
		}
		c.homes = append(c.homes, home)
	}
	return c.homes
}

// upset is something that happens to a home. It returns what ends it, if anything does.
type upset struct {
	name   string
	strike func(t *traffic, home int) (mend func())
	// silent says that the home stops answering, and disputed that it answers only some.
	silent, disputed bool
	// unanswered says that some questions go to a home that will not answer them.
	unanswered bool
	// joins says that keys move to a member of which some have yet to hear, and whose roll
	// call they do not answer.
	joins bool
	// planned says that it is part of a deploy, and no fault.
	planned bool
}

var upsets = []upset{
	{name: "kill", unanswered: true, silent: true, strike: func(t *traffic, home int) func() {
		t.Crash(home)
		return nil
	}},
	{name: "pause", unanswered: true, silent: true, strike: func(t *traffic, home int) func() {
		t.Pause(home)
		return func() {
			t.Resume(home)
			t.wokeAt = t.now
		}
	}},
	{name: "stop", planned: true, unanswered: true, strike: func(t *traffic, home int) func() {
		t.Stop(home)
		return nil
	}},
	{name: "join", planned: true, joins: true, strike: func(t *traffic, _ int) func() {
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
			m.do(func() { m.engine.Gone(id) })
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
	twin, err := newTwin(t.Cluster)
	if err != nil {
		return err
	}
	r := t.dice
	home := oneOf(r, t.homesOf(oneOf(r, t.greedy[0], t.greedy[0], t.honest[0]), twin)...)
	span := time.Duration(logUniform(r, 1e7, 1e9))
	t.load(span)
	t.Run(t.between(0, span))

	for !t.Running(home) {
		t.Run(time.Millisecond) // or the end of its freeze would end a pause
	}
	t.tell("%s, node %d", u.name, home)
	t.disputed = u.disputed
	if u.silent {
		t.silenced, t.silencedAt = t.members[home], t.now
	}
	struck, mend := t.Now(), u.strike(t, home)
	t.excused = func(c *customer) bool {
		since := t.Now().Sub(struck)
		switch {
		case u.disputed:
			return true
		// A move takes up to four round trips, which on slow links is more than a strict check waits.
		case t.weather.roundTrip() > 60*ms:
			return true
		case u.joins:
			return since <= time.Second+4*t.weather.roundTrip()
		}
		// A member with nothing to send misses a dead one only at its next ping, two seconds on.
		return u.silent && since <= 3500*time.Millisecond && slices.Contains(t.homesOf(c, twin), home)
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
	t.checkPeaks(t.greedy, func(limit int) int64 { return t.upsetBound(u, limit) + t.unreported(u, limit, struck) })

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

// upsetBound is bound for the time of an upset. After a fault the key has a second home, which may not know
// what the first gave, and gives the limit again. A strict key has that only while members
// that cannot reach each other disagree on its home.
func (t *traffic) upsetBound(u upset, limit int) int64 {
	rule := t.rule(limit)
	capacity := rule.Capacity()
	if t.limits[limit].Strict && !u.disputed {
		return capacity
	}
	most := bound(t.limits[limit], capacity, t.Nodes(), t.prompt() && !u.unanswered)
	if !u.planned {
		most += capacity
	}
	if u.disputed && (rule.Algorithm == bucket.TokenBucket || rule.Algorithm == bucket.LeakyBucket) {
		most += 1 + rule.Amount*int64(2*t.cfg.SyncInterval)/int64(rule.Window) // both refill until a sync
	}
	// Where answers take over 40 ms the next home's answer may miss the deadline. A node that has had to
	// decide alone may then have given the limit once more.
	if !t.limits[limit].Strict && t.weather.roundTrip()+t.weather.freeze > 40*ms {
		for _, m := range t.members {
			most += capacity * int64(min(1, m.engine.Admission.Waits().Alone))
		}
	}
	return most
}

// unreported is the most that one client was admitted just as links broke. Its home may hear
// nothing of that, and grants it again once the claim has lapsed.
func (t *traffic) unreported(u upset, limit int, struck time.Time) (most int64) {
	if !u.disputed || !u.unanswered || t.limits[limit].Strict {
		return 0
	}
	for _, c := range t.greedy {
		var sum int64
		for _, all := range c.admitted {
			for _, charge := range all {
				if since := time.Duration(charge.at - struck.UnixNano()); since >= 0 && since <= t.weather.roundTrip() {
					sum += c.costUnder(limit, charge.cost)
				}
			}
		}
		most = max(most, sum)
	}
	return most
}

func (u upset) try(r *rand.Rand, anyWeather bool) (*trial, error) {
	tr, err := newTraffic(r, 3, anyWeather)
	if err != nil {
		return nil, err
	}
	return tr.trial, tr.suffer(u)
}

func TestSearchHomes(t *testing.T) {
	t.Parallel()
	for _, u := range upsets {
		t.Run(u.name, func(t *testing.T) {
			searchSeeds(t, 8, func(r *rand.Rand) (*trial, error) { return u.try(r, true) })
		})
	}
}
