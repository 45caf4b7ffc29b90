package replay

import (
	"slices"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/cli"
)

// tierReport says how one limit's terms for a plan, for an override or for all
// others compare with the traffic. Amounts are in units a window, or in slots.
type tierReport struct {
	Plan     string  `json:"plan,omitempty"`
	Override string  `json:"override,omitempty"`
	Amount   int64   `json:"amount"`
	Window   float64 `json:"window_seconds,omitempty"`
	Requests int     `json:"requests"`
	Clients  int     `json:"clients"`
	// Peak refuses no one, and Spare refuses none of the chosen share of clients.
	// Each is nil if the bucket is too small for any rate to do that.
	Peak       *int64 `json:"peak"`
	PeakClient string `json:"peak_client"`
	Spare      *int64 `json:"spare"`
	// PeakBurst is the size at which a bucket of the present rate refuses no one.
	PeakBurst int64           `json:"peak_burst,omitempty"`
	InFlight  *inFlightReport `json:"in_flight,omitempty"`

	rule bucket.Rule
}

// inFlightReport is about one client's requests under a rate.
type inFlightReport struct {
	MeanSeconds float64 `json:"mean_duration_seconds"`
	// Implied is the mean number in flight for a client that uses all of its rate.
	Implied float64 `json:"implied"`
	Peak    int64   `json:"peak"`
}

// size reports on each tier of a limit that had any traffic.
func (r *replay) size(limit int, counters []*counter, durations bool) ([]tierReport, error) {
	byTier := make([][]*counter, len(r.policy.Limits[limit].Tiers))
	for _, c := range counters {
		for _, tier := range c.tiers() {
			byTier[tier] = append(byTier[tier], c)
		}
	}
	reports := []tierReport{}
	for tier, counters := range byTier {
		if len(counters) == 0 {
			continue
		}
		terms := r.policy.Limits[limit].Tiers[tier]
		g, err := newGauge(&r.source.Limits[limit], tier, terms.Rule)
		if err != nil {
			return nil, err
		}
		t := tierReport{
			Plan: terms.Plan, Override: r.roster.overrideName(terms.Override), Amount: terms.Rule.Amount, Clients: len(counters), rule: terms.Rule,
		}
		if err := t.findPeaks(g, counters, r.opts.spare); err != nil {
			return nil, err
		}
		t.findLoad(tier, counters, durations)
		reports = append(reports, t)
	}
	return reports, nil
}

func (t *tierReport) findPeaks(g *gauge, counters []*counter, spare percent) (err error) {
	needs := make([]int64, len(counters))
	for i, c := range counters {
		if needs[i], err = g.need(c.charges); err != nil {
			return err
		}
		if g.drains() && t.Amount > 0 {
			t.PeakBurst = max(t.PeakBurst, g.highWater(g.roomy, c.charges, beyondReach))
		}
	}
	t.PeakClient = counters[slices.Index(needs, slices.Max(needs))].who.label()
	slices.Sort(needs)
	t.Peak, t.Spare = reachable(needs[len(needs)-1]), reachable(needs[spare.of(len(needs))-1])
	return nil
}

func reachable(need int64) *int64 {
	if need == beyondReach {
		return nil
	}
	return &need
}

func (t *tierReport) findLoad(tier int, counters []*counter, durations bool) {
	var cost, seconds float64
	for _, c := range counters {
		for _, ch := range c.charges {
			if ch.tier == tier {
				t.Requests++
				cost += float64(ch.cost)
				seconds += time.Duration(ch.until - ch.at).Seconds()
			}
		}
	}
	if t.rule.Algorithm == bucket.Concurrency {
		return
	}
	t.Window = t.rule.Window.Seconds()
	if !durations || cost == 0 {
		return
	}
	// Little's law: units a second, times the seconds of work that a unit buys.
	t.InFlight = &inFlightReport{
		MeanSeconds: seconds / float64(t.Requests),
		Implied:     float64(t.Amount) / t.Window * seconds / cost,
	}
	for _, c := range counters {
		t.InFlight.Peak = max(t.InFlight.Peak, mostInFlight(c.charges, tier, byCount))
	}
}

// amountText writes an amount as a policy file would, for the tier's window.
func (t *tierReport) amountText(amount *int64) string {
	if amount == nil {
		return "no rate"
	}
	return cli.Amount(*amount, t.rule)
}
