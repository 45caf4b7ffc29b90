package sim

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const (
	shopNodes = 5
	// plenty is an amount that no customer reaches.
	plenty = 1_000_000_000_000
	// unsent is how long a node may have a change that no peer has.
	unsent = node.DefaultSyncInterval + 10*time.Millisecond
	// sweeps is time enough for each node to seal and expire all that it can.
	sweeps = 9 * time.Second
)

// shop is a service that bills from a monthly budget.
type shop struct {
	*trial
	customers []*ledger
	folders   [shopNodes][]byte // each node's last snapshot
	killedAt  time.Time
	pending   int // finishes under way
	err       error
}

func newShop(r *rand.Rand) (*shop, error) {
	spend := policy.Limit{Name: "spend", Rate: policy.PerMonth(plenty), Algorithm: bucket.FixedWindow}
	start := time.Date(2026, time.January, 1+r.IntN(730), r.IntN(24), 0, 0, 0, time.UTC)
	c, err := New(Config{Nodes: shopNodes, Seed: r.Uint64(), Start: start, Policy: &policy.Policy{Limits: []policy.Limit{spend}}})
	if err != nil {
		return nil, err
	}
	s := &shop{trial: &trial{Cluster: c, dice: r}}
	for i := range 4 {
		day := oneOf(r, 1+r.IntN(31), 1+r.IntN(31), 29+r.IntN(3))
		s.customers = append(s.customers, &ledger{client: fmt.Sprint("customer", i), billingDay: day})
	}
	return s, nil
}

func (s *shop) must(err error) { s.err = cmp.Or(s.err, err) }

