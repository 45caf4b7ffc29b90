package bucket

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"

	"golang.org/x/time/rate"
)

func TestWindowsMatchAListOfCharges(t *testing.T) {
	const slice = 5 * second
	each(t, windows, func(t *testing.T, a Algorithm, rng *rand.Rand) {
		k, now := newKey(t, perMinute(a, 20)), epoch
		var charges [][2]int64
		for range 1500 {
			now += rng.Int64N(24) * second / 4
			var weight int64 // in units times nanoseconds of a slice
			for _, c := range charges {
				switch at, n := c[0], c[1]; {
				case a == SlidingWindow:
					weight += n * min(slice, max(0, (at/slice+1)*slice-(now-minute)))
				case a == SlidingLog && now-at < minute, a == FixedWindow && at/minute == now/minute:
					weight += n * slice
				}
			}
			used, cost := (weight+slice-1)/slice, 1+rng.Int64N(3)
			equal(t, "used", k.used(now), used)
			v := k.take(now, cost)
			if equal(t, "allowed", v.Allowed, used+cost <= 20); v.Allowed {
				charges, used = append(charges, [2]int64{now, cost}), used+cost
			}
			equal(t, "remaining", v.Remaining, 20-used)
		}
	})
}

func TestBucketsMatchXTimeRate(t *testing.T) {
	each(t, []Algorithm{TokenBucket, LeakyBucket}, func(t *testing.T, a Algorithm, rng *rand.Rand) {
		for _, burst := range []int{3, 10, 500} {
			// Eighths of a second keep the other limiter's floats exact.
			k, now := newKey(t, Rule{Algorithm: a, Amount: 120, Window: time.Minute, Burst: int64(burst)}), epoch
			model := rate.NewLimiter(2, burst)
			for range 3000 {
				now += rng.Int64N(8) * second / 8
				cost, at := 1+rng.IntN(3), time.Unix(0, now)
				v := k.take(now, int64(cost))
				equal(t, "allowed", v.Allowed, model.AllowN(at, cost))
				equal(t, "remaining", v.Remaining, int64(model.TokensAt(at)))
			}
		}
	})
}

func TestConcurrencyCountsWhatIsHeld(t *testing.T) {
	k := newKey(t, perMinute(Concurrency, 2))
	equal(t, "admitted", k.flood(epoch), 2)
	equal(t, "refusal", k.ask(epoch, 1), Verdict{})
	k.Add(&k.state, epoch, k.Slice(epoch), self.Refunds(), 1)
	equal(t, "after a release", k.flood(epoch), 1)
	equal(t, "within the lease", k.used(epoch+minute-1), 2)
	equal(t, "after the lease", k.used(epoch+minute), 0)
}

func TestCountingCases(t *testing.T) {
	each(t, rates, func(t *testing.T, a Algorithm, _ *rand.Rand) {
		k := newKey(t, Rule{Algorithm: a, Window: time.Minute, Burst: 5})
		equal(t, "limit 0", k.take(epoch, 1), Verdict{Never: true})

		k = newKey(t, perMinute(a, 1))
		v := k.take(epoch, 1)
		equal(t, "limit 1", v.Allowed && v.Remaining == 0, true)
		equal(t, "limit 1, within the window", k.flood(epoch+minute-1), 0)

		k = newKey(t, perMinute(a, 10))
		equal(t, "cost above the limit", k.take(epoch, 11), Verdict{Never: true, Remaining: 10})
		equal(t, "at 0:59", k.flood(epoch+59*second), 10)
		equal(t, "at 1:01", k.flood(epoch+61*second), map[Algorithm]int64{FixedWindow: 10}[a])

		k = newKey(t, perMinute(a, 10))
		k.flood(epoch)
		v = k.ask(epoch-hour, 1)
		equal(t, "refused briefly an hour back", !v.Allowed && v.RetryAfter <= 65*time.Second, true)
		equal(t, "back at the present", k.flood(epoch), 0)
		equal(t, "an hour forward", k.flood(epoch+hour), 10)
		equal(t, "a second refill", k.flood(epoch+second)+k.flood(epoch+hour), 0)

		k.Meter = newKey(t, perMinute(a, 100)).Meter
		equal(t, "remaining once raised", k.take(epoch+hour, 1).Remaining, 89)
	})
}

func TestHugeAmounts(t *testing.T) {
	each(t, rates, func(t *testing.T, a Algorithm, _ *rand.Rand) {
		for _, amount := range []int64{100_000_000, math.MaxInt64 - 1, math.MaxInt64} {
			k := newKey(t, Rule{Algorithm: a, Amount: amount, Window: Day})
			equal(t, "remaining", k.take(epoch, amount-1).Remaining, 1)
			equal(t, "admitted", k.flood(epoch), 1)
			equal(t, "cells", len(k.cells()), 1)
			checkRetry(t, k, epoch, 1, true)
			checkRetry(t, k, epoch, amount, true)
		}
	})
}

