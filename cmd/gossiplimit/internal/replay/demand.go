package replay

import (
	"cmp"
	"slices"

	"github.com/gossiplimit/gossiplimit/internal/compiled"
	"github.com/gossiplimit/gossiplimit/node/policy"
	"github.com/gossiplimit/gossiplimit/node/sim"
)

// charge is what one request asks of one limit.
type charge struct {
	at, until int64 // Unix nanoseconds
	cost      int64
	tier      int
	effect    compiled.StatusEffect
}

// counter is all that was asked of one limit under one key, in time order.
type counter struct {
	who     subject
	charges []charge
}

// lack counts requests that have no value for a dimension, and names the first such.
type lack struct {
	requests  int
	dimension policy.By
}

// demand returns the counters of each limit, as they would be if no request were
// refused.
func (r *replay) demand() ([][]*counter, error) {
	type key struct {
		limit   int
		counter [16]byte
	}
	byKey, byLimit := map[key]*counter{}, make([][]*counter, len(r.policy.Limits))
	r.lacking = make([]lack, len(r.policy.Limits))
	var met []sim.Explanation
	for i := range r.log.Entries {
		if i%lookEvery == 0 {
			r.bar.show("Finding peaks", int64(i), int64(len(r.log.Entries)))
		}
		var err error
		if met, err = r.roster.cluster.Explain(met[:0], r.request(i)); err != nil {
			return nil, err
		}
		e := &r.log.Entries[i]
		for _, m := range met {
			l := r.policy.Limits[m.Limit]
			if m.Exempt || l.Tiers[m.Tier].Unlimited {
				continue
			}
			if before := r.lacking[m.Limit]; m.Missing != "" {
				r.lacking[m.Limit] = lack{before.requests + 1, cmp.Or(before.dimension, m.Missing)}
			}
			c := byKey[key{m.Limit, m.Counter}]
			if c == nil {
				c = &counter{who: r.roster.owner(r.senders[i], e.Host, m)}
				byKey[key{m.Limit, m.Counter}] = c
				byLimit[m.Limit] = append(byLimit[m.Limit], c)
			}
			at := e.Time.UnixNano()
			ch := charge{at: at, until: at + int64(inFlightFor(e)), cost: m.Cost, tier: m.Tier}
			if e.Status != 0 {
				ch.effect = l.OnStatus(e.Status)
			}
			c.charges = append(c.charges, ch)
		}
	}
	return byLimit, nil
}

// tiers returns the tiers of a counter's charges. There is more than one if a
// client changed plan, or if a global limit has plans.
func (c *counter) tiers() (tiers []int) {
	for _, ch := range c.charges {
		if !slices.Contains(tiers, ch.tier) {
			tiers = append(tiers, ch.tier)
		}
	}
	return tiers
}

// mostInFlight returns the most weight in flight just as one of the tier's
// requests has begun. A request that ends at that instant has left.
func mostInFlight(charges []charge, tier int, weight func(charge) int64) (most int64) {
	ending := slices.DeleteFunc(slices.Clone(charges), func(c charge) bool { return c.until == c.at })
	slices.SortFunc(ending, func(a, b charge) int { return cmp.Compare(a.until, b.until) })
	var held int64
	for _, c := range charges {
		for ; len(ending) > 0 && ending[0].until <= c.at; ending = ending[1:] {
			held -= weight(ending[0])
		}
		if c.tier == tier {
			most = max(most, held+weight(c))
		}
		if c.until > c.at {
			held += weight(c)
		}
	}
	return most
}

func byCost(c charge) int64 { return c.cost }

func byCount(charge) int64 { return 1 }