func (s *shop) nodes(running bool) (numbers []int) {
	for number := range s.Nodes() {
		if s.Running(number) == running {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func (s *shop) anyNode() int { return oneOf(s.dice, s.nodes(true)...) }

// sell starts some streams.
func (s *shop) sell() {
	for range 1 + s.dice.IntN(6) {
		l := oneOf(s.dice, s.customers...)
		sold := &sale{at: s.Now(), node: s.anyNode(), estimate: oneOf[int64](s.dice, 1, 100, 80_000), cost: s.dice.Int64N(30_000)}
		s.tell("node %d charges %s %d", sold.node, l.client, sold.estimate)
		s.must(s.Check(sold.node, l.request(sold.estimate), func(out Outcome) {
			if !out.Allowed {
				s.must(fmt.Errorf("%s was refused: %+v", l.client, out.Decision))
			}
			sold.receipt = out.Receipt()
			l.sales = append(l.sales, sold)
		}))
		s.Run(time.Duration(s.dice.IntN(100)) * time.Millisecond)
	}
}

// finish sends the true costs of some recent streams, finished or not, to one or two nodes.
func (s *shop) finish() {
	for _, l := range s.customers {
		for _, sold := range l.sales[max(0, len(l.sales)-8):] {
			for range oneOf(s.dice, 0, 0, 1, 1, 2) {
				s.finishOn(s.anyNode(), l, sold)
			}
		}
	}
	for s.pending > 0 {
		s.Run(10 * time.Millisecond)
	}
}

func (s *shop) finishOn(number int, l *ledger, sold *sale) {
	s.tell("node %d finishes %s's %d of %v with %d", number, l.client, sold.estimate, sold.at.UTC(), sold.cost)
	s.pending++
	s.FinishReceipt(number, sold.receipt, 0, []node.Cost{{Units: sold.cost}}, func(err error) {
		s.pending--
		if errors.Is(err, node.ErrReceiptExpired) && s.Now().Sub(sold.at) >= bucket.Day {
			return
		}
		s.must(err)
		sold.finishedAt = cmp.Or(sold.finishedAt, s.Now())
	})
}

// end stops or kills a node, just after some work.
func (s *shop) end(number int) {
	oneOf(s.dice, s.sell, s.finish)()
	if s.dice.IntN(3) > 0 {
		s.stop(number)
		return
	}
	if s.dice.IntN(3) == 0 {
		s.folders[number] = s.Snapshot(number)
	}
	s.tell("kill %d", number)
	s.Crash(number)
	s.killedAt = s.Now()
	for _, l := range s.customers {
		for _, sold := range l.sales {
			sold.chargeInDoubt = sold.chargeInDoubt || sold.node == number && s.Now().Sub(sold.at) < unsent
			sold.finishInDoubt = sold.finishInDoubt || s.Now().Sub(sold.finishedAt) < unsent
		}
	}
}

func (s *shop) stop(number int) {
	s.tell("stop %d", number)
	s.Stop(number)
	s.Run(handOverWithin)
	s.folders[number] = s.Snapshot(number)
}

// start starts a node that has ended, with no state or from its folder.
func (s *shop) start(number int, fromSnapshot bool) {
	s.tell("start %d, from its snapshot: %v", number, fromSnapshot)
	var snapshot []byte
	if fromSnapshot {
		snapshot = s.folders[number]
	}
	s.must(s.Restart(number, snapshot))
}

func (s *shop) awaitReady() {
	for slices.ContainsFunc(s.nodes(true), func(number int) bool { return !s.Ready(number) }) {
		s.Run(synced)
	}
}

func (s *shop) scaleDown() {
	if len(s.nodes(true)) > 1 {
		s.end(s.anyNode())
		s.finish()
	}
}

func (s *shop) scaleUp() {
	if ended := s.nodes(false); len(ended) > 0 {
		s.start(oneOf(s.dice, ended...), s.dice.IntN(4) > 0)
		s.awaitReady()
	}
}

func (s *shop) deploy() {
	if len(s.nodes(true)) == 1 {
		s.scaleUp()
	}
	for _, number := range s.nodes(true) {
		s.end(number)
		s.start(number, s.dice.IntN(2) == 0)
		s.awaitReady()
	}
}

// restartAll stops every node. The last to stop comes back, with one that may be stale.
func (s *shop) restartAll() {
	s.sell()
	running := s.nodes(true)
	for _, number := range running {
		s.stop(number)
	}
	s.Run(oneOf(s.dice, time.Second, time.Hour))
	last := running[len(running)-1]
	if other := s.dice.IntN(s.Nodes()); other != last {
		s.start(other, true)
	}
	s.start(last, true)
	s.awaitReady()
}

func (s *shop) override() {
	l := oneOf(s.dice, s.customers...)
	rate := oneOf(s.dice, policy.PerSecond(plenty), policy.PerMinute(plenty), policy.PerDay(plenty), policy.Per(plenty, 7*bucket.Day),
		policy.PerMonth(2*plenty), policy.Per(plenty, bucket.Month), policy.Per(plenty, 365*bucket.Day), policy.Unlimited())
	lasts := oneOf(s.dice, time.Minute, bucket.Day, 20*bucket.Day)
	s.tell("override %s to %v for %v", l.client, rate, lasts)
	_, err := s.SetOverride(s.anyNode(), node.Subject{Client: l.client}, node.Override{Limit: "spend", Rate: rate}, lasts)
	s.must(err)
}

func (s *shop) reset() {
	l := oneOf(s.dice, s.customers...)
	s.tell("reset %s", l.client)
	s.must(s.ResetUsage(s.anyNode(), "spend", node.Subject{Client: l.client}))
	l.reset(s.Now())
}

// wait lets hours or days pass, or all but the last seconds of some customer's month.
func (s *shop) wait() {
	_, end := oneOf(s.dice, s.customers...).period(s.Now())
	d := oneOf(s.dice, time.Hour, 20*time.Hour, 23*time.Hour, 5*bucket.Day, 5*bucket.Day)
	d = min(d, end.Sub(s.Now())-sweeps-oneOf(s.dice, 5*time.Second, time.Hour))
	s.Skip(d)
	s.Run(sweeps)
}

// audit compares what every node shows with the ledgers. What a killed node had told only
// some of its peers reaches the rest once it has been declared dead.
func (s *shop) audit() {
	s.Run(3 * time.Second)
	if s.Now().Sub(s.killedAt) < crashWithin+time.Second {
		return
	}
	for _, l := range s.customers {
		var first node.Usage
		for i, number := range s.nodes(true) {
			u := s.usage(number, l)
			if i == 0 {
				first = u
			}
			if u.Used != first.Used || u.Previous != first.Previous {
				s.must(fmt.Errorf("%s: node %d has %d and %d, and another %d and %d", l.client, number, u.Used, u.Previous, first.Used, first.Previous))
			}
			s.must(l.agrees(s.Now(), &u))
		}
	}
}

func (s *shop) usage(number int, l *ledger) node.Usage {
	// A name is enough once the cluster has counted a request, which gave the billing day.
	of := node.Subject{Client: l.client}
	if least, _ := l.total(s.Now()); least == 0 || s.dice.IntN(2) == 0 {
		of.Terms = l.terms()
	}
	all, err := s.UsageOf(number, "spend", of)
	if s.must(err); len(all) == 0 {
		return node.Usage{}
	}
	return all[0]
}

func (l *ledger) agrees(now time.Time, u *node.Usage) error {
	start, end := l.period(now)
	if !u.Start.Equal(start) || !u.End.Equal(end) {
		return fmt.Errorf("%s's month is from %v to %v, want %v to %v", l.client, u.Start, u.End, start, end)
	}
	if least, most := l.total(now); u.Used < least || u.Used > most {
		return fmt.Errorf("%s has used %d, want %d to %d", l.client, u.Used, least, most)
	}
	if least, most := l.total(start.Add(-1)); u.Previous < least || u.Previous > most {
		return fmt.Errorf("%s used %d in the month before, want %d to %d", l.client, u.Previous, least, most)
	}
	return nil
}

// A seed takes ten times as long as another search's, so it gets a tenth of those that are asked for.
func TestSearchBilling(t *testing.T) { search(t, cmp.Or((*seedsFlag+9)/10, 4), tryBilling) }

// Each of these seeds has a kill whose node had told only some peers, or none, of a charge or a refund.
func TestHardSeedsOfTheSearchOfBilling(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{27, 48, 61, 78, 112, 1479} {
		if _, err := tryBilling(rand.New(rand.NewPCG(seed, 1))); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

func tryBilling(r *rand.Rand) (*trial, error) {
	s, err := newShop(r)
	if err != nil {
		return nil, err
	}
	steps := []func(){
		s.sell, s.sell, s.sell, s.finish, s.finish, s.finish, s.wait, s.wait, s.wait, s.wait, s.wait, s.wait,
		s.scaleDown, s.scaleUp, s.scaleUp, s.deploy, s.restartAll, s.override, s.reset,
	}
	for end := s.Now().AddDate(0, 3, 0); s.Now().Before(end) && s.err == nil; s.audit() {
		oneOf(r, steps...)()
	}
	return s.trial, s.err
}