func TestCalendarWindowsEndAtLocalMidnight(t *testing.T) {
	for _, c := range []struct {
		zone     string
		window   time.Duration
		from, to string
	}{
		{"UTC", Month, "2027-02-01T00:00:00Z", "2027-03-01T00:00:00Z"},
		{"Asia/Tokyo", Month, "2028-02-01T00:00:00+09:00", "2028-03-01T00:00:00+09:00"},
		{"America/New_York", Month, "2026-12-01T00:00:00-05:00", "2027-01-01T00:00:00-05:00"},
		{"America/New_York", Day, "2026-03-08T00:00:00-05:00", "2026-03-09T00:00:00-04:00"},
		{"America/New_York", Day, "2026-11-01T00:00:00-04:00", "2026-11-02T00:00:00-05:00"},
		// Midnight is skipped, west and east of Greenwich.
		{"America/Sao_Paulo", Day, "2018-11-03T00:00:00-03:00", "2018-11-04T01:00:00-02:00"},
		{"Asia/Beirut", Day, "2021-03-27T00:00:00+02:00", "2021-03-28T01:00:00+03:00"},
		// Midnight comes twice.
		{"America/Havana", Day, "2021-11-06T00:00:00-04:00", "2021-11-07T00:00:00-04:00"},
		{"Asia/Amman", Day, "2021-10-28T00:00:00+03:00", "2021-10-29T00:00:00+03:00"},
		// A whole day is skipped.
		{"Pacific/Apia", Day, "2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00"},
	} {
		t.Run(c.zone+c.from, func(t *testing.T) {
			zone, err := time.LoadLocation(c.zone)
			must(t, err)
			from, err := time.Parse(time.RFC3339, c.from)
			must(t, err)
			to, err := time.Parse(time.RFC3339, c.to)
			must(t, err)
			k := newKey(t, Rule{Algorithm: FixedWindow, Amount: 3, Window: c.window, CalendarMonth: c.window == Month, Location: zone})
			equal(t, "the period before", k.flood(from.UnixNano()-1), 3)
			equal(t, "at the start", k.flood(from.UnixNano()), 3)
			equal(t, "retry", k.ask(from.UnixNano(), 1).RetryAfter, to.Sub(from))
			k.Tidy(&k.state, to.UnixNano()-1)
			equal(t, "at the last instant", k.flood(to.UnixNano()-1), 0)
			equal(t, "the period after", k.flood(to.UnixNano()), 3)
		})
	}
}

// checkRetry proves the times in a refusal. If exact, no shorter wait will do.
func checkRetry(t *testing.T, k *key, now, cost int64, exact bool) {
	t.Helper()
	v := k.ask(now, cost)
	if v.Allowed || v.ResetAfter <= 0 || v.ResetAfter > v.RetryAfter {
		t.Fatalf("cost %d: %+v", cost, v)
	}
	c, retry := k.clone(), now+int64(v.RetryAfter)
	if c.ask(now+int64(v.ResetAfter), 0).Remaining <= v.Remaining {
		t.Fatalf("cost %d at %d: %+v, but nothing came back; %v", cost, now, v, k.cells())
	}
	if c = k.clone(); exact && c.ask(retry-1, cost).Allowed {
		t.Fatalf("cost %d at %d: %+v, but admitted sooner; %v", cost, now, v, k.cells())
	}
	for i := range int64(6) {
		if !c.ask(retry+i*i*int64(k.rule.Window)/11, cost).Allowed {
			t.Fatalf("cost %d at %d: %+v, but refused on try %d; %v", cost, now, v, i, k.cells())
		}
	}
}

func TestRetryAfterIsTrue(t *testing.T) {
	each(t, rates, func(t *testing.T, a Algorithm, rng *rand.Rand) {
		for round := range 120 {
			window := []time.Duration{time.Second, time.Minute, 7001 * time.Millisecond, Day, 7 * Day}[round%5]
			k := newKey(t, Rule{Algorithm: a, Amount: 1 + rng.Int64N(12), Window: window, Burst: rng.Int64N(20)})
			now := epoch
			for range 40 {
				now += rng.Int64N(int64(window) / 4)
				if rng.IntN(5) == 0 {
					k.force(now, rng.Int64N(15))
				}
				if cost := 1 + rng.Int64N(k.Capacity()); !k.take(now, cost).Allowed {
					checkRetry(t, k, now, cost, true)
				}
			}
		}
	})
}

func TestWithheldAndPromisedCapacity(t *testing.T) {
	each(t, rates, func(t *testing.T, a Algorithm, _ *rand.Rand) {
		k := newKey(t, perMinute(a, 10))
		k.take(epoch, 3)
		r := k.Read(&k.state, epoch)
		decide := func(cost int64) Verdict { return k.Decide(&k.state, &r, Demand{Cost: cost, Withheld: 2, Promised: 4}) }
		equal(t, "the last unit", decide(1).Allowed, true)
		equal(t, "one more must wait", decide(2).RetryAfter > 0, true)
		equal(t, "more than is ever free", decide(9), Verdict{Never: true, Remaining: 1})
	})
}

func TestLeakyBucketSpacesRequests(t *testing.T) {
	k := newKey(t, Rule{Algorithm: LeakyBucket, Amount: 10, Window: time.Second, Burst: 4})
	for i := range time.Duration(4) {
		equal(t, "delay", k.take(epoch, 1).Delay, i*100*time.Millisecond)
	}
	equal(t, "retry", k.take(epoch, 1).RetryAfter, 100*time.Millisecond)
	equal(t, "delay later", k.take(epoch+second/4, 1).Delay, 150*time.Millisecond)
}

func TestAWarmCheckAllocatesNothing(t *testing.T) {
	each(t, rates, func(t *testing.T, a Algorithm, _ *rand.Rand) {
		k, now := newKey(t, perMinute(a, 30)), epoch
		run := func() {
			for range 1000 {
				now += second
				k.take(now, 1)
			}
		}
		equal(t, "allocations in 1,000 checks", testing.AllocsPerRun(1, run), 0)
	})
}
