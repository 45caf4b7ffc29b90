package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// chaos is a trial with faults. Node 0 suffers all of them but its end, so that a
// count which has reached it must never be lost.
type chaos struct {
	*trial
	// calmFrom is when the membership will have settled after the last fault.
	calmFrom int64
	cut      bool
	exposed  map[*member][]exposure // what node 0 need not have heard of yet
	paused   map[*member]bool       // those that ever were
	misdated map[*witness]int64
	replay   func()
	errs     []error
}

type exposure struct {
	dated
	of *witness
}

func newChaos(r *rand.Rand) (*chaos, error) {
	cfg := drawConfig(r, min(12, drawSize(r)))
	cfg.ClusterSize, cfg.OnPartition = cfg.Nodes, oneOf(r, policy.PartitionLocal, policy.PartitionLocal, policy.PartitionShare, policy.PartitionDeny)
	cfg.MaxHold = oneOf(r, 0, 0, time.Millisecond, 20*time.Millisecond)
	w := drawWeather(r)
	w.freeze = 0 // a pause is among the faults
	tr, err := newTrial(r, cfg, w, drawLimit(r))
	if err != nil {
		return nil, err
	}
	c := &chaos{
		trial: tr, exposed: make(map[*member][]exposure), paused: make(map[*member]bool), misdated: make(map[*witness]int64),
	}
	for _, w := range []*witness{c.flood, c.honest} {
		w.observe = func(on *member, cost int64, o Outcome) {
			if o.Waited > c.patience() && !c.paused[on] {
				c.errs = append(c.errs, fmt.Errorf("a check waited %v on node %d", o.Waited, on.number))
			}
			if o.Allowed {
				c.exposed[on] = append(c.exposed[on], exposure{dated{c.now, cost}, w})
				if c.misdates(on) {
					c.misdated[w] += cost
				}
			}
		}
	}
	return c, nil
}

// misdates reports whether a member keeps a time further ahead of another's than
// is tolerated, as it can if it started where it could reach no peer. The guarantee
// does not cover what it counts then.
func (c *chaos) misdates(m *member) bool {
	return slices.ContainsFunc(c.members, func(other *member) bool {
		return !other.dead && other.ready && m.engine.Time(m.now())-other.engine.Time(other.now()) > int64(store.MaxSkew)
	})
}

// settle forgets the charges that a calm network has had ample time to spread.
func (c *chaos) settle() {
	grace := 2*int64(c.cfg.SyncInterval) + int64(c.weather.roundTrip())
	if c.cfg.Network.Loss > 0 {
		grace *= 8
	}
	for m, list := range c.exposed {
		until := c.now
		if m.dead {
			until = m.died
		}
		for !c.cut && len(list) > 0 && max(list[0].at, c.calmFrom)+grace <= until {
			list = list[1:]
		}
		if m.dead && m.leaving && !c.cut && c.calmFrom <= m.died {
			list = nil // it has handed them over
		}
		c.exposed[m] = list
	}
}

func (c *chaos) disturb(d time.Duration) { c.calmFrom = max(c.calmFrom, c.now+int64(d)) }

func (c *chaos) fault() error {
	r := c.dice
	some, other := r.IntN(c.Nodes()), 1+r.IntN(c.Nodes()-1)
	c.settle()
	switch r.IntN(11) {
	case 0:
		c.tell("crash %d", other)
		c.Crash(other)
	case 1:
		c.tell("stop %d", other)
		c.Stop(other)
	case 2:
		var snapshot []byte
		if r.IntN(2) == 0 {
			snapshot = c.Snapshot(other)
		}
		c.tell("restart %d from %d bytes", other, len(snapshot))
		c.disturb(3 * time.Second)
		return c.Restart(other, snapshot)
	case 3:
		c.tell("add %d", c.Nodes())
		c.disturb(3 * time.Second)
		_, err := c.Add()
		return err
	case 4:
		c.tell("pause %d", some)
		c.cut, c.paused[c.members[some]] = true, true
		c.Pause(some)
	case 5:
		side := r.Perm(c.Nodes())[:other]
		c.tell("partition %v", side)
		c.cut = true
		c.Partition(side...)
	case 6:
		c.tell("break the link %d-%d", some, other)
		c.cut = true
		c.BreakLink(some, other)
	case 7:
		step := oneOf(r, -1, 1.0) * logUniform(r, 1e6, 3e12)
		c.tell("step the clock of %d by %v", some, time.Duration(step))
		c.StepClock(some, time.Duration(step))
	case 8:
		if c.replay != nil {
			c.tell("replay")
			c.replay()
		}
		c.replay = c.Record()
	default:
		c.mend()
	}
	return nil
}

func (c *chaos) mend() {
	c.tell("heal and resume")
	c.Heal()
	for number := range c.Nodes() {
		c.Resume(number)
	}
	if c.cut {
		c.disturb(rejoinWithin + 10*c.cfg.SyncInterval + 3*time.Second)
	}
	c.cut = false
}

func (c *chaos) run() error {
	for range 2 + c.dice.IntN(8) {
		if err := c.fault(); err != nil {
			return err
		}
		c.Run(oneOf[time.Duration](c.dice, 0, 1, 1) * time.Duration(logUniform(c.dice, 1e7, 3e10)))
		c.load()
		for _, w := range []*witness{c.flood, c.honest} {
			if _, most := c.ledgers("ledger", w); most > w.total+w.pending {
				return fmt.Errorf("%s: a node counts %d of the %d admitted", w.request.Key, most, w.total)
			}
		}
	}
	c.settle()
	c.mend()
	c.Run(handOverWithin + time.Second)
	for _, w := range []*witness{c.flood, c.honest} {
		var mayBeLost int64
		for m, list := range c.exposed {
			for _, e := range list {
				if m.dead && e.of == w {
					mayBeLost += e.cost
				}
			}
		}
		w.pending = 0 // checks die with their node
		c.errs = append(c.errs, w.err, c.converge(w, mayBeLost+c.misdated[w], c.misdated[w], crashWithin+10*time.Second+20*c.cfg.SyncInterval))
	}
	for _, m := range c.members {
		if !m.dead && len(m.waiting) > 0 {
			c.errs = append(c.errs, fmt.Errorf("checks still wait on node %d", m.number))
		}
	}
	return errors.Join(c.errs...)
}

func TestSearchFaults(t *testing.T) {
	searchSeeds(t, 100, func(r *rand.Rand) (*trial, error) {
		c, err := newChaos(r)
		if err != nil {
			return nil, err
		}
		return c.trial, c.run()
	})
}
