package decide

import (
	"testing"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

func TestOverrideHasTheRuleOfAPlanAtItsRate(t *testing.T) {
	for _, c := range []struct{ limit, rate string }{
		{"rate: 10/min", "99/hour"},
		{"rate: 10/min, algorithm: token-bucket", "99/min"},
		{"rate: 10/min, algorithm: token-bucket, burst: 3", "99/min"},
		{"rate: 10/s, algorithm: leaky-bucket, max_delay: 2s", "100/s"},
		{"rate: 10/s, algorithm: leaky-bucket, queue: 5", "100/s"},
		{"rate: 10/day, algorithm: fixed-window, timezone: Europe/Berlin", "99/month"},
		{"rate: 10/month, algorithm: fixed-window, timezone: Europe/Berlin", "99/min"},
		{"rate: unlimited, algorithm: fixed-window, timezone: Europe/Berlin", "99/day"},
	} {
		p, err := policy.Parse([]byte("limits: [{name: api, " + c.limit + ", plans: {pro: " + c.rate + "}}]"))
		if err != nil {
			t.Fatal(err)
		}
		compiled, err := p.Compile()
		if err != nil {
			t.Fatal(err)
		}
		l := limit{CompiledLimit: compiled.Limit(0)}
		l.tiers = []tier{{Tier: l.Tier(0)}, {Tier: l.Tier(1)}}
		if got, want := l.ruleAt(p.Limits[0].Plans["pro"].Rate), l.Tier(1).Rule; got != want {
			t.Errorf("%s at %s: got %+v, want %+v", c.limit, c.rate, got, want)
		}
	}
}
