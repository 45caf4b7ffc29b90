package bucket

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// The ledger keeps every charge, and finds a period by asking where each one lies.
func TestABudgetHasItsPresentAndPreviousPeriod(t *testing.T) {
	rules := []Rule{
		{Window: Month, CalendarMonth: true},
		{Window: Month, CalendarMonth: true, Anchor: 31},
		{Window: 7 * Day, Anchor: 4},
		{Window: 36 * time.Hour},
	}
	for i, rule := range rules {
		rule.Algorithm, rule.Amount = FixedWindow, math.MaxInt64
		k, rng := newKey(t, rule), rand.New(rand.NewPCG(1, uint64(i)))
		ledger := map[int64]int64{} // by the start of the period
		for now := epoch; now < epoch+200*int64(Day); now += rng.Int64N(8 * hour) {
			at, cost := now-rng.Int64N(int64(Day)), rng.Int64N(1000)
			k.Add(&k.state, now, k.Slice(at), peer, cost)
			charged, _ := k.Period(at)
			ledger[charged] += cost
			start, end := k.Period(now)
			equal(t, "the period holds the time", start <= now && now < end, true)
			if rng.IntN(50) == 0 {
				k.Reset(nil, &k.state, now)
				ledger[start] = 0
			}
			if rng.IntN(3) == 0 {
				k.Tidy(&k.state, now)
			}
			before, _ := k.Period(start - 1)
			equal(t, "used", k.used(now), ledger[start])
			equal(t, "previous", k.Previous(&k.state, now), ledger[before])
		}
		k.Tidy(&k.state, epoch+263*int64(Day))
		equal(t, "empty after two periods", k.state.Empty(), true)
	}
}

func TestAWrongAnchorErasesNoBudget(t *testing.T) {
	monthly := Rule{Algorithm: FixedWindow, Amount: 1000, Window: Month, CalendarMonth: true}
	wrong := newKey(t, monthly)
	monthly.Anchor = 20
	k := newKey(t, monthly)
	k.take(noon(t, "2026-01-20", time.UTC), 300)
	k.take(noon(t, "2026-02-25", time.UTC), 50)
	now := noon(t, "2026-03-19", time.UTC)
	wrong.Tidy(&k.state, now)
	equal(t, "used", k.used(now), 50)
	equal(t, "previous", k.Previous(&k.state, now), 300)
}
