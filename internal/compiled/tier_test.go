package compiled

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

func tenants(t testing.TB) *Policy {
	return mustCompile(t, readFile(t, "testdata/policies/tenants.yaml"))
}

func date(month time.Month, day int) policy.Anchor {
	return policy.AnchorOn(time.Date(2027, month, day, 23, 0, 0, 0, time.FixedZone("", -5*3600)))
}

func TestTierWith(t *testing.T) {
	const monthly, tokens = "algorithm: fixed-window, rate: 5/month", "algorithm: token-bucket, rate: 5/s, burst: 2"
	month := func(amount int64, anchor int) bucket.Rule {
		return bucket.Rule{Algorithm: bucket.FixedWindow, Amount: amount, Window: bucket.Month, CalendarMonth: true, Anchor: anchor}
	}
	week := func(anchor int) bucket.Rule {
		return bucket.Rule{Algorithm: bucket.FixedWindow, Amount: 1, Window: 7 * bucket.Day, Anchor: anchor}
	}
	for _, tc := range []struct {
		keys  string
		terms policy.Terms
		want  bucket.Rule
		err   string
	}{
		{monthly + ", plans: {pro: 9/month}", policy.Terms{Anchor: date(1, 31)}, month(9, 31), ""},
		{monthly + ", anchor: 2027-01-09", policy.Terms{Rate: policy.PerMonth(7)}, month(7, 9), ""},
		{monthly + ", anchor: 2027-01-09", policy.Terms{Rate: policy.PerHour(7)}, bucket.Rule{Algorithm: bucket.FixedWindow, Amount: 7, Window: time.Hour}, ""},
		{monthly, policy.Terms{Rate: policy.Per(1, 7*bucket.Day), Anchor: date(1, 4)}, week(4), ""},
		{monthly, policy.Terms{Rate: policy.Per(1, 7*bucket.Day), Anchor: date(1, 7)}, week(7), ""},
		{monthly + ", anchor: 1969-12-29", policy.Terms{Rate: policy.Per(1, 7*bucket.Day)}, week(4), ""},
		{tokens, policy.Terms{Rate: policy.PerMinute(7)}, bucket.Rule{Algorithm: bucket.TokenBucket, Amount: 7, Window: time.Minute, Burst: 2}, ""},
		{tokens + ", plans: {pro: 8/s}", policy.Terms{Burst: 9}, bucket.Rule{Algorithm: bucket.TokenBucket, Amount: 8, Window: time.Second, Burst: 9}, ""},
		{"algorithm: leaky-bucket, rate: 5/s", policy.Terms{Rate: policy.PerSecond(30)}, bucket.Rule{Algorithm: bucket.LeakyBucket, Amount: 30, Window: time.Second, Burst: 31}, ""},
		{"concurrency: 2, plans: {pro: {rate: unlimited}}", policy.Terms{Concurrency: 3}, bucket.Rule{Algorithm: bucket.Concurrency, Amount: 3, Window: Lease}, ""},
		{"rate: unlimited", policy.Terms{Rate: policy.PerSecond(3)}, bucket.Rule{Amount: 3, Window: time.Second}, ""},
		{"concurrency: 2", policy.Terms{Rate: policy.PerSecond(1)}, bucket.Rule{}, "number of slots"},
		{monthly, policy.Terms{Concurrency: 1}, bucket.Rule{}, "takes a rate"},
		{monthly, policy.Terms{Burst: 1}, bucket.Rule{}, "token-bucket"},
		{monthly, policy.Terms{Rate: policy.Per(1, 0)}, bucket.Rule{}, "from 1ms"},
		{monthly, policy.Terms{Rate: policy.PerHour(1), Anchor: date(1, 9)}, bucket.Rule{}, "anchor needs"},
		{tokens, policy.Terms{Burst: -1}, bucket.Rule{}, "negative"},
	} {
		l := mustCompile(t, "limits: [{name: a, "+tc.keys+"}]").Limits[0]
		got, err := l.TierWith(l.PlanTier("pro"), tc.terms)
		if got.Rule != tc.want || got.Unlimited || (err != nil) != (tc.err != "") || err != nil && !strings.Contains(err.Error(), tc.err) {
			t.Errorf("%s with %+v: got %+v, %v", tc.keys, tc.terms, got, err)
		}
	}
}

func TestNoTermsChangeNothing(t *testing.T) {
	for _, c := range []*Policy{full(t), tenants(t)} {
		checkRoundTrip(t, c)
		for _, l := range c.Limits {
			for i, want := range l.Tiers {
				if got, err := l.TierWith(i, policy.Terms{}); got != want || err != nil {
					t.Errorf("%s: tier %+v became %+v, %v", l.Name, want, got, err)
				}
			}
		}
	}
}

func TestCallSiteLimits(t *testing.T) {
	if _, err := full(t).CallSiteLimit("a", bucket.TokenBucket); err == nil {
		t.Error("a policy that lists its limits takes another")
	}
	c := mustCompile(t, "call_site_limits: true")
	checkRoundTrip(t, c)
	if hits, warnings := c.Match(nil, "GET", "", "/").Hits, c.Warnings(); len(hits)+len(warnings) > 0 {
		t.Errorf("got %v and %q", hits, warnings)
	}
	for terms, want := range map[policy.Terms]bucket.Rule{
		{Rate: policy.PerSecond(10), Burst: 3}:         {Algorithm: bucket.TokenBucket, Amount: 10, Window: time.Second, Burst: 3},
		{Concurrency: 4}:                               {Algorithm: bucket.Concurrency, Amount: 4, Window: Lease},
		{Rate: policy.PerMonth(9), Anchor: date(2, 9)}: {Algorithm: bucket.FixedWindow, Amount: 9, Window: bucket.Month, CalendarMonth: true, Anchor: 9},
		{Burst: 3}: {},
	} {
		l, err := c.CallSiteLimit("a", AlgorithmOf(terms))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := l.TierWith(0, terms); got.Rule != want || (err != nil) != (want == bucket.Rule{}) {
			t.Errorf("%+v gives %+v, %v", terms, got, err)
		}
	}
	if _, err := c.CallSiteLimit("a\r\n", bucket.TokenBucket); err == nil {
		t.Error("a name that cannot go in a header is accepted")
	}
}

func TestLoginsAndBudgets(t *testing.T) {
	c := tenants(t)
	login, _ := c.LimitNamed("login")
	spend, _ := c.LimitNamed("spend")
	for status, want := range map[int]StatusEffect{401: StatusCounts, 403: StatusCounts, 204: StatusResets, 200: StatusGivesBack, 0: StatusGivesBack} {
		if got := login.OnStatus(status); got != want || spend.OnStatus(status) != StatusCounts {
			t.Errorf("%d has effect %d, want %d", status, got, want)
		}
	}
	ban := login.Ban
	for _, tc := range [][3]time.Duration{
		{0, 0, time.Minute}, {time.Minute, 24 * time.Hour, 2 * time.Minute}, {time.Hour, 25 * time.Hour, time.Minute}, {17 * time.Hour, 0, 24 * time.Hour},
	} {
		if got := BanLength(ban, tc[0], tc[1]); got != tc[2] {
			t.Errorf("%v after a ban of %v, the next is %v, want %v", tc[1], tc[0], got, tc[2])
		}
	}
	for capacity, want := range map[int64]int64{5000000: 4000000, 7: 6, math.MaxInt64: 7378697629483820646} {
		if percent, used := spend.NotifyAt[0], UsageAt(spend.NotifyAt[0], capacity); percent != 80 || used != want {
			t.Errorf("%d%% of %d is %d, want %d", percent, capacity, used, want)
		}
	}
	if r := c.Match(nil, "POST", "", "/login"); meets(r, spend.Index) || !meets(r, login.Index) {
		t.Errorf("a login meets %+v", r.Hits)
	}
	table := NewTermsTable(map[string]policy.Terms{"spend": {Anchor: date(3, 3)}, "tokens": {Rate: policy.PerMinute(1)}})
	if n := testing.AllocsPerRun(100, func() {
		tier, err := spend.TierWith(0, policy.Terms{Rate: policy.PerMonth(1)}.Or(table.For("spend")))
		if err != nil || tier.Rule.Anchor != 3 || tier.Rule.Location == nil || table.For("other") != (policy.Terms{}) {
			t.Fatalf("got %+v, %v", tier, err)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkTierWith(b *testing.B) {
	l, _ := tenants(b).LimitNamed("tokens")
	b.ReportAllocs()
	for i := int64(0); b.Loop(); i++ {
		if _, err := l.TierWith(0, policy.Terms{Rate: policy.PerMinute(i)}); err != nil {
			b.Fatal(err)
		}
	}
}
